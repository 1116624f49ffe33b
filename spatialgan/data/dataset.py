"""A data set: covariates, target, region and forbidden cells on one grid, read by windows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from spatialgan.data.census import Census, require_not_negative, take_census
from spatialgan.data.grid import Grid
from spatialgan.data.layers import Frame, Layer, layer_of_scenes, non_zero, values_at
from spatialgan.data.layout import Layout
from spatialgan.data.scene import Scene
from spatialgan.data.source import Source
from spatialgan.data.spec import Kind
from spatialgan.data.study import Study
from spatialgan.data.studying import study_of
from spatialgan.data.targets import Categorical, Count, Target
from spatialgan.data.windows import Window, cut
from spatialgan.errors import DataError
from spatialgan.storage import fingerprint

FEWEST_CELLS = 256


@dataclass(frozen=True)
class Covariate:
    name: str
    kind: Kind
    legend: Mapping[int, str] = field(default_factory=dict)
    provenance: str | None = None
    source_cells: float = 1.0  # the side of the file's pixels, in grid cells
    scalar: bool = field(default=False, repr=False)  # one number a scene
    static: bool = field(default=True, repr=False)  # its one scene serves all
    units: str | None = field(default=None, repr=False)
    origin: str | None = field(default=None, repr=False)  # the dataset file's `source`
    licence: str | None = field(default=None, repr=False)
    colours: Mapping[int, tuple[int, int, int]] = field(default_factory=dict, repr=False)  # the legend's, by code

    @property
    def categorical(self) -> bool:
        return self.kind == "categorical"

    def label(self, value: float) -> str:
        if self.categorical:
            return self.legend.get(int(value), f"class {int(value)}")
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    frame: Frame
    covariates: tuple[Covariate, ...]
    covariate_layers: tuple[Layer, ...]
    fingerprint: str
    layout: Layout
    described_target: Target | None = None  # all but the classes, which take reading
    observed: Layer | None = None
    region: Layer | None = None
    forbidden: Layer | None = None
    forbidden_classes: tuple[int, tuple[int, ...]] | None = None  # a covariate's index, and its classes
    dropped: Mapping[str, float] = field(default_factory=dict)
    opening_notes: tuple[str, ...] = ()
    source: str = ""  # what to pass to a command to get this data set
    file_hashes: Mapping[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()  # every file that it is made of
    scenes: tuple[str, ...] = ("",)  # each scene's time or name, in order
    times: tuple[str, ...] | None = None  # ISO 8601, where scenes have times
    unpaired: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # scenes that were left out, by file
    sources: tuple[Source, ...] = ()
    target_credit: tuple[str | None, str | None] = (None, None)  # the dataset file's `source` and `licence`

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

    def __repr__(self) -> str:
        target = f"a {self.described_target.kind} target" if self.described_target else "no target"
        size = f"{len(self.scenes):,} scene(s) of {self.grid.height:,} x {self.grid.width:,} cells"
        return f"<Dataset '{self.name}': {size}, {target}, covariates {', '.join(self.names)}>"

    @property
    def grid(self) -> Grid:
        return self.frame.grid

    @property
    def bands(self) -> tuple[str, ...]:
        """Of the target."""
        return self.described_target.bands if self.described_target else ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or left out, in the cells that have been read so far."""
        return tuple(
            dict.fromkeys([*self.opening_notes, *(each for source in self.sources for each in source.remarks)])
        )

    @cached_property
    def target(self) -> Target | None:
        described = self.described_target
        if not isinstance(described, Categorical):
            return described
        scene = self.study.mosaic
        codes, which = np.unique(scene.target[0, scene.valid], return_inverse=True)
        commonest = codes[np.argsort(-np.bincount(which, self.study.weights[scene.valid]), kind="stable")].astype(int)
        return replace(
            described, legend={code: described.legend.get(code, f"class {code}") for code in commonest.tolist()}
        )

    def of_scenes(self, kept: Sequence[int], note: str) -> "Dataset":
        """The same data set with only these scenes. `note` says why."""
        frame = replace(self.frame, lead=self.frame.lead and self.frame.lead.of_scenes(kept))
        narrowed = partial(layer_of_scenes, kept=kept, frame=frame)
        along = self.layout.coordinates["scene"]
        along = along if along.values is None else along._replace(values=along.values[list(kept)])
        return replace(
            self,
            frame=frame,
            covariate_layers=tuple(map(narrowed, self.covariate_layers)),
            observed=self.observed and narrowed(self.observed),
            region=self.region and narrowed(self.region),
            forbidden=self.forbidden and narrowed(self.forbidden),
            layout=replace(self.layout, coordinates={**self.layout.coordinates, "scene": along}),
            scenes=tuple(self.scenes[scene] for scene in kept),
            times=self.times and tuple(self.times[scene] for scene in kept),
            opening_notes=(*self.opening_notes, note),
            fingerprint=fingerprint(self.fingerprint, repr(list(kept)), note),
        )

    def read(self, window: Window, scene: int = 0, with_target: bool = True) -> Scene:
        if not 0 <= scene < len(self.scenes):
            raise DataError(f"{self.name} has {len(self.scenes):,} scene(s), so there is no scene {scene}.")
        shape, grid = (window.height, window.width), self.frame.at(scene)
        covariates = np.concatenate([layer.read(window, scene) for layer in self.covariate_layers])
        if window.overlap(grid.whole) != window:
            covariates[:, ~cut(np.broadcast_to(True, (grid.height, grid.width)), window, False)] = np.nan
        inside = np.isfinite(covariates).all(0)
        if self.region:
            inside &= non_zero(self.region, window, scene)
        forbidden = non_zero(self.forbidden, window, scene) if self.forbidden else np.zeros(shape, bool)
        if self.forbidden_classes:
            forbidden = np.isin(covariates[self.forbidden_classes[0]], self.forbidden_classes[1])
        observed = self.observed if with_target else None
        target = observed.read(window, scene) if observed else np.empty((0, *shape), np.float32)
        return Scene(covariates, target, inside, forbidden, self.grid.relative_area(window), self.grid.numbers(window))

    def forbidden_at(self, x: np.ndarray, y: np.ndarray, scene: int = 0) -> np.ndarray:
        """Whether points in the grid's CRS are forbidden, at the resolution of the file that says so."""
        if self.forbidden_classes:
            band, classes = self.forbidden_classes
            return np.isin(values_at(self.covariate_layers[band], x, y, scene), classes)
        return np.abs(values_at(self.forbidden, x, y, scene)) > 0 if self.forbidden else np.zeros(len(x), bool)

    def windows(self, side: int = 1024) -> Iterator[Window]:
        for square in self.grid.whole.squares(side):
            yield square.overlap(self.grid.whole) or square

    @cached_property
    def study(self) -> Study:
        return study_of(self)

    @property
    def sampling_note(self) -> str | None:
        if not self.study.sampled:
            return None
        cells, scenes = self.study.mosaic.valid.sum(), len({panel.scene for panel in self.study.panels})
        among = f" from {scenes:,} of its {len(self.scenes):,} scenes" if len(self.scenes) > 1 else ""
        return f"The data set is large, so it was studied through a weighted sample of {cells:,} cells{among}."

    def require_target(self) -> None:
        """Refuse a target from which nothing can be learned."""
        if not self.described_target:
            raise DataError(f"{self.name} has no target; add a [target] section to its dataset file.")
        scene, counts = self.study.mosaic, isinstance(self.described_target, Count)
        values = scene.target[:, scene.valid]
        if not values.size:
            raise DataError("The target has no data in any cell that the region and the covariates cover.")
        if counts:
            require_not_negative(values)
        if (values.min(1) == values.max(1)).all():
            raise DataError(f"The target is {values[0, 0]:g} in every cell, so there is nothing to learn.")
        if scene.allowed.sum() < FEWEST_CELLS:
            raise DataError(
                f"The target has only {scene.allowed.sum()} observed cells that are not forbidden, "
                f"and at least {FEWEST_CELLS} are needed; use smaller cells or a larger area."
            )
        if counts and not scene.total[scene.allowed].any():
            raise DataError("All of the target lies on forbidden cells; check whether the forbidden mask is inverted.")

    @cached_property
    def census(self) -> Census:
        def parts() -> Iterator[tuple[Window, int, Scene, np.ndarray]]:
            for scene in range(len(self.scenes)):
                for square in self.windows():
                    if window := square.overlap(self.frame.at(scene).whole):
                        cells = self.part(window, scene)
                        in_region = non_zero(self.region, window, scene) if self.region else np.ones_like(cells.inside)
                        yield window, scene, cells, in_region

        return take_census(parts(), self.dropped, isinstance(self.described_target, Count))

    def part(self, window: Window, scene: int = 0) -> Scene:
        """`read`, from memory where the cells are already there."""
        if self.study.sampled or not 0 <= scene < len(self.scenes):
            return self.read(window, scene)
        return self.study.mosaic[(..., *self.study.panels[scene].place.slices)].cut(window)

    @lru_cache(maxsize=4)  # noqa: B019 - it keeps no more data sets alive than the other caches do
    def showcase(self, side: int, scene: int = 0) -> Window:
        """The whole grid if it fits in `side`, otherwise a window of that size in which much happens."""
        height, width = min(side, self.grid.height), min(side, self.grid.width)
        if (height, width) == (self.grid.height, self.grid.width):
            return self.grid.whole
        mosaic = self.study.mosaic
        interest = mosaic.total
        if not isinstance(self.described_target, Count):
            # Where neighbours differ, which neither an offset nor the choice of codes changes much.
            differs = np.abs(np.diff(interest, prepend=0)) * (mosaic.valid & np.roll(mosaic.valid, 1, 1))
            interest = np.sign(differs) if isinstance(self.described_target, Categorical) else differs
        row, column = self.study.busiest_place(side, interest.clip(0), scene)
        row, column = np.clip(
            [row - height / 2, column - width / 2], 0, [self.grid.height - height, self.grid.width - width]
        )
        return Window(int(row), int(column), height, width)
