"""Exact totals over a whole grid, and what was left out of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.errors import DataError


@dataclass(frozen=True)
class Census:
    valid_cells: int
    target_total: float
    dropped: dict[str, float]  # amounts of the target, by reason
    cells_without_covariate: int
    on_forbidden: float

    @property
    def remarks(self) -> list[str]:
        remarks = [f"{amount:,.6g} of the target was dropped {reason}." for reason, amount in self.dropped.items()]
        if self.cells_without_covariate:
            remarks.append(f"{self.cells_without_covariate:,} observed cells lack a covariate and are left out.")
        if self.on_forbidden:
            remarks.append(
                f"Forbidden cells hold {self.on_forbidden:,.6g} of the target, which a model will never put there."
            )
        return remarks


def take_census(parts: Iterable[tuple[Scene, np.ndarray]], dropped_on_reading: Mapping[str, float]) -> Census:
    """`parts` cover the grid, each with its cells that lie in the region."""
    dropped: Counter[str] = Counter(dropped_on_reading)
    valid_cells, total, uncovered, on_forbidden = 0, 0.0, 0, 0.0
    for scene, in_region in parts:
        amounts = np.nan_to_num(scene.target).sum(0).astype(float)
        require_not_negative(amounts[scene.valid])
        valid_cells += int(scene.valid.sum())
        total += float(amounts[scene.valid].sum())
        on_forbidden += float(amounts[scene.valid & scene.forbidden].sum())
        uncovered += int((in_region & ~scene.inside & np.isfinite(scene.target).any(0)).sum())
        dropped["outside the region"] += amounts[~in_region].sum()
        dropped["in cells with no covariate"] += amounts[in_region & ~scene.inside].sum()
        dropped["in cells where another band has no data"] += amounts[scene.inside & ~scene.valid].sum()
    return Census(
        valid_cells, total, {why: float(lost) for why, lost in dropped.items() if lost}, uncovered, on_forbidden
    )


def require_not_negative(values: np.ndarray) -> None:
    if values.size and values.min() < 0:
        raise DataError(
            f"The target holds negative values (down to {values.min():g}); "
            "if that marks missing cells, declare it as the raster's nodata value."
        )
