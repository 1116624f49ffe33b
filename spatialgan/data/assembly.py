"""Putting variables on one grid and one list of scenes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spatialgan import limits
from spatialgan.data.crs import crs_name
from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.layers import AlignedLayer, Frame, Paired, TargetLayer
from spatialgan.data.layout import layout_of
from spatialgan.data.pairing import pair_scenes
from spatialgan.data.readers.base import About
from spatialgan.data.spec import DatasetSpec
from spatialgan.data.targets import Target
from spatialgan.data.variables import (
    Store,
    open_covariates,
    open_source,
    open_target,
    require_clear_axes,
    single_band,
)
from spatialgan.errors import DataError


def assemble(
    spec: DatasetSpec, store: Store, is_gridded: Callable[[str], bool], locate: Callable[[Grid], Grid] | None = None
) -> Dataset:
    """All but points, polygons and the fingerprint, which the caller adds. `locate` places a grid of plain arrays."""
    opened = [each for covariate in spec.covariates for each in open_covariates(covariate, store)]
    limits.require_within(len(opened), limits.COVARIATES, "The number of covariates")
    sources, described = [source for _, source in opened], None
    notes: list[str] = []
    if spec.target and spec.target.path and is_gridded(spec.target.path):
        has_scenes = any(len(source.about.scenes.labels) > 1 for source in sources)
        observed, described, notes = open_target(spec.target, store, has_scenes)
        sources.insert(0, observed)
    masks = {
        role: single_band(open_source(part, store, "scene", "mask"))
        for role, part in (("region", spec.region), ("forbidden", spec.forbidden))
        if part and part.path and is_gridded(part.path)
    }
    sources += masks.values()
    pairing = pair_scenes([source.about for source in sources], first_is_target=described is not None)
    paired = [Paired(*each) for each in zip(sources, pairing.positions, strict=True)]
    lead = paired[0] if described else _first_map(paired[: len(opened)])
    frame = _frame(lead, spec.target.cell_size if spec.target else None, described)
    frame = replace(frame, grid=locate(frame.grid)) if locate else frame
    for part, source in opened:
        require_clear_axes(part, source, len(pairing.labels), frame.grid)
    layers = [
        AlignedLayer(each, frame, part.kind == "categorical")
        for each, (part, _) in zip(paired[bool(described) :], opened, strict=False)
    ]
    covariates = tuple(
        Covariate(
            part.name,
            part.kind,
            store.legend(part.legend).labels or (source.about.legend if part.kind == "categorical" else {}),
            part.provenance,
            round(1 / layer.pixels_per_side, 6),
            scalar=source.about.grid.cells == 1,
            static=layer.paired.positions is None or len(pairing.labels) == 1,
            units=part.units or source.about.attributes.get("units"),
            origin=part.source,
            licence=part.licence,
            colours={code: colour for colour, code in store.legend(part.legend).colours.items()},
        )
        for (part, source), layer in zip(opened, layers, strict=True)
    )
    mask_layers = {
        role: AlignedLayer(each, frame, categorical=True, is_mask=True)
        for role, each in zip(masks, paired[len(paired) - len(masks) :], strict=True)
    }
    forbidden_classes = None
    if spec.forbidden and spec.forbidden.covariate:
        forbidden_classes = ([each.name for each in covariates].index(spec.forbidden.covariate), spec.forbidden.classes)
    scenes = None
    for each in reversed(paired):
        along = each.source.about.coordinates.get("scene")
        if along and each.positions and len(each.positions) > 1:
            scenes = along if along.values is None else along._replace(values=along.values[list(each.positions)])
    notes += [
        note for source in sources for note in (*source.about.notes, *_placement(source.about, lead.source.about))
    ]
    return Dataset(
        name=spec.name or "",
        frame=frame,
        covariates=covariates,
        covariate_layers=tuple(layers),
        fingerprint="",
        layout=layout_of(lead.source.about, frame.grid, pairing, scenes, sources[0].about if described else None),
        described_target=described,
        observed=TargetLayer(lead, round(frame.cell[0]), described.kind == "continuous") if described else None,
        region=mask_layers.get("region"),
        forbidden=mask_layers.get("forbidden"),
        forbidden_classes=forbidden_classes,
        opening_notes=(*notes, *pairing.notes),
        scenes=pairing.labels if len(pairing.labels) > 1 else ("",),
        times=pairing.times if len(pairing.labels) > 1 else None,
        unpaired=pairing.unpaired,
        sources=tuple(sources),
        target_credit=(spec.target.source, spec.target.licence) if spec.target else (None, None),
    )


def _first_map(covariates: list[Paired]) -> Paired:
    """With no target raster, the first covariate sets the grid, unless it is one number a scene."""
    return next((each for each in covariates if each.source.about.grid.cells > 1), covariates[0])


def _frame(lead: Paired, cell_size: float | None, target: Target | None) -> Frame:
    own, name = lead.source.about.grid, lead.source.about.name
    if own.cells == 1:
        raise DataError(f"{name} is one number a scene, so it cannot set the grid; it needs rows and columns.")
    if target:
        factor = (cell_size or own.sides[1]) / own.sides[1]
        if abs(factor - round(factor)) > 1e-3 * factor:
            raise DataError(f"cell_size must be a whole multiple of {name}'s cells ({own.sides[1]:g}).")
        if round(factor) == 1:
            return Frame(own, lead)
        if target.kind == "categorical":
            raise DataError(f"{name} holds classes, which cannot be added up or averaged; remove cell_size.")
        limits.require_within(factor**2, limits.SOURCE_PIXELS_PER_CELL, f"The number of {name}'s pixels per cell")
        return Frame(own.coarsened(round(factor), round(factor)), lead, (round(factor), round(factor)))
    if not cell_size:
        return Frame(own if lead.source.about.coordinates else replace(own, south_up=False), lead)
    if own.in_degrees and cell_size > min(10, abs(own.transform.a) * max(own.width, own.height)):
        raise DataError(f"The first covariate is in degrees, so cell_size must be too, and {cell_size:g} is not.")
    cell = (cell_size / own.sides[0], cell_size / own.sides[1])
    limits.require_within(own.coarsened(*cell).cells, limits.CELLS, f"The number of cells of size {cell_size:g}")
    return Frame(own.coarsened(*cell), lead, cell)


def _require_same_corners(about: About, lead: About) -> None:
    """A curved grid can serve only beside others of its outline, or beside plain arrays."""
    if not all(each.corners or each.grid.located for each in (about, lead)):
        return
    if about.corners and lead.corners:
        ours, theirs = np.reshape([about.corners, lead.corners], (2, 2, 4))
        span = np.ptp((theirs - theirs[:, :1] + 180) % 360, axis=1).max()
        coarsest_cell = span / min(*about.grid.whole[2:], *lead.grid.whole[2:])
        if np.abs((ours - theirs + 180) % 360 - 180).max() <= 0.75 * coarsest_cell:
            return
    curved, other = (about, lead) if about.corners and not about.grid.located else (lead, about)
    raise DataError(
        f"{curved.name} lies on a curved grid with no projection, which {other.name} does not share; "
        "regrid one onto the other first."
    )


def _placement(about: About, lead: About) -> list[str]:
    """What had to be assumed to lay a variable over the grid."""
    own, grid = about.grid, lead.grid
    if own.cells == 1:
        return []
    if (about.corners and not own.located) or (lead.corners and not grid.located):
        _require_same_corners(about, lead)
    if own.located != grid.located:
        plain, other = (about, lead) if grid.located else (lead, about)
        return [f"{plain.name} has no coordinates, so it was taken to cover {other.name}, the same way up."]
    if not own.located and any(max(sizes) % min(sizes) for sizes in zip(own.whole[2:], grid.whole[2:], strict=True)):
        return [
            f"{about.name} ({own.height} x {own.width}) was stretched over the grid ({grid.height} x {grid.width})."
        ]
    if bool(own.crs) != bool(grid.crs):
        return [
            f"{about.name} has {crs_name(own.crs)} and the grid has {crs_name(grid.crs)}, "
            "so their coordinates were taken to be the same."
        ]
    return []
