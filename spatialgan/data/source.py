"""One variable as the dataset file describes it: its half of a picture, its missing values and its colours."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import About, Raster, Reader
from spatialgan.errors import DataError

Half = Literal["left", "right", "top", "bottom"]
Colour = tuple[int, int, int]

NINES = (999, 9999, 99999, 999999, 9999999, 99999999, 999.9, 9999.9, 999.99, 9999.99, 9.99e8, 1e10)
FILL_VALUES = (*NINES, *(-each for each in (*NINES, 99, 99.9, 99.99, 8888, 32767, 32768, 2**31)))
FILL_VALUES += (32767, 65534, 65535, 2**31 - 1, 2**32 - 1)
BYTE_FILL_VALUES = {"uint8": (255,), "int8": (-128, -127, 127)}
FEWEST_ORDINARY = 5
SAMPLE_SIDE, SAMPLE_PARTS, SAMPLE_TRIES = 256, 12, 300
COLOUR_TOLERANCE = 40  # how far JPEG moves a flat colour, as a distance in RGB


@dataclass(frozen=True)
class Source:
    reader: Reader
    half: Half | None = None
    nodata: float | Literal["none"] | None = None
    colours: Mapping[Colour, int] = field(default_factory=dict)
    categorical: bool = False
    one_hot: bool = False  # a band for each class, numbered from 0
    fills_seen: set[float] = field(default_factory=set, compare=False, init=False)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key not in ("_sample", "_distinct")}

    @cached_property
    def about(self) -> About:
        about = self.reader.about
        if self.half:
            about = replace(about, grid=self._halved(about.grid, about.name)[0], coordinates={})
        if self.one_hot:
            return replace(
                about, bands=("class",), legend=dict(enumerate(about.bands)) if about.bands[0] != "band 1" else {}
            )
        if not self.colours:
            return about
        legend = {code: "#" + bytes(colour).hex() for colour, code in self.colours.items()}
        return replace(about, bands=("class",), legend=legend)

    def raster(self, scene: int = 0) -> Raster:
        raster = self._own(scene)

        def stored(rows: slice, columns: slice) -> np.ndarray:
            cells = raster.stored(rows, columns)
            if self.one_hot:
                return np.where(cells.max(0) > 0, cells.argmax(0), np.nan).astype(np.float32)[None]
            return codes_of_colours(cells, self.colours, raster.name) if self.colours else self._cleared(cells)

        return replace(raster, stored=stored)

    def _own(self, scene: int) -> Raster:
        raster = self.reader.raster(scene)
        if not self.half:
            return raster
        grid, down, across = self._halved(raster.grid, raster.name)
        return Raster(
            raster.name,
            grid,
            lambda rows, columns: raster.stored(
                slice(rows.start + down, rows.stop + down), slice(columns.start + across, columns.stop + across)
            ),
        )

    def _halved(self, grid: Grid, name: str) -> tuple[Grid, int, int]:
        beside = self.half in ("left", "right")
        if (grid.width if beside else grid.height) % 2:
            raise DataError(f"{name} has {grid.height} x {grid.width} pixels, so it has no {self.half} half.")
        height, width = (grid.height, grid.width // 2) if beside else (grid.height // 2, grid.width)
        return Grid.unlocated(height, width), height * (self.half == "bottom"), width * (self.half == "right")

    @cached_property
    def _sample(self) -> list[np.ndarray]:
        """Parts from all over, as stored. Those in which nothing varies are kept only until there are better ones."""
        grid, scenes = self.about.grid, len(self.about.scenes.labels)
        side = SAMPLE_SIDE if scenes > 1 or grid.cells > 2**20 else max(grid.whole)
        down, across = -(-grid.height // side), -(-grid.width // side)
        count = scenes * down * across
        varied: list[np.ndarray] = []
        plain: list[np.ndarray] = []
        for place in np.random.default_rng(0).choice(count, min(count, SAMPLE_TRIES), replace=False):
            scene, row, column = map(int, np.unravel_index(place, (scenes, down, across)))
            window = grid.whole._replace(row=row * side, column=column * side, height=side, width=side)
            cells = self._own(scene).read(window.overlap(grid.whole) or window)
            if np.fmin.reduce(cells, None) < np.fmax.reduce(cells, None):
                varied.append(cells)
            elif len(plain) < SAMPLE_PARTS or grid.cells == 1:
                plain.append(cells)
            if len(varied) == SAMPLE_PARTS:
                break
        return varied + plain

    def sample(self) -> list[np.ndarray]:
        """Parts (bands, rows, columns) that show what kind of values it holds."""
        return [self._cleared(part.copy()) for part in self._sample]

    def _cleared(self, cells: np.ndarray) -> np.ndarray:
        if isinstance(self.nodata, float):
            cells[(cells == np.float32(self.nodata)) | self._equal(cells, self.nodata)] = np.nan
        if self.nodata != "none":
            self._clear_fill(cells)
        return cells

    def _equal(self, cells: np.ndarray, stored: float | np.ndarray) -> np.ndarray:
        scale, offset = self.about.packing
        if (scale, offset) == (1, 0):
            return np.asarray(cells == np.float32(stored))
        return np.asarray(np.abs(cells - (stored * scale + offset)) < abs(scale) / 2)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's values, and how many cells hold each."""
        return np.unique(np.concatenate([part[np.isfinite(part)] for part in self._sample]), return_counts=True)

    @cached_property
    def _candidates(self) -> np.ndarray:
        if self.about.picture:
            return np.array([])
        if self.categorical:
            return np.array(FILL_VALUES)
        return np.array([*FILL_VALUES, *BYTE_FILL_VALUES.get(self.about.dtype, ()), *self._unlisted_fills()])

    def _unlisted_fills(self) -> list[float]:
        """As stored: a large value that several cells share, many times the others' range away from them."""
        values, cells = self._distinct
        if len(values) <= FEWEST_ORDINARY:
            return []
        scale, offset = self.about.packing
        ends = [(values[0], cells[0], values[1:]), (values[-1], cells[-1], values[:-1])]
        return [
            float(value) if (scale, offset) == (1, 0) else round((value - offset) / scale)
            for value, count, rest in ends
            if count >= 3 and abs(value) >= 99 and np.abs(rest - value).min() > 10 * np.ptp(rest)
        ]

    @cached_property
    def _ordinary(self) -> np.ndarray:
        """The distinct values of the sample that no one uses as a fill value."""
        values = self._distinct[0]
        for candidate in self._candidates:
            values = values[~self._equal(values, candidate)]
        return values

    def _clear_fill(self, cells: np.ndarray) -> None:
        """Leave out a value such as -9999 that the file does not declare, if it lies far from all the others."""
        for extreme in (np.fmin, np.fmax):
            while self._equal(value := extreme.reduce(cells, None), self._candidates).any():
                ordinary, is_fill = self._ordinary, cells == value
                if not ordinary.size or (value > 0 and ordinary.size <= 1 + (abs(value) < 256)):
                    break  # a mask of 0 and 255
                nearest = extreme.reduce(cells[~is_fill], initial=extreme.reduce(ordinary))
                if self._equal(nearest, self._candidates).any():
                    nearest = extreme.reduce(ordinary)
                gap = nearest - value if extreme is np.fmin else value - nearest
                spread = max(nearest, ordinary[-1]) - min(nearest, ordinary[0])
                # Among many distinct values, a long row of nines needs less of a gap to stand out.
                wide = spread / 10 if abs(value) >= 999 and ordinary.size > 100 else spread
                if not (gap > wide or (value < 0 <= nearest and gap > 0)):
                    break
                cells[is_fill] = np.nan
                self.fills_seen.add(float(value))

    @property
    def remarks(self) -> list[str]:
        """About the cells that have been read so far."""
        return [
            f"{self.about.name} holds {value:.10g}, far from its other values, so those cells count as having no "
            'data; set nodata = "none" if it is a real value.'
            for value in sorted(self.fills_seen)
        ]


