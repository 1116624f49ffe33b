"""Samples that a model has already made, laid over a data set's grid and scenes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data import paths
from spatialgan.data.alignment import placed
from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.layers import Frame
from spatialgan.data.pairing import partners_of, unpaired_note
from spatialgan.data.readers.base import About, Raster, Reader, SceneKeys, Wanted
from spatialgan.data.readers.opening import Tiles, open_file, open_folder
from spatialgan.data.readers.rasters import RasterFile
from spatialgan.data.readers.stacks import Stack
from spatialgan.data.sample_files import (
    SAMPLE_SUFFIXES,
    band_counts,
    class_lists,
    mismatch,
    open_sample_file,
    open_sample_object,
    target_layer,
)
from spatialgan.data.source import Colour, codes_of_colours
from spatialgan.data.targets import Categorical
from spatialgan.data.windows import Window
from spatialgan.errors import DataError

__all__ = ["SAMPLE_SUFFIXES", "SavedSamples", "open_samples"]


@dataclass(frozen=True)
class SavedSamples:
    name: str
    members: int
    bands: int
    fingerprint: str  # empty for arrays
    reader: Reader
    frame: Frame
    positions: tuple[int, ...]  # of each of the data set's scenes; -1 where it has no sample
    scenes_as_bands: bool = False  # a GeoTIFF runs member by member, then scene by scene, then band by band
    classes: tuple[int, ...] = ()  # the code that each stored band is the probability of
    colours: Mapping[Colour, int] | None = None
    brightness: tuple[float, float] = (1, 0)  # scale and offset that bring colours to 0 to 255

    def read(self, window: Window, scene: int = 0) -> np.ndarray:
        """(members, bands, rows, columns) float32, north up, with NaN for no data."""
        if self.positions[scene] < 0:
            return np.full((self.members, self.bands, window.height, window.width), np.nan, np.float32)
        grid = self.frame.at(scene)
        raster = placed(self._raster(scene), grid)
        row, column = _offset(raster, grid)
        cells = raster.read(window._replace(row=window.row - row, column=window.column - column))
        cells = cells.reshape(self.members, -1, window.height, window.width)
        if self.colours:
            scale, offset = self.brightness
            return np.stack([codes_of_colours(each * scale + offset, self.colours) for each in cells])
        if self.classes:
            codes = np.array(self.classes, np.float32)[cells.argmax(1)]
            return np.where(np.isnan(cells).any(1), np.float32(np.nan), codes)[:, None]
        return cells

    @property
    def scenes(self) -> list[int]:
        """Those of the data set that have samples."""
        return [scene for scene, position in enumerate(self.positions) if position >= 0]

    def with_their_scenes(self, dataset: Dataset) -> tuple["SavedSamples", Dataset]:
        """The samples and the data set, without the scenes that have no sample."""
        missing = [label for label, position in zip(dataset.scenes, self.positions, strict=True) if position < 0]
        if not missing:
            return self, dataset
        dataset = dataset.of_scenes(self.scenes, unpaired_note(dataset.name, missing, "sample"))
        return replace(self, frame=dataset.frame, positions=tuple(at for at in self.positions if at >= 0)), dataset

    def _raster(self, scene: int) -> Raster:
        if not (self.scenes_as_bands and isinstance(self.reader, RasterFile)):
            raster = self.reader.raster(self.positions[scene])
            if not raster.grid.located and raster.grid.whole != self.frame.at(scene).whole:
                own = raster.grid.whole[2:]
                if own != self.frame.grid.whole[2:]:
                    raise DataError(f"{raster.name} has {own[0]} x {own[1]} cells, which is not the size of its scene.")
                return replace(raster, grid=Grid.unlocated(*self.frame.at(scene).whole[2:]))
            return raster
        bands = np.reshape(self.reader.bands, (self.members, len(self.positions), -1))[:, scene]
        return replace(self.reader, bands=tuple(bands.ravel().tolist())).raster(0)


def open_samples(samples: Any, dataset: Dataset) -> SavedSamples:
    """A path, an array, a tensor or an xarray object, shaped (member, [scene,] [band,] row, column).

    Arrays with no coordinates are stored as the target is. A path with a `*` is one file a scene, whose
    bands may be several members.
    """
    files: paths.Files = {}
    if isinstance(samples, str | Path):
        path = Path(samples).expanduser()
        files = paths.matches(Path.cwd(), path.as_posix())
        if not files:
            raise DataError(f"There are no samples at {path}.")
        name = path.name
        reader = open_folder(files, name, Wanted()) if "" not in files else open_sample_file(files[""], dataset)
    else:
        name = "The samples"
        reader = open_sample_object(samples, name, dataset)

    about, scenes = reader.about, len(dataset.scenes)
    as_bands = isinstance(reader, RasterFile) and not about.picture
    stored = len(about.bands)
    members = reader.size("member") if isinstance(reader, Stack) else 1
    if as_bands:
        stored = len(dataset.bands) or 1
        members, left_over = divmod(len(about.bands), scenes * stored)
        if left_over or about.bands[0].split(":")[0] == "mean":
            raise DataError(
                f"{name} has the band(s) {', '.join(about.bands[:3])}{', ...' * (len(about.bands) > 3)} "
                f"({len(about.bands)} in all), which are not whole samples of {scenes} scene(s) and {stored} band(s)."
            )
    elif isinstance(reader, Tiles) and not about.picture and stored not in band_counts(dataset):
        stored = len(dataset.bands) or 1
        members, left_over = divmod(len(about.bands), stored)
        if left_over:
            raise DataError(f"{name} has {len(about.bands)} band(s), which are not whole samples of {stored} band(s).")
    limits.require_within(members, limits.SAMPLES, f"The number of members in {name}")
    positions = tuple(range(scenes)) if as_bands else _positions(about, dataset)
    fingerprint = paths.content_hash(files, is_stack=True) if files else ""
    saved = SavedSamples(name, members, stored, fingerprint, reader, dataset.frame, positions, as_bands)
    _require_same_cells(saved, dataset)
    if isinstance(dataset.described_target, Categorical) and stored > 1:
        return _as_codes(saved, dataset)
    if dataset.bands and stored != len(dataset.bands):
        if about.picture and len(dataset.bands) == 1:  # grey, stored as colour
            grey = open_folder(files, name, Wanted(band=1)) if "" not in files else open_file(files[""], Wanted(band=1))
            return replace(saved, reader=grey, bands=1)
        raise DataError(f"{name} has {stored} band(s), and the target has {len(dataset.bands)}.")
    return saved


def _positions(about: About, dataset: Dataset) -> tuple[int, ...]:
    if len(dataset.scenes) == len(about.scenes.labels) == 1:
        return (0,)
    layer = target_layer(dataset)
    own = layer.paired.source.about if layer else None
    by_position = about.scenes.by == "position" or (own and own.scenes.by == "position")
    if layer and own and by_position and len(own.scenes.labels) == len(about.scenes.labels):
        return layer.paired.positions or (0,)
    keys = SceneKeys(dataset.times, "time") if dataset.times else SceneKeys(dataset.scenes, "name")
    keys = SceneKeys(dataset.scenes, "name") if about.scenes.by == "name" else keys
    positions = partners_of(replace(about, name=dataset.name, scenes=keys), about, [])
    if (positions < 0).all():
        raise DataError(f"{about.name} has none of the scenes of {dataset.name}; check their times or names.")
    return tuple(positions.tolist())


def _offset(raster: Raster, grid: Grid) -> tuple[int, int]:
    """The cell of the grid that the raster's first lies on."""
    own = raster.grid
    step = ~grid.transform @ own.transform
    drift = max(abs(step.a - 1), abs(step.b), abs(step.d), abs(step.e - 1)) * max(own.whole)
    elsewhere = own.crs and grid.crs and own.crs != grid.crs and not own.in_degrees and own.whole != grid.whole
    covered = grid.whole.overlap(own.whole._replace(row=round(step.f), column=round(step.c)))
    if (
        elsewhere
        or covered != grid.whole
        or max(drift, abs(step.c - round(step.c)), abs(step.f - round(step.f))) > 0.05
    ):
        raise DataError(
            f"{raster.name} has {own.height} x {own.width} cells over {own.extent()}, and the data set has "
            f"{grid.height} x {grid.width} over {grid.extent()}; save the samples on the data set's grid."
        )
    return round(step.f), round(step.c)


