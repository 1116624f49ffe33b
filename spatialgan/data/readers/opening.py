"""From a path, with or without a `*`, to its reader."""

import bisect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spatialgan import limits
from spatialgan.data.readers import array_files, labelled_files, pictures, rasters
from spatialgan.data.readers.array_files import ArrayFile
from spatialgan.data.readers.base import TABLE_SUFFIXES, About, Raster, Reader, SceneKeys, Wanted
from spatialgan.data.readers.labelled import labelled_stack
from spatialgan.data.readers.pictures import Picture
from spatialgan.data.readers.rasters import RasterFile
from spatialgan.data.readers.stacks import plain_stack
from spatialgan.errors import DataError
from spatialgan.parsing import refuse_stand_in

GRIDDED_SUFFIXES = (*rasters.SUFFIXES, *pictures.SUFFIXES, *labelled_files.SUFFIXES, *array_files.SUFFIXES)
WORLD_SUFFIXES = (".wld", ".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw")
PROBED_TILES = 32


def variables_in(path: Path) -> list[str]:
    """The names to choose from with `variable`; none if the format has no names."""
    if array_files.is_array_file(path):
        return [name for name in array_files.variables_in(path) if name]
    return labelled_files.variables_in(path) if path.suffix.lower() in labelled_files.SUFFIXES else []


def open_file(path: Path, wanted: Wanted) -> Reader:
    refuse_stand_in(path, DataError)
    suffix = path.suffix.lower()
    if array_files.is_array_file(path):
        array = ArrayFile.open(path.absolute(), wanted.variable)
        return plain_stack(array, path.name, replace(wanted, variable=array.variable), array.dtype, lazy=True)
    if suffix in labelled_files.SUFFIXES:
        return labelled_stack(labelled_files.open_variable(path, wanted.variable), path.name, wanted, from_file=True)
    if suffix in TABLE_SUFFIXES:
        from spatialgan.data.readers.scene_tables import open_column

        return labelled_stack(open_column(path, wanted.variable), path.name, wanted, from_file=False)
    if suffix in pictures.SUFFIXES and not pictures.has_deep_colour(path):
        beside = [path.with_suffix(each) for world in WORLD_SUFFIXES for each in (world, world.upper())]
        if not any(each.is_file() for each in (*beside, Path(f"{path}.aux.xml"))):
            return Picture.open(path.absolute(), wanted)
    if wanted.axes and "scene" in wanted.axes and not wanted.band:
        return _bands_as_scenes(RasterFile.open(path, wanted))
    return RasterFile.open(path, wanted)


def _bands_as_scenes(raster: RasterFile) -> "Series":
    """Named by the bands' descriptions, which are often dates."""
    names = raster.about.bands
    named = len(set(names)) == len(names) and not names[0].startswith("band ")
    scenes = SceneKeys(names, "name") if named else SceneKeys.numbered(len(names))
    about = replace(raster.about, bands=("band 1",), picture=False)
    members = tuple(replace(raster, about=about, bands=(band,)) for band in raster.bands)
    return Series(members, tuple(range(len(members))), replace(about, scenes=scenes))


@dataclass(frozen=True)
class Tiles:
    """Files of one scene each, opened when they are read. Each may lie elsewhere, and be smaller than the grid."""

    paths: tuple[Path, ...]
    wanted: Wanted
    like: Reader
    about: About
    _last: dict[int, Reader] = field(default_factory=dict, compare=False, init=False)

    def member(self, scene: int) -> Reader:
        if isinstance(self.like, Picture):
            picture = Picture.open(self.paths[scene], self.wanted, self.like.in_colour)
            if not picture.codes_agree(self.like):
                raise DataError(
                    f"{picture.about.name} has another palette than {self.like.about.name}; "
                    "give a legend with the columns code, label and colour."
                )
            return picture
        if isinstance(self.like, RasterFile):
            return RasterFile.open(self.paths[scene], self.wanted, in_folder=True)
        return open_file(self.paths[scene], self.wanted)

    def raster(self, scene: int) -> Raster:
        member, grid = self._last.get(scene) or self.member(scene), self.about.grid
        self._last.clear()
        self._last[scene] = member
        _require_alike(member.about, self.about, self.paths[0].name)
        if member.about.grid.height > grid.height or member.about.grid.width > grid.width:
            raise DataError(
                f"{member.about.name} has {member.about.grid.height} x {member.about.grid.width} cells, and the others "
                f"of {self.about.name} at most {grid.height} x {grid.width}; give them one size."
            )
        return member.raster(0)


