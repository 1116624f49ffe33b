"""A data set: covariates, target, region and forbidden cells on one grid, read by windows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.census import Census, require_not_negative, take_census
from spatialgan.data.grid import Grid
from spatialgan.data.layers import Layer
from spatialgan.data.scene import Scene
from spatialgan.data.spec import Kind
from spatialgan.data.study import Study, take_study
from spatialgan.data.targets import Count, Target
from spatialgan.data.windows import Window, cut
from spatialgan.errors import DataError

FEWEST_CELLS = 256


@dataclass(frozen=True)
class Covariate:
    name: str
    kind: Kind
    legend: Mapping[int, str] = field(default_factory=dict)
    provenance: str | None = None
    source_cells: float = 1.0  # the side of the file's pixels, in grid cells

    @property
    def categorical(self) -> bool:
        return self.kind == "categorical"

    def label(self, value: float) -> str:
        if self.categorical:
            return self.legend.get(int(value), f"class {int(value)}")
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    grid: Grid
    covariates: tuple[Covariate, ...]
    covariate_layers: tuple[Layer, ...]
    fingerprint: str
    bands: tuple[str, ...] = ()  # of the target
    observed: Layer | None = None
    region: Layer | None = None
    forbidden: Layer | None = None
    forbidden_classes: tuple[int, tuple[int, ...]] | None = None  # a covariate's index, and its classes
    dropped: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: str = ""  # what to pass to a command to get this data set
    file_hashes: Mapping[str, str] = field(default_factory=dict)
    scenes: tuple[str, ...] = ("",)  # each scene's time or name, in order

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dataset) and other.fingerprint == self.fingerprint

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the recipe, not the cells that were read with it."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates]

    @cached_property
    def target(self) -> Target | None:
        return Count(self.bands) if self.observed else None

    def read(self, window: Window, scene: int = 0, with_target: bool = True) -> Scene:
        shape = (window.height, window.width)
        covariates = np.concatenate([layer.read(window) for layer in self.covariate_layers])
        on_grid = cut(np.broadcast_to(True, (self.grid.height, self.grid.width)), window, False)
        covariates[:, ~on_grid] = np.nan
        inside = np.isfinite(covariates).all(0)
        if self.region:
            inside &= _non_zero(self.region, window)
        forbidden = _non_zero(self.forbidden, window) if self.forbidden else np.zeros(shape, bool)
        if self.forbidden_classes:
            forbidden = np.isin(covariates[self.forbidden_classes[0]], self.forbidden_classes[1])
        target = self.observed.read(window) if self.observed and with_target else np.empty((0, *shape), np.float32)
        return Scene(covariates, target, inside, forbidden, self.grid.relative_area(window))

    def windows(self, side: int = 1024) -> Iterator[Window]:
        for square in self.grid.whole.squares(side):
            yield square.overlap(self.grid.whole) or square

    @cached_property
    def study(self) -> Study:
        study = take_study(self.grid, self.read, len(self.covariates) + len(self.bands))
        self._require_usable(study.mosaic)
        return study

    def _require_usable(self, scene: Scene) -> None:
        for covariate, cells in zip(self.covariates, scene.covariates, strict=True):
            values = cells[np.isfinite(cells)]
            if not values.size:
                raise DataError(f"The covariate '{covariate.name}' has no data anywhere on the grid.")
            if covariate.categorical:
                codes = np.unique(values)
                if (codes != codes.round()).any():
                    raise DataError(
                        f"'{covariate.name}' holds fractions, so it is not categorical; make it continuous."
                    )
                limits.require_within(len(codes), limits.CLASSES, f"The number of classes in '{covariate.name}'")
                limits.require_within(np.abs(codes).max(), limits.CLASS_CODE - 1, f"A code in '{covariate.name}'")
        if not scene.inside.any():
            raise DataError("No cell of the region has data in every covariate; check that the files overlap.")

    def require_target(self) -> None:
        """Refuse a target from which nothing can be learned."""
        if not self.target:
            raise DataError(f"{self.name} has no target; add a [target] section to its dataset file.")
        scene = self.study.mosaic
        values = scene.target[:, scene.valid]
        if not values.size:
            raise DataError("The target has no data in any cell that the region and the covariates cover.")
        require_not_negative(values)
        if values.min() == values.max():
            raise DataError(f"The target is {values.min():g} in every cell, so there is nothing to learn.")
        if scene.allowed.sum() < FEWEST_CELLS:
            raise DataError(
                f"The target has only {scene.allowed.sum()} observed cells that are not forbidden, "
                f"and at least {FEWEST_CELLS} are needed; use smaller cells or a larger area."
            )
        if not scene.total[scene.allowed].any():
            raise DataError("All of the target lies on forbidden cells; check whether the forbidden mask is inverted.")

    @cached_property
    def census(self) -> Census:
        def parts() -> Iterator[tuple[Scene, np.ndarray]]:
            for window in self.windows() if self.study.sampled else [self.grid.whole]:
                scene = self.read(window) if self.study.sampled else self.study.mosaic
                yield scene, _non_zero(self.region, window) if self.region else np.ones_like(scene.inside)

        return take_census(parts(), self.dropped)

    def part(self, window: Window) -> Scene:
        """`read`, from memory where the cells are already there."""
        return self.read(window) if self.study.sampled else self.study.mosaic.cut(window)

    @lru_cache(maxsize=4)  # noqa: B019 - it keeps no more data sets alive than the other caches do
    def showcase(self, side: int) -> Window:
        """The whole grid if it fits in `side`, otherwise a window of that size in which much happens."""
        height, width = min(side, self.grid.height), min(side, self.grid.width)
        if (height, width) == (self.grid.height, self.grid.width):
            return self.grid.whole
        row, column = self.study.busiest_place(side)
        row, column = np.clip(
            [row - height / 2, column - width / 2], 0, [self.grid.height - height, self.grid.width - width]
        )
        return Window(int(row), int(column), height, width)


def _non_zero(layer: Layer, window: Window) -> np.ndarray:
    return np.abs(layer.read(window)[0]) > 0