def codes_of_colours(cells: np.ndarray, colours: Mapping[Colour, int], name: str | None = None) -> np.ndarray:
    """(3, rows, columns) to (1, rows, columns). Blends along edges, as JPEG and resizing leave, take the nearest.

    Given the file's `name`, a flat patch of a colour that is not among `colours` is refused.
    """
    packed = np.tensordot([65536, 256, 1], np.nan_to_num(cells[:3]).round().clip(0, 255).astype(np.int32), 1)
    distinct, which = np.unique(packed, return_inverse=True)
    shades = np.stack([distinct >> 16, distinct >> 8 & 255, distinct & 255], 1)
    known = np.array(list(colours))
    distances = (shades**2).sum(1)[:, None] - 2 * shades @ known.T + (known**2).sum(1)
    present = np.isfinite(cells[:3]).all(0)
    strange = (distances.min(1) > COLOUR_TOLERANCE**2)[which] & present
    if name and strange.any() and min(packed.shape) >= 3:
        around = np.lib.stride_tricks.sliding_window_view(packed, (3, 3))[strange[1:-1, 1:-1]]
        if len(flat := around[np.ptp(around, axis=(1, 2)) == 0]):
            raise DataError(f"{name} holds the colour #{flat[0, 0, 0]:06x}, which its legend lacks; add it there.")
    codes = np.array(list(colours.values()), np.float32)[distances.argmin(1)][which]
    return np.where(present, codes, np.float32(np.nan))[None]
