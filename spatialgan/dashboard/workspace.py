"""One visitor's folder: their uploads, data sets, runs and outputs."""

import secrets
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.shares import revoke_shares
from spatialgan.dashboard.uploads import safe_name
from spatialgan.data.loading import DEMO
from spatialgan.errors import OutputError
from spatialgan.gan.run import Run, runs_in
from spatialgan.models.loading import SUFFIXES
from spatialgan.models.native import MODEL_NAME
from spatialgan.storage import write_whole
from spatialgan.workflows import demo
from spatialgan.workflows.triage import files_in

PARTS = ("data", "uploads", "runs", "comparisons", "outputs", "staging")
MARK = ".spatialgan"  # in every folder that we made, and so may delete
DEMO_NAME = "Demo town"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    def new_folder(self, part: str, name: str) -> Path:
        """A folder that nobody else has, even if they chose the same name at the same moment."""
        stem = safe_name(name)
        try:
            (self.folder / part).mkdir(parents=True, exist_ok=True)
            for number in count(1):
                try:
                    folder = self.folder / part / (stem if number == 1 else f"{stem} {number}")
                    folder.mkdir()
                    (folder / MARK).touch()
                    break
                except FileExistsError:
                    continue
        except OSError as error:
            raise OutputError(f"Cannot write to the workspace: {error.strerror}.") from error
        return folder

    def link(self, path: Path) -> None:
        """Remember a file or folder elsewhere on this machine, without copying it."""
        write_whole(self.folder / "links" / f"{secrets.token_hex(8)}.link", str(path.resolve()))

    def _children(self, part: str) -> list[Path]:
        return sorted(
            (mark.parent for mark in (self.folder / part).glob(f"*/{MARK}")), key=lambda path: -path.stat().st_mtime
        )

    def catalogue(self) -> Catalogue:
        linked = [
            path
            for link in sorted(self.folder.glob("links/*.link"))
            if (path := Path(link.read_text("utf-8"))).exists()
        ]
        datasets = {DEMO_NAME: DEMO} | {
            folder.name if folder.name != DEMO_NAME else f"{DEMO_NAME} (uploaded)": str(folder / "dataset.toml")
            for folder in self._children("data")
            if (folder / "dataset.toml").is_file()
        }
        datasets |= {str(path): str(path) for path in linked if path.suffix == ".toml"}
        examples = {f"demo: {name}": run.folder for name, run in demo.example_runs().items()}
        runs = {f"run: {folder.name}": folder for folder in self._children("runs") if Run(folder).exists} | examples
        comparisons = {f"comparison: {folder.name}": folder for folder in self._children("comparisons")}
        comparisons["demo: comparison"] = demo.FOLDER / "comparison"
        uploads = {f"upload: {folder.name}": folder for folder in self._children("uploads")}
        uploads |= {str(path): path for path in linked if path.suffix != ".toml"}

        models = {name: Run(folder).model_path for name, folder in runs.items() if Run(folder).model_path.is_file()}
        for name, folder in (runs | uploads | comparisons).items():
            found = [
                path for path in files_in([folder]) if path.suffix.lower() in SUFFIXES and path != models.get(name)
            ]
            for path in found:
                alone = len(found) == 1 and name in uploads
                models[
                    name if alone else f"{name}/{path.relative_to(folder).as_posix()}".removesuffix(f"/{MODEL_NAME}")
                ] = path
        folders = uploads | {name: folder for name, folder in runs.items() if name not in examples}
        return Catalogue(
            datasets, models, {"demo: examples": demo.FOLDER / "examples"} | folders | comparisons, comparisons, runs
        )

    def size(self) -> int:
        return sum(
            path.stat().st_size for path in files_in(folder for part in PARTS for folder in self._children(part))
        )

    def clear(self) -> None:
        """Only the folders that we made go, so a workspace that also holds other things keeps them."""
        jobs = [*runs_in(self.folder / "runs"), *map(Run, self._children("comparisons"))]
        if any(job.status().active for job in jobs):
            raise OutputError("A run is still going; stop it before clearing the workspace.")
        revoke_shares(self.folder)
        for folder in (folder for part in PARTS for folder in self._children(part)):
            shutil.rmtree(folder)
        for path in (*self.folder.glob("links/*.link"), *self.folder.glob("cache/*.diagnosis.json")):
            path.unlink()