@dataclass(frozen=True)
class Series:
    """Files of several scenes each, such as one netCDF file a month, one after the other."""

    members: tuple[Reader, ...]
    starts: tuple[int, ...]
    about: About

    def raster(self, scene: int) -> Raster:
        at = bisect.bisect_right(self.starts, scene) - 1
        return self.members[at].raster(scene - self.starts[at])


def open_folder(files: Mapping[str, Path], pattern: str, wanted: Wanted) -> Reader:
    """`files` are by what the `*` stands for, in order."""
    paths = tuple(files.values())
    wanted = replace(wanted, third_axis="band")
    first = open_file(paths[0], wanted)
    if first.about.scenes != SceneKeys():
        return _series(files, pattern, wanted, first)
    probed = np.unique(np.linspace(0, len(paths) - 1, PROBED_TILES).astype(int))
    members = [first, *(open_file(paths[at], wanted) for at in probed[1:])]
    if isinstance(first, Picture) and not all(first.codes_agree(each) for each in members if isinstance(each, Picture)):
        return open_folder(files, pattern, replace(wanted, as_codes=False))
    if len({member.about.grid.whole for member in members}) > 1:  # the largest may be any of them
        members = [open_file(path, wanted) for path in paths]
    like = max(members, key=lambda member: len(member.about.bands))
    height, width = np.max([member.about.grid.whole[2:] for member in members], 0).tolist()
    grid = replace(first.about.grid, height=height, width=width)
    about = replace(like.about, name=pattern, grid=grid, scenes=SceneKeys(tuple(files), "name"), sidecars=())
    return Tiles(paths, wanted, like, about)


def _series(files: Mapping[str, Path], pattern: str, wanted: Wanted, first: Reader) -> Series:
    limits.require_within(len(files), limits.STACK_FILES, f"The number of stacks that {pattern} names")
    members = (first, *(open_file(path, wanted) for path in list(files.values())[1:]))
    for member in members:
        _require_alike(member.about, first.about, first.about.name)
        if member.about.grid != first.about.grid:
            raise DataError(f"{member.about.name} lies on another grid than {first.about.name}; regrid it first.")
    keys = [member.about.scenes for member in members]
    starts = (0, *itertools.accumulate(len(each.labels) for each in keys))
    limits.require_within(starts[-1], limits.SCENES, f"The number of scenes in {pattern}")
    coordinates = dict(first.about.coordinates)
    if all(each.by == "time" for each in keys):
        scenes = SceneKeys(tuple(label for each in keys for label in each.labels), "time")
        times = [np.asarray(member.about.coordinates["scene"].values) for member in members]
        coordinates["scene"] = coordinates["scene"]._replace(values=np.concatenate(times))
    else:
        labels = (f"{stem} {label}".strip() for stem, each in zip(files, keys, strict=True) for label in each.labels)
        scenes = SceneKeys(tuple(labels), "name")
        coordinates.pop("scene", None)
    return Series(members, starts[:-1], replace(first.about, name=pattern, scenes=scenes, coordinates=coordinates))


def _require_alike(member: About, first: About, first_name: str) -> None:
    if len(member.bands) != len(first.bands):
        raise DataError(
            f"{member.name} has {len(member.bands)} band(s), and {first_name} has {len(first.bands)}; "
            "save them alike, or choose one with 'band'."
        )
    if member.attributes.get("units") != first.attributes.get("units"):
        raise DataError(f"{member.name} and {first_name} declare different units; save them alike.")
