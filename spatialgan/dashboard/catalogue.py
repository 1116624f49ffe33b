"""What a visitor may choose from, by the names that the pages and the URL use."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from spatialgan.models.loading import SUFFIXES
from spatialgan.workflows.jobs import dataset_behind


@dataclass(frozen=True)
class Catalogue:
    datasets: dict[str, str]
    models: dict[str, Path]
    folders: dict[str, Path]
    comparisons: dict[str, Path]
    runs: dict[str, Path]

    @cached_property
    def trained_on(self) -> dict[str, str | None]:
        """Each run's and comparison's data set."""
        return {name: dataset_behind(folder) for name, folder in (self.runs | self.comparisons).items()}


def brief_names(names: list[str]) -> list[str]:
    """Models' names without their folders, where that still tells them apart."""
    brief = [PurePath(name).name if PurePath(name).suffix in SUFFIXES else name for name in names]
    return brief if len(set(brief)) == len(brief) else names
