"""What a model generates: counts, continuous values or classes. No diagnostic asks which of them it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

TargetKind = Literal["count", "continuous", "categorical"]


@dataclass(frozen=True)
class Target:
    kind: ClassVar[TargetKind]
    bands: tuple[str, ...]
    units: str | None = None
    inferred: bool = False  # the kind was read off the values, not declared

    def physical(self, values: np.ndarray) -> np.ndarray:
        """A model's decoded output, brought into the range that this kind of target has."""
        return values


@dataclass(frozen=True)
class Count(Target):
    """Amounts that add up over cells and are never negative. They may be fractions, as gridded people are."""

    kind = "count"

    def physical(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, 0)


@dataclass(frozen=True)
class Continuous(Target):
    """Values of any sign and offset."""

    kind = "continuous"


@dataclass(frozen=True)
class Categorical(Target):
    """One band of class codes."""

    kind = "categorical"
    legend: Mapping[int, str] = field(default_factory=dict)  # every class that the data has, from the commonest down