def _require_same_cells(saved: SavedSamples, dataset: Dataset) -> None:
    own, grid = saved.reader.about.grid, dataset.grid
    if not (own.located and grid.located) and own.whole != grid.whole:
        raise mismatch(saved.name, own.whole[2:], dataset)
    saved.read(Window(0, 0, 1, 1), saved.scenes[0])


def _as_codes(saved: SavedSamples, dataset: Dataset) -> SavedSamples:
    cells, layer = saved.read(dataset.showcase(256), saved.scenes[0]), target_layer(dataset)
    low, high = np.nanmin(cells, initial=np.inf), np.nanmax(cells, initial=-np.inf)
    classes = next((codes for codes in class_lists(dataset) if len(codes) == saved.bands), None)
    colours = layer.paired.source.colours if layer and saved.bands == 3 else None
    are_shares = np.allclose(np.nan_to_num(cells.sum(1), nan=1), 1, atol=0.02)
    if colours and not (classes and are_shares):
        brightness = (1.0, 0.0) if high > 1.5 else (127.5, 127.5) if low < -0.2 else (255.0, 0.0)
        return replace(saved, bands=1, colours=colours, brightness=brightness)
    if not classes:
        raise DataError(f"{saved.name} has {saved.bands} bands, which are neither one for each class nor its colours.")
    return replace(saved, bands=1, classes=classes)
