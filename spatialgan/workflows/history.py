"""Verdicts along a run: when it went wrong, and which snapshot to keep."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.models.native import MODEL_NAME
from spatialgan.records import Result

USUAL_PARTS = re.compile(r"(/model)?\.safetensors$|\.diagnosis\.json$|snapshots/(?=step-)")


class History(Result):
    run: str
    diagnoses: tuple[Diagnosis, ...]  # by step

    @property
    def name(self) -> str:
        path = Path(self.run)
        return f"{path.parent.name}/{path.name}" if "#" in path.name else path.name

    @property
    def keep(self) -> Diagnosis | None:
        """The healthy snapshot with the most skill, or else the most skilful; None if all are broken."""
        best = max(self.diagnoses, key=_worth)
        return best if best.verdict != "broken" else None

    @property
    def went_wrong(self) -> Diagnosis | None:
        """The first snapshot after the last healthy one."""
        healthy = [index for index, each in enumerate(self.diagnoses) if each.verdict == "healthy"]
        return self.diagnoses[healthy[-1] + 1] if healthy and healthy[-1] + 1 < len(self.diagnoses) else None

    @property
    def finding(self) -> str:
        if self.keep is None or not self.keep.ok:
            least = f" The most skilful is step {self.keep.step:,}, which is {self.keep.verdict}." if self.keep else ""
            return f"It was never healthy, and ended {self.diagnoses[-1].verdict}.{least}"
        keep = f"Keep step {self.keep.step:,} ({Path(self.keep.model).name})."
        if wrong := self.went_wrong:
            return f"It went wrong at step {wrong.step:,}, where it turned {wrong.verdict}. {keep}"
        return f"It ended healthy. {keep}"


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Paths without the folders that they all share."""
    paths = [Path(model).absolute() for model in models]
    shared = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return {model: path.relative_to(shared).as_posix() for model, path in zip(models, paths, strict=True)}


def model_name(model: str) -> str:
    """A run's model goes by its folder, since they all have the same file name."""
    path = Path(model)
    return path.parent.name or path.name if path.name == MODEL_NAME else path.name


def model_names(diagnoses: Sequence[Diagnosis]) -> dict[str, str]:
    """Short names without the parts that all runs have, as long as that leaves them different."""
    names = short_names([each.model for each in diagnoses])
    brief = {
        model: model_name(model) if name == MODEL_NAME else USUAL_PARTS.sub("", name) for model, name in names.items()
    }
    return brief if len(set(brief.values())) == len(brief) else names


def histories(diagnoses: Sequence[Diagnosis]) -> list[History]:
    """Checkpoints are of one run if they share a folder and their names differ only in numbers."""
    runs: dict[tuple[Path, str], dict[int, Diagnosis]] = defaultdict(dict)
    for each in sorted(diagnoses, key=lambda each: each.model):
        path = Path(each.model)
        if each.step is None:
            continue
        if path.parent.name == "snapshots" or path.name == MODEL_NAME:
            key = (path.parent.parent if path.parent.name == "snapshots" else path.parent, "")
        else:
            key = (path.parent, re.sub(r"[\d.]+|latest|last", "#", path.stem))
        runs[key][each.step] = each
    return [
        History(run=str(folder / pattern), diagnoses=tuple(by_step[step] for step in sorted(by_step)))
        for (folder, pattern), by_step in runs.items()
        if len(by_step) > 1
    ]


def _worth(diagnosis: Diagnosis) -> tuple[bool, bool, float, tuple[int, int, float], int]:
    """Among faulty snapshots skill decides, since one fault can be far worse than several others."""
    is_sound = not diagnosis.faults and diagnosis.verdict != "broken"
    return diagnosis.ok, is_sound, diagnosis.merit[-1], diagnosis.merit, diagnosis.step or 0
