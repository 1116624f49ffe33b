"""A data set: covariates, target, region and forbidden cells on one grid, read by windows."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.grid import Grid, Window, cut
from spatialgan.data.layers import Layer
from spatialgan.data.spec import Kind
from spatialgan.errors import DataError

WHOLE_CELLS = 2_000_000  # larger grids are studied through a sample of panels
WHOLE_VALUES = 40_000_000
PANEL = 256
PANEL_RIM = 32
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


@dataclass(frozen=True)
class Scene:
    """Cells in memory. Every array ends in (rows, columns); a stack of tiles has one more axis in front."""

    covariates: np.ndarray  # (covariates, rows, columns), physical units or class codes, NaN for no data
    target: np.ndarray  # (attributes, rows, columns), NaN where unobserved; no attributes if there is no target
    inside: np.ndarray  # in the region, with every covariate present
    forbidden: np.ndarray
    area: np.ndarray  # relative to the grid's middle cell

    @cached_property
    def valid(self) -> np.ndarray:
        """Inside and, if there is a target, observed."""
        return self.inside & np.isfinite(self.target).all(-3)

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.valid & ~self.forbidden

    @cached_property
    def total(self) -> np.ndarray:
        """The sum of the attributes, and 0 where the cell is not valid."""
        return np.where(self.valid, self.target.sum(-3), np.float32(0))

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, part.name) for part in fields(self)]

    def cut(self, window: Window) -> "Scene":
        fills = (np.nan, np.nan, False, False, 1.0)
        return Scene(*(cut(cells, window, fill) for cells, fill in zip(self.arrays(), fills, strict=True)))

    def tiles(self, windows: Sequence[Window]) -> "Scene":
        parts = [self.cut(window).arrays() for window in windows]
        return Scene(*(np.stack(same) for same in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Study:
    """The cells that training and statistics look at: the whole grid, or a mosaic of panels from a large one."""

    scene: Scene
    rows: np.ndarray  # where each cell of the scene lies on the grid
    columns: np.ndarray
    sampled: bool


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


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    grid: Grid
    covariates: tuple[Covariate, ...]
    covariate_layers: tuple[Layer, ...]
    fingerprint: str
    attributes: tuple[str, ...] = ()
    target: Layer | None = None
    region: Layer | None = None
    forbidden: Layer | None = None
    forbidden_classes: tuple[int, tuple[int, ...]] | None = None  # a covariate's index, and its classes
    dropped: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: str = ""  # what to pass to a command to get this data set
    file_hashes: Mapping[str, str] = field(default_factory=dict)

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

    def read(self, window: Window, with_target: bool = True) -> Scene:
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
        target = self.target.read(window) if self.target and with_target else np.empty((0, *shape), np.float32)
        return Scene(covariates, target, inside, forbidden, self.grid.relative_area(window))

    def windows(self, side: int = 1024) -> Iterator[Window]:
        for square in self.grid.whole.squares(side):
            yield square.overlap(self.grid.whole) or square

    @cached_property
    def study(self) -> Study:
        most = min(WHOLE_CELLS, WHOLE_VALUES // (len(self.covariates) + len(self.attributes)))
        if self.grid.cells <= most:
            rows, columns = np.broadcast_arrays(*np.ogrid[: self.grid.height, : self.grid.width])
            study = Study(self.read(self.grid.whole), rows, columns, sampled=False)
        else:
            study = self._mosaic(int(math.sqrt(most)) // PANEL)
        self._require_usable(study.scene)
        return study

    def _mosaic(self, side: int) -> Study:
        """Each panel keeps a rim of covariates that is never scored, so models see true surroundings."""
        cores = list(self.grid.whole.squares(PANEL - 2 * PANEL_RIM))
        ring = ~cut(np.ones((cores[0].height,) * 2, bool), Window(0, 0, *cores[0][2:]).grown(PANEL_RIM), False)
        panels = []
        for index in np.random.default_rng(0).permutation(len(cores)):
            window = cores[index].grown(PANEL_RIM)
            panel = self.read(window)
            panel.inside[ring] = False
            if panel.valid.any():
                places = np.mgrid[window.row : window.row + PANEL, window.column : window.column + PANEL]
                panels.append([*panel.arrays(), *places.astype(np.int32)])
            if len(panels) == side * side:
                break
        blank = [*panel.cut(Window(PANEL, 0, PANEL, PANEL)).arrays(), *np.zeros((2, PANEL, PANEL), np.int32)]
        side = max(1, math.ceil(math.sqrt(len(panels))))
        panels += [blank] * (side * side - len(panels))
        *arrays, rows, columns = (
            np.block([list(same[row * side : (row + 1) * side]) for row in range(side)])
            for same in zip(*panels, strict=True)
        )
        return Study(Scene(*arrays), rows, columns, sampled=True)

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
        scene = self.study.scene
        values = scene.target[:, scene.valid]
        if not values.size:
            raise DataError("The target has no data in any cell that the region and the covariates cover.")
        _require_not_negative(values)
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
        """Exact totals over the whole grid, and what was left out."""
        dropped: Counter[str] = Counter(self.dropped)
        valid_cells, total, uncovered, on_forbidden = 0, 0.0, 0, 0.0
        for window in self.windows() if self.study.sampled else [self.grid.whole]:
            scene = self.read(window) if self.study.sampled else self.study.scene
            amounts = np.nan_to_num(scene.target).sum(0).astype(float)
            _require_not_negative(amounts[scene.valid])
            in_region = _non_zero(self.region, window) if self.region else np.ones_like(scene.inside)
            valid_cells += int(scene.valid.sum())
            total += amounts[scene.valid].sum()
            on_forbidden += amounts[scene.valid & scene.forbidden].sum()
            uncovered += int((in_region & ~scene.inside & np.isfinite(scene.target).any(0)).sum())
            dropped["outside the region"] += amounts[~in_region].sum()
            dropped["in cells with no covariate"] += amounts[in_region & ~scene.inside].sum()
            dropped["in cells where another band has no data"] += amounts[scene.inside & ~scene.valid].sum()
        return Census(
            valid_cells,
            float(total),
            {why: float(n) for why, n in dropped.items() if n},
            uncovered,
            float(on_forbidden),
        )

    def part(self, window: Window) -> Scene:
        """`read`, from memory where the cells are already there."""
        return self.read(window) if self.study.sampled else self.study.scene.cut(window)

    @lru_cache(maxsize=4)  # noqa: B019 - it keeps no more data sets alive than the other caches do
    def showcase(self, side: int) -> Window:
        """The whole grid if it fits in `side`, otherwise a window of that size in which much happens."""
        height, width = min(side, self.grid.height), min(side, self.grid.width)
        if (height, width) == (self.grid.height, self.grid.width):
            return self.grid.whole
        scene = self.study.scene
        weight = (scene.total + 1e-9 * scene.inside).ravel()
        places = np.stack([self.study.rows.ravel(), self.study.columns.ravel()])
        squares = places[0] // side * (self.grid.width // side + 1) + places[1] // side
        busiest = squares == np.bincount(squares[weight > 0], weight[weight > 0]).argmax()
        row, column = np.average(places[:, busiest], 1, weight[busiest])
        row, column = np.clip(
            [row - height / 2, column - width / 2], 0, [self.grid.height - height, self.grid.width - width]
        )
        return Window(int(row), int(column), height, width)


def _non_zero(layer: Layer, window: Window) -> np.ndarray:
    return np.abs(layer.read(window)[0]) > 0


def _require_not_negative(values: np.ndarray) -> None:
    if values.size and values.min() < 0:
        raise DataError(
            f"The target holds negative values (down to {values.min():g}); "
            "if that marks missing cells, declare it as the raster's nodata value."
        )
