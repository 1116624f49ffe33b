"""A data set in the making: uploaded files, and a row for each use of one. The rows follow the files."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from spatialgan.dashboard.workspace import MARK, Entry, Workspace
from spatialgan.data.guess import Row, first_rows, legend_for, sources_in
from spatialgan.data.spec import CovariateSpec, DatasetSpec, ForbiddenSpec, RegionSpec, TargetSpec
from spatialgan.errors import DataError, OpenQuestionError
from spatialgan.parsing import read_toml, validated
from spatialgan.records import Settings
from spatialgan.storage import fingerprint, write_whole

SINGLE_ROLES = ("target", "forbidden", "region")


@dataclass
class Draft:
    """`rows` are sections of a dataset file with a `role`. A covariate's row holds the classes that it `forbids`."""

    entry: Entry
    name: str = "My data"
    rows: list[Row] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)  # of each source, when its rows were last brought up to date
    resets: int = 0  # how often the rows were changed other than through their widgets
    editing: str | None = None  # the key of the saved data set that it will replace

    @classmethod
    def of(cls, entry: Entry) -> "Draft":
        return cls(entry, **entry.stored().details)

    @property
    def folder(self) -> Path:
        return self.entry.path

    @property
    def version(self) -> str:
        """Part of every widget's key, so that the widgets start again from the rows when it changes."""
        return fingerprint(self.folder.name, str(self.stamps), str(self.resets))[:12]

    def store(self) -> None:
        self.entry.update(details={key: value for key, value in vars(self).items() if key != "entry"})

    def _reset(self) -> None:
        self.resets += 1
        self.store()

    @property
    def legends(self) -> set[str]:
        return {row["path"] for row in self.rows if row["role"] == "legend"}

    def follow_files(self) -> None:
        """New files get a guessed row, and a new dataset file takes the place of all rows."""
        sources = sources_in(self.folder)
        stamps = {name: _stamp(files) for name, files in sources.items()}
        changed = [name for name in stamps if stamps[name] != self.stamps.get(name)]
        gone, self.stamps = self.stamps.keys() - stamps.keys(), stamps
        self.rows = [row for row in self.rows if row["path"] not in gone]
        if given := sorted((name for name in changed if name.lower().endswith(".toml")), key="dataset.toml".__ne__):
            self.use_file(given[0])
        self._add_rows(guessing=True)

    def use_file(self, name: str) -> None:
        spec = read_toml(self.folder / name, DatasetSpec, DataError)
        self.name, self.rows = spec.name or self.name, rows_of(spec)
        self._add_rows(guessing=False)
        self._reset()

    def _add_rows(self, guessing: bool) -> None:
        for row in self.rows:  # a dataset file may name folders that its files arrived without
            for key in ("path", "legend"):
                if row.get(key) and row[key] not in self.stamps:
                    row[key] = next((name for name in self.stamps if f"/{row[key]}".endswith(f"/{name}")), row[key])
        used = {row["path"] for row in self.rows}
        for pattern in [path for path in used if "*" in path and path not in self.stamps]:
            used |= {name for name in self.stamps if PurePath(name).match(pattern)}
        new = [name for name in self.stamps if name not in used and not name.lower().endswith(".toml")]
        if not guessing:
            self.rows += [{"path": name, "role": "unused"} for name in new]
            return
        added = first_rows(self.folder, new, taken={row["role"] for row in self.rows})
        self.rows += added
        legends = [row for row in self.rows if row["role"] == "legend"]
        classified = [row for row in self.rows if row["role"] == "covariate" and row.get("kind") == "categorical"]
        for row in classified:
            offered = [Path(legend["path"]) for legend in legends if row in added or legend in added]
            if not row.get("legend") and (likely := legend_for(Path(row["path"]), offered, len(classified) == 1)):
                row["legend"] = likely.as_posix()

    def remove(self, source: str) -> None:
        for file in sources_in(self.folder).get(source, ()):
            file.unlink()
        self.rows = [row for row in self.rows if row["path"] != source]
        self.stamps.pop(source, None)
        self._reset()

    def remove_row(self, number: int) -> None:
        """A file goes with its last row."""
        source = self.rows.pop(number)["path"]
        self._reset() if any(row["path"] == source for row in self.rows) else self.remove(source)

    def repeat(self, number: int) -> None:
        row = self.rows[number]
        self.rows.insert(number + 1, row | {"role": "covariate", "name": f"{row.get('name')}_2", "forbids": []})
        self._reset()

    def answer(self, question: OpenQuestionError, value: Any) -> None:
        """Only the order of dimensions is asked about anything but the target."""
        for row in self.rows:
            if (
                row["path"] == question.path
                and question.key not in section_of(row, self.legends)
                and (question.key == "axes" or row["role"] == "target")
            ):
                row[question.key] = value
                break
        self._reset()

    def spec(self) -> DatasetSpec:
        spec: dict[str, Any] = {"name": self.name or None, "covariates": []}
        for row in self.rows:
            role = row["role"]
            section = section_of(row, self.legends)
            if role == "covariate":
                spec["covariates"].append(section)
                if row.get("forbids") and row.get("kind") == "categorical":
                    _set_once(spec, "forbidden", {"covariate": row.get("name"), "classes": row["forbids"]})
            elif role in SINGLE_ROLES:
                _set_once(spec, role, section)
        if gridding := next((row["gridding"] for row in self.rows if "gridding" in row), None):
            spec.setdefault("target", gridding)  # a cell size with no file
        if not spec["covariates"]:
            raise DataError("Add a covariate, or mark one of these files as a covariate.")
        return validated(DatasetSpec, spec, "The form", DataError)

    def save(self, workspace: Workspace, replaced: Entry | None) -> Path:
        """Returns the dataset file. An edited data set keeps its place, and its earlier version goes to the bin."""
        text = self.spec().as_toml()
        entry = workspace.add("data", f"{replaced.name} before the edit" if replaced else self.name or "My data")
        write_whole(self.folder / "dataset.toml", text)
        if replaced:
            entry.update(state="in the bin")
            _move_files(replaced.path, entry.path)
            entry = replaced
            entry.update(name=self.name)
        _move_files(self.folder, entry.path)
        shutil.rmtree(self.folder)
        return entry.path / "dataset.toml"


