"""A diagnosed model, with what it takes to draw its maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import Preview

Previews = Callable[[int, int], Preview]  # by scene and seed


@dataclass(frozen=True)
class Subject:
    diagnosis: Diagnosis
    dataset: Dataset
    previews: Previews | None = None  # None where only the diagnosis was kept
    observed: bool = False  # whether maps of the observed data may be shown
    scenes: Sequence[int] = ()  # those that saved samples have; empty for a model

    @property
    def would_leak(self) -> bool:
        return not self.observed and "copying" in self.diagnosis.failed_checks

    def preview(self, scene: int | None = None, seed: int = 0) -> Preview | None:
        scene = next(iter(self.scenes), 0) if scene is None else scene
        can_run = self.previews and self.diagnosis.conditioning and not self.would_leak
        return self.previews(scene, seed) if self.previews and can_run and scene in (self.scenes or [scene]) else None
