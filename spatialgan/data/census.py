"""Exact totals over every cell of every scene, and what was left out of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window
from spatialgan.errors import DataError

OUTSIDE, NO_TARGET, NO_COVARIATE = "outside the region", "with no target", "with no covariate"


class Cell(NamedTuple):
    value: float
    scene: int
    row: int
    column: int


@dataclass(frozen=True)
class Census:
    valid_cells: int
    target_total: float
    dropped: dict[str, float]  # amounts of a count target, by reason
    cells_left_out: dict[str, int]  # by reason; with the valid ones, these are all the cells
    on_forbidden: float
    largest: Cell | None

    @property
    def remarks(self) -> list[str]:
        remarks = [f"{amount:,.6g} of the target was dropped {reason}." for reason, amount in self.dropped.items()]
        if cells := self.cells_left_out.get(NO_COVARIATE):
            remarks.append(f"{cells:,} observed cells lack a covariate and are left out.")
        if cells := self.cells_left_out.get(NO_TARGET):
            remarks.append(f"{cells:,} cells have no data in the target and are left out.")
        if self.on_forbidden:
            remarks.append(
                f"Forbidden cells hold {self.on_forbidden:,.6g} of the target, which a model will never put there."
            )
        return remarks


def take_census(
    parts: Iterable[tuple[Window, int, Scene, np.ndarray]], dropped_on_reading: Mapping[str, float], counts: bool
) -> Census:
    """`parts` cover the data set: a window, its scene's number, its cells, and those that lie in the region."""
    dropped: Counter[str] = Counter(dropped_on_reading)
    left_out: Counter[str] = Counter()
    valid_cells, total, on_forbidden, largest = 0, 0.0, 0.0, None
    for window, number, scene, in_region in parts:
        amounts, observed = np.nansum(scene.target, 0, float), np.isfinite(scene.target).all(0)
        valid_cells += int(scene.valid.sum())
        total += float(amounts[scene.valid].sum())
        left_out[OUTSIDE] += int((~in_region).sum())
        left_out[NO_TARGET] += int((in_region & ~observed).sum())
        left_out[NO_COVARIATE] += int((in_region & observed & ~scene.inside).sum())
        if counts:
            require_not_negative(scene.target[:, scene.valid])
            on_forbidden += float(amounts[scene.valid & scene.forbidden].sum())
            dropped[OUTSIDE] += amounts[~in_region].sum()
            dropped["in cells with no covariate"] += amounts[in_region & ~scene.inside].sum()
            dropped["in cells where another band has no data"] += amounts[scene.inside & ~scene.valid].sum()
        row, column = divmod(int(np.abs(scene.total).argmax()), window.width)
        if abs(scene.total[row, column]) > (abs(largest.value) if largest else 0):
            largest = Cell(float(scene.total[row, column]), number, window.row + row, window.column + column)
    amounts_dropped = {why: float(lost) for why, lost in dropped.items() if lost}
    return Census(valid_cells, total, amounts_dropped, dict(+left_out), on_forbidden, largest)


def require_not_negative(values: np.ndarray) -> None:
    if values.size and values.min() < 0:
        raise DataError(
            f"The target is counts but holds negative values (down to {values.min():g}); if that marks missing cells, "
            f'set nodata = {values.min():g}, and otherwise set kind = "continuous".'
        )