def _set_once(spec: dict[str, Any], role: str, section: Row) -> None:
    if role in spec:
        first, second = (each.get("path") or f"classes of {each['covariate']}" for each in (spec[role], section))
        raise DataError(f"Both {first} and {second} are marked as the {role}; choose one.")
    spec[role] = section


def section_of(row: Row, legends: set[str]) -> Row:
    """The keys of a row that its role takes. It remembers the rest, in case its role is changed back."""
    kinds: dict[str, type[Settings]] = {"covariate": CovariateSpec, "target": TargetSpec, "forbidden": ForbiddenSpec}
    known = kinds.get(row["role"], RegionSpec).model_fields
    if row.get("legend") not in legends or row.get("kind") not in (None, "categorical"):
        row = row | {"legend": None}
    return {key: value for key, value in row.items() if key in known and value is not None}


def rows_of(spec: DatasetSpec) -> list[Row]:
    written = spec.model_dump(mode="json", exclude_defaults=True)
    rows = [written[role] | {"role": role} for role in SINGLE_ROLES if "path" in written.get(role, {})]
    for covariate in written["covariates"]:
        forbids = spec.forbidden.classes if spec.forbidden and spec.forbidden.covariate == covariate["name"] else ()
        rows.append(covariate | {"role": "covariate", "forbids": list(forbids)})
    if spec.target and not spec.target.path:
        rows[0]["gridding"] = written["target"]
    return rows + [
        {"path": name, "role": "legend"} for name in dict.fromkeys(row.get("legend") for row in rows) if name
    ]


def _stamp(files: list[Path]) -> str:
    return fingerprint(*(f"{file.name} {file.stat().st_mtime_ns} {file.stat().st_size}" for file in files))[:12]


def _move_files(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if path.name != MARK:
            path.rename(target / path.name)


def draft_of(workspace: Workspace, name: str | None) -> Draft | None:
    staged = (entry for entry in workspace.entries() if entry.part == "staging" and entry.path.name == name)
    return next(map(Draft.of, staged), None) if name else None


def reopen(workspace: Workspace, saved: Entry, key: str) -> Entry:
    """A draft of a saved data set. Its files are linked, not copied: an upload replaces a file, never writes in it."""
    with workspace.adding("staging", saved.name) as entry:
        ignored = shutil.ignore_patterns(MARK)
        shutil.copytree(saved.path, entry.path, ignore=ignored, copy_function=os.link, dirs_exist_ok=True)
        draft = Draft(entry, editing=key)
        draft.follow_files()
        draft.name = saved.name
        draft.store()
    return entry
