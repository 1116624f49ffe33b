"""One real tile under fixed noise, with a covariate set to each of its levels in turn."""

from dataclasses import dataclass

import numpy as np

from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Categorical, Count, Target
from spatialgan.diagnostics.baseline import baseline_for
from spatialgan.diagnostics.evaluation import middle_of
from spatialgan.diagnostics.preview import edited, levels_of, target_of, tile_samples
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS
from spatialgan.models.sampler import Sampler


@dataclass(frozen=True)
class Measure:
    """The one number that stands for some cells of an output: their mean, or for classes the share of one."""

    target: Target
    band: int | None  # None adds counts up, and otherwise takes the first band
    code: int | None = None

    def of(self, outputs: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(..., bands, rows, columns) to (...)."""
        values = outputs[..., cells]
        if self.code is not None:
            values = values == self.code
        if self.band is None and isinstance(self.target, Count):
            return np.asarray(values.sum(-2).mean(-1, dtype=float))
        return np.asarray(values[..., min(self.band or 0, values.shape[-2] - 1), :].mean(-1, dtype=float))

    @property
    def unit(self) -> str:
        if isinstance(self.target, Categorical) and self.code is not None:
            return f"share of {self.target.legend.get(self.code, f'class {self.code}')}"
        return (
            f"{self.target.units or ''} per cell".strip() if isinstance(self.target, Count) else self.target.units or ""
        )

    def words(self, *values: float) -> list[str]:
        """With as many decimals as tell the values apart, or show that they are alike."""
        if self.code is not None:
            return [f"{value:.0%}" for value in values]
        largest = max(map(abs, values)) or 1.0
        size = largest if isinstance(self.target, Count) else float(np.ptp(values))
        size = size if size > largest / 1e4 else min(largest, 1.0)
        return [f"{value:z,.{max(0, 1 - int(np.floor(np.log10(size))))}f}" for value in values]


def measure_for(target: Target, band: int | None, outputs: np.ndarray, cells: np.ndarray) -> Measure:
    """Of classes, the one whose share differs most between these (outputs, bands, rows, columns)."""
    if not isinstance(target, Categorical):
        return Measure(target, band)
    return max((Measure(target, 0, code) for code in target.legend), key=lambda each: np.ptp(each.of(outputs, cells)))


@dataclass(frozen=True)
class TileSweep:
    covariate: Covariate
    labels: tuple[str, ...]
    values: tuple[float, ...]
    tiles: list[Scene]  # edited, one for each level
    original: np.ndarray  # (bands, rows, columns)
    outputs: np.ndarray  # (levels, bands, rows, columns)
    measure: Measure
    generated: tuple[float, ...]
    unedited: float
    expected: tuple[float, ...] | None  # the same edits on the baseline

    @property
    def order(self) -> list[int]:
        """Classes have no order of their own, so they are lined up by the data."""
        values = self.expected or self.generated
        return np.argsort(values, kind="stable").tolist() if self.covariate.categorical else list(range(len(values)))

    @property
    def most_telling(self) -> int:
        """The level that should change this tile the most."""
        return int(np.abs(np.subtract(self.expected or self.generated, self.unedited)).argmax())

    @property
    def headline(self) -> str:
        first, last = self.order[0], self.order[-1]
        curves = [self.generated, *filter(None, [self.expected])]
        start, end, *wanted = self.measure.words(*(curve[level] for curve in curves for level in (first, last)))
        rises = self.generated[last] > self.generated[first]
        moves = f"stays at {end}" if start == end else f"{'rises' if rises else 'falls'} from {start} to {end}"
        subject, unit = (self.measure.unit, "") if self.measure.code is not None else ("output", self.measure.unit)
        levels = f"{self.labels[first]} to {self.labels[last]} {self.covariate.units or ''}".strip()
        said = f"As {self.covariate.name} goes from {levels}, the {subject} {moves}"
        return f"{said} {unit}".strip() + (f"; the data goes from {wanted[0]} to {wanted[1]}." if wanted else ".")


def sweep_tile(
    sampler: Sampler, dataset: Dataset, tile: Scene, covariate: int, band: int | None, seed: int
) -> TileSweep:
    """`tile` is a stack of one. Forbidden cells are left out of the means, so a mask cannot pass for a response."""
    levels, middle = levels_of(dataset, covariate), _swept_cells(dataset, covariate, tile.inside.shape[1:])
    tiles = [edited(dataset, tile, covariate, value, middle) for value in levels.values]
    original, *swept = (tile_samples(sampler, dataset, each, seed)[0] for each in (tile, *tiles))
    outputs, choices = np.stack(swept), (tile.allowed[0] & middle, tile.inside[0] & middle, tile.inside[0])
    cells = next(each for each in choices if each.any())
    measure = measure_for(target_of(sampler, dataset, outputs), band, outputs, cells)
    generated, unedited = tuple(measure.of(outputs, cells).tolist()), float(measure.of(original, cells))
    expected = _expected(dataset, measure, covariate, levels.values, tile, cells)
    about, values = dataset.covariates[covariate], tuple(levels.values.tolist())
    return TileSweep(about, levels.labels, values, tiles, original, outputs, measure, generated, unedited, expected)


def _swept_cells(dataset: Dataset, covariate: int, shape: tuple[int, ...]) -> np.ndarray:
    """The tile's middle. Under a coarse copy of the target only a part of each coarse cell, whose mean cannot move."""
    fits = baseline_for(dataset, DEFAULT_THRESHOLDS, False).fits
    copied = {fit.detail_of.covariate for fit in fits if fit.detail_of}
    if not copied or covariate in copied:
        return middle_of(shape)
    side = max(2, round(dataset.covariates[min(copied)].source_cells))
    rows, columns = ((np.arange(size) - side // 4) % side < side / 2 for size in shape)
    return middle_of(shape) & np.outer(rows, columns)


def _expected(
    dataset: Dataset, measure: Measure, covariate: int, values: np.ndarray, tile: Scene, cells: np.ndarray
) -> tuple[float, ...] | None:
    """Under a coarse copy of the target, an additive baseline cannot say what another covariate's edit should do."""
    target = dataset.target
    if target is None or not tile.allowed[0][cells].all():
        return None
    fits = baseline_for(dataset, DEFAULT_THRESHOLDS, False).fits
    if isinstance(target, Categorical):
        fits = [fit for fit in fits if fit.name == target.legend.get(measure.code or 0)]
    elif measure.band is not None or not target.adds_up:
        fits = [fit for fit in fits if fit.index == (measure.band or 0)]
    if any(fit.detail_of and fit.detail_of.covariate != covariate for fit in fits):
        return None
    around = tile.covariates[0][:, cells], tile.area[0][cells]
    curves = [fit.swept(covariate, values, *around) for fit in fits if not fit.detail_of]
    return tuple(np.sum(curves, 0).tolist()) if curves else None
