"""From what a dataset file says about a variable to its `Source`, asking where the files leave something open."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from spatialgan import limits
from spatialgan.data.grid import Grid
from spatialgan.data.kinds import flat_colours, infer_kind
from spatialgan.data.readers.base import Axis, Reader, Wanted
from spatialgan.data.readers.pictures import COLOUR_BANDS
from spatialgan.data.readers.stacks import Stack, unclear_axes
from spatialgan.data.source import Colour, Source
from spatialgan.data.spec import CovariateSpec, ForbiddenSpec, RegionSpec, TargetSpec
from spatialgan.data.targets import Categorical, Continuous, Count, Target
from spatialgan.errors import DataError, OpenQuestionError

KINDS = {"Counts": "count", "Continuous values": "continuous", "Classes": "categorical"}

VariableSpec = TargetSpec | CovariateSpec | ForbiddenSpec | RegionSpec


@dataclass(frozen=True)
class Legend:
    labels: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[Colour, int] = field(default_factory=dict)


class Store(Protocol):
    """What the paths of a dataset file stand for: files, or arrays in memory."""

    def open(self, path: str, wanted: Wanted) -> Reader: ...

    def legend(self, path: str | None) -> Legend: ...


@contextmanager
def asking_about(spec: VariableSpec) -> Iterator[None]:
    try:
        yield
    except OpenQuestionError as question:
        question.path = spec.path or ""
        raise


def open_source(spec: VariableSpec, store: Store, third_axis: Axis | None, kind: str | None = None) -> Source:
    """Classes that are drawn in colours become codes, and grey that is stored as colour becomes one band."""
    categorical = kind == "categorical"
    wanted = Wanted(spec.band, spec.variable, spec.axes, third_axis, False, spec.nodata == "none")
    colours = store.legend(getattr(spec, "legend", None)).colours if categorical else {}
    with asking_about(spec):
        reader = store.open(spec.path or "", replace(wanted, as_codes=categorical and not colours))
    source = Source(reader, spec.half, spec.nodata, categorical=categorical)
    if colours and len(source.about.bands) in (3, 4):
        return replace(source, colours=colours)
    if (
        categorical
        and len(source.about.bands) > 1
        and not source.about.picture
        and all(map(_is_one_hot, source.sample()))
    ):
        return replace(source, one_hot=True)
    if source.about.picture and len(source.about.bands) == 3 and kind in ("count", "categorical", "mask"):
        if all((np.ptp(part, axis=0) > 0).sum() == 0 for part in source.sample()):
            return replace(source, reader=store.open(spec.path or "", replace(wanted, band=1)))
        if categorical and (used := flat_colours(source.sample())):
            # A colour's own number is the same code in every folder.
            return replace(source, colours={colour: int.from_bytes(colour) for colour in used})
        if categorical:
            raise DataError(
                f"{source.about.name} is in many colours; give a legend with the columns code, label and colour."
            )
    return source


def _is_one_hot(cells: np.ndarray) -> bool:
    known = np.nan_to_num(cells)
    return bool(np.isin(known, (0, 1)).all() and known.sum(0).max() <= 1)


def single_band(source: Source) -> Source:
    if len(source.about.bands) > 1:
        raise DataError(f"{source.about.name} has {len(source.about.bands)} bands; choose one with 'band'.")
    return source


def open_covariates(spec: CovariateSpec, store: Store) -> list[tuple[CovariateSpec, Source]]:
    """A picture in colour gives three."""
    source = open_source(spec, store, "scene", spec.kind)
    if not (source.about.picture and len(source.about.bands) == 3):
        return [(spec, single_band(source))]
    parts = [
        spec.model_copy(update={"name": f"{spec.name}_{colour}", "band": band + 1})
        for band, colour in enumerate(COLOUR_BANDS)
    ]
    return [(part, open_source(part, store, "scene", spec.kind)) for part in parts]


def require_clear_axes(spec: CovariateSpec, source: Source, scenes: int, grid: Grid) -> None:
    """An array that starts with as many entries as there are scenes may well be a stack, or a table of scenes."""
    stack = source.reader
    if not isinstance(stack, Stack) or spec.axes or stack.about.coordinates or not stack.array.shape[0] == scenes > 1:
        return
    own = stack.about.grid
    other_shape = own.height * grid.width != own.width * grid.height
    if (spec.band and stack.axes == ("band", "row", "column")) or (stack.axes == ("row", "column") and other_shape):
        with asking_about(spec):
            raise unclear_axes(stack.about.name, stack.array.shape)


def open_target(spec: TargetSpec, store: Store, has_scenes: bool) -> tuple[Source, Target, list[str]]:
    """The source, what it holds, and notes."""
    kind = spec.kind or ("categorical" if spec.legend else None)
    source = open_source(spec, store, "scene" if has_scenes or kind == "categorical" else None, kind)
    about, notes = source.about, []
    limits.require_within(len(about.bands), limits.TARGET_BANDS, f"The number of bands in the target {about.name}")
    if misplaced := [key for key in ("x", "y", "crs", "weight", "category") if getattr(spec, key)]:
        raise DataError(f"The target {about.name} is a raster, so '{misplaced[0]}' does not apply; remove it.")
    units = spec.units or about.attributes.get("units")
    with asking_about(spec):
        if kind is None:
            kind, reason = infer_kind(source.sample(), replace(about, attributes={"units": units or ""}))
            if kind is None:
                ways = 'set kind = "count", "continuous" or "categorical"'
                raise OpenQuestionError.about("kind", KINDS, f"{_the_target(about.name)} {reason}; {ways}.")
            notes.append(f"The target's kind was inferred as {kind}, since {reason}; set 'kind' if that is wrong.")
        if about.nodata == 0 and spec.nodata is None and kind != "categorical":
            _require_clear_zeros(source, kind)
    bands, inferred = about.bands, not (spec.kind or spec.legend)
    if len(bands) == 1 and (bands == ("band 1",) or about.picture or (kind != "count" and bands[0].startswith("band"))):
        bands = ({"count": "count", "categorical": "class"}.get(kind) or about.variable or "value",)
    if kind == "categorical":
        single_band(source)
        return source, Categorical(bands, units, inferred, store.legend(spec.legend).labels or about.legend), notes
    return source, (Count if kind == "count" else Continuous)(bands, units, inferred), notes


def _the_target(name: str) -> str:
    return f"The target {name.removeprefix('the target ')}"


def _require_clear_zeros(source: Source, kind: str) -> None:
    """Many tools write 0 as nodata, also where 0 is the commonest true value."""
    values = np.concatenate([part.ravel() for part in source.sample()])
    known = values[np.isfinite(values)]
    zero_is_likely = kind == "count" or not known.size or known.min() < known.mean() / 10
    if len(known) < len(values) and zero_is_likely:
        raise OpenQuestionError.about(
            "nodata",
            {"0 is a real value": "none", "0 marks cells that were not observed": 0},
            f'{_the_target(source.about.name)} declares 0 as its nodata value; set nodata = "none" if its zeros are '
            "real, or nodata = 0 if those cells were not observed.",
        )
