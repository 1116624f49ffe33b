"""Faults that come from running a model tile by tile: at the rim, beside missing data, and in the tiles' levels."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from spatialgan.diagnostics.ensemble import PLACEMENT, TEXTURE, Band, Diagnostic
from spatialgan.diagnostics.findings import (
    Chart,
    Finding,
    Series,
    Size,
    against,
    is_in_doubt,
    percent,
    skipped,
    worst_of,
)
from spatialgan.stats.arithmetic import ratio, sums_by
from spatialgan.stats.resampling import STRIDES

WIDTHS = (1, 2, 4, 8)
SHOWN_RINGS = 10
USUAL_TILES = (16, 32, 128, 256)
FEWEST_TILES = 3
LARGEST_ERROR = 20  # in the local mean or spread; a blow-up in a few blocks would otherwise look like chance


class Lattice(NamedTuple):
    """A way in which the scored cells may have been cut into tiles."""

    words: str
    tiles: np.ndarray
    rings: np.ndarray  # cells from the tile's edge


def _lattices(band: Band) -> list[Lattice]:
    """Saved samples do not say what size they were made at, so the usual ones are tried."""
    evaluation, grid = band.evaluation, band.ensemble.dataset.grid
    height, width = evaluation.scored.shape[1:]

    def own() -> Lattice:
        tiles, rows, columns = np.nonzero(evaluation.scored)
        rings = np.minimum.reduce([rows, columns, height - 1 - rows, width - 1 - columns])
        return Lattice(f"{height} × {width} tiles", tiles, rings)

    def regular(side: int) -> Lattice:
        scenes, rows, columns = evaluation.positions
        rings = np.minimum.reduce([rows % side, columns % side, ~rows % side, ~columns % side])
        tiles = np.unique(STRIDES @ [scenes, rows // side, columns // side], return_inverse=True)[1]
        return Lattice(f"{side} × {side} tiles", tiles, rings)

    sides = [] if band.ensemble.sampler else [side for side in USUAL_TILES if side <= max(grid.height, grid.width)]
    return [
        evaluation.kept("lattice", own),
        *(evaluation.kept(("lattice", side), lambda side=side: regular(side)) for side in sides),
    ]


def _by_ring(band: Band, rings: np.ndarray, x_title: str, y_title: str, made: np.ndarray, seen: np.ndarray) -> Chart:
    shown = np.minimum(rings, SHOWN_RINGS - 1)
    sums = band.blocks.sums_by(shown, SHOWN_RINGS, made, seen, 1.0)
    present = np.flatnonzero(sums[2].sum(-1))
    generated, observed = ratio(sums[:2].sum(-1), sums[2].sum(-1))[:, present]
    difference = band.blocks.jackknife(lambda made, seen, cells: ratio(made - seen, cells), sums[:, present])
    return Chart(
        x_title=x_title,
        y_title=y_title,
        labels=tuple(f"{ring}{'+' * (ring == SHOWN_RINGS - 1)}" for ring in present.tolist()),
        **against(generated, observed, difference, band.thresholds),
    )


def _near_edge(band: Band, kind: str, rings: np.ndarray, edge: str, tolerance: float, tries: int) -> Finding:
    data, thresholds = band.data, band.thresholds
    widths = [width for width in WIDTHS if 0 < np.mean(rings < width) < 0.6]
    if not widths:
        return skipped(kind, f"Too few cells lie away from {edge}.")
    rims = np.stack([rings < width for width in widths])
    # A dim rim lowers a count, and flattens a field that has both signs.
    aspects = {"higher": data.yardstick}
    if not band.target.proportional:
        aspects["stronger in contrast"] = np.maximum(1, ratio(data.typical, data.expected.std())) * (
            data.expected - data.mean
        )
    directions = np.concatenate([rims * aspect.astype(np.float32) for aspect in aspects.values()])
    limit = LARGEST_ERROR * data.yardstick
    excess = band.slopes(-band.residual.clip(-limit, limit), directions, np.vstack([data.yardstick, data.gains[:2]]))
    severity, worst = band.judge(excess, tolerance, tries)
    aspect, width = list(aspects)[worst // len(widths)], widths[worst % len(widths)]
    if excess.value[worst] < 0:
        aspect, excess = aspect.replace("higher", "lower").replace("stronger", "weaker"), excess.scaled(-1)
    size = Size.of(excess[worst], f"% {aspect} at the edge", thresholds, percent)
    within = "one cell" if width == 1 else f"{width} cells"
    differs = f"The output differs near {edge}. Within {within}, it is {size.value:.0f}% {aspect} than it should be."
    return Finding(
        kind=kind,
        severity=severity,
        summary=f"The output is the same near {edge} as elsewhere." if severity == "sound" else differs,
        size=size,
        picture=_by_ring(band, rings, f"cells from {edge}", band.target.axis_title, band.mean, data.observed),
        open_question=is_in_doubt(severity, excess[worst], thresholds),
        repair=band.repair(*directions) if severity == "fault" else None,
    )


def _spread_near_edge(band: Band, lattice: Lattice, tries: int) -> Finding:
    made, seen = (
        ratio(each, each.mean()) for each in (np.square(band.anomalies[1:]).mean(0), np.square(band.anomalies[0]))
    )
    sums = band.blocks.sums_by(lattice.rings < WIDTHS[1], 2, made, seen)
    change = band.blocks.jackknife(lambda made, seen: np.diff(np.log((made + 1e-9) / (seen + 1e-9)), axis=0) / 2, sums)
    severity, _ = band.judge(change, band.thresholds.edge_spread_tolerance, tries)
    size = Size.of(change[0], "times the variation inside the tile", band.thresholds, np.exp)
    return Finding(
        kind="tile-edges",
        severity=severity if severity in ("fault", "note") else "sound",
        summary=f"At the edge of its {lattice.words}, the output varies {size.value:.2g} times as much as it should.",
        size=size,
        picture=_by_ring(band, lattice.rings, "cells from the tile's edge", "relative variance", made, seen),
    )


def _error_near_edge(band: Band, lattice: Lattice, tries: int) -> Finding:
    """A rim can be wrong one way here and the other way there."""
    data, rims = band.data, [lattice.rings < width for width in WIDTHS[:3]]
    errors = [data.precision * np.square(error) for error in (band.residual, data.observed - data.expected)]
    sums = np.stack([band.blocks.sums_by(rim, 2, *errors) for rim in rims], 2)
    change = band.blocks.jackknife(
        lambda own, usual: np.diff(np.log((own + 1e-9) / (usual + 1e-9)), axis=0)[0] / 2, sums
    )
    severity, worst = band.judge(change, band.thresholds.edge_error_tolerance, tries, two_sided=False)
    size = Size.of(change[worst], "times the error inside the tile", band.thresholds, np.exp)
    return Finding(
        kind="tile-edges",
        severity=severity if severity in ("fault", "note") else "sound",
        summary=f"The output is worse near the edge of its {lattice.words}. Its error there is {size.value:.2g} times "
        "that further in.",
        size=size,
        picture=_by_ring(band, lattice.rings, "cells from the tile's edge", "relative squared error", *errors),
        repair=float(band.blocks.mean(errors[0] * rims[-1]) * (1 - np.exp(-2 * change.value[-1]))),
    )


def find_tile_edges(band: Band) -> Finding:
    sampler = band.ensemble.sampler
    if sampler and sampler.network.margin:
        return skipped("tile-edges", "The model is run with its surroundings, so its tiles have no rim.")
    lattices, tolerance = _lattices(band), band.thresholds.edge_tolerance
    tries, findings = 3 * len(lattices), []
    for each in lattices:
        findings.append(_near_edge(band, "tile-edges", each.rings, f"the edge of its {each.words}", tolerance, tries))
        findings += [
            other
            for test in (_spread_near_edge, _error_near_edge)
            if (other := test(band, each, tries)).severity != "sound"
        ]
    return worst_of(findings)


def find_nodata_edges(band: Band) -> Finding | None:
    evaluation = band.evaluation

    def distances() -> np.ndarray | None:
        known = np.isfinite(evaluation.tiles.covariates).all(1)
        near = np.stack([ndimage.distance_transform_cdt(tile) for tile in known])
        return None if known.all() else evaluation.flat(np.where(near < 0, SHOWN_RINGS, near - 1))

    rings = evaluation.kept("nodata", distances)
    if rings is None:
        return None
    return _near_edge(band, "nodata-edges", rings, "missing data", band.thresholds.nodata_tolerance, 1)


def _normalised(band: Band, lattice: Lattice, tries: int) -> Finding:
    data, thresholds, count = band.data, band.thresholds, lattice.tiles.max() + 1
    if count < FEWEST_TILES:
        return skipped("tile-normalised", "There are too few tiles to compare their levels.")
    cells = np.bincount(lattice.tiles, minlength=count)
    expected, generated, observed = ratio(
        sums_by(lattice.tiles, count, np.stack([data.expected, band.mean, data.observed])), cells
    )
    between = data.expected - band.target.levelled(data.expected, expected[lattice.tiles], data.mean)
    lost, beyond_baseline = band.lost_share(between)
    severity, _ = band.judge(lost, thresholds.normalised_tolerance, tries, two_sided=False)
    # What sets tiles apart in the data may be something that no covariate holds.
    if beyond_baseline < min(lost.value / 2, thresholds.normalised_tolerance):
        severity = "sound"
    filled = np.flatnonzero(cells > cells.max() / 4)
    shown = filled[np.argsort(expected[filled])][:: len(filled) // 40 + 1]
    size = Size.of(
        lost, "% of the differences between tiles lost", thresholds, lambda share: percent(np.minimum(share, 1))
    )
    alike = f"The {lattice.words} come out alike in level. {size.value:.0f}% of their differences are lost."
    return Finding(
        kind="tile-normalised",
        severity=severity,
        summary="Tiles differ in level as the data's do." if severity == "sound" else alike,
        size=size,
        picture=Chart(
            x_title="tiles, by the level that their covariates suggest",
            y_title=band.target.axis_title,
            labels=tuple(map(str, range(1, len(shown) + 1))),
            generated=Series(name="generated", values=tuple(generated[shown])),
            reference=Series(name="observed", values=tuple(observed[shown])),
        ),
        open_question=is_in_doubt(severity, lost, thresholds),
        repair=band.repair(between),
    )


def find_normalised_tiles(band: Band) -> Finding:
    lattices = _lattices(band)
    return worst_of([_normalised(band, lattice, len(lattices)) for lattice in lattices])


TILE_NORMALISED = Diagnostic(
    "tile-normalised",
    "Do tiles differ in level as they should?",
    find_normalised_tiles,
    cause="Likely instance norm, batch norm on one tile's own statistics, or tiles scaled one by one in training erase "
    "each tile's level.",
    remedy="Take those norm layers out of the generator, and scale all tiles by the same fixed numbers.",
    explains=(*PLACEMENT, "collapsed"),
)
TILE_EDGES = Diagnostic(
    "tile-edges",
    "Is the output the same near a tile's rim?",
    find_tile_edges,
    cause="Likely zero padding lets the network see where the tile ends.",
    remedy="Pad by reflection, or run it on larger tiles and keep only their middle.",
    explains=("weak", "missed-effect", "total", "coarse-mismatch", "checkerboard", *TEXTURE),
)
NODATA_EDGES = Diagnostic(
    "nodata-edges",
    "Is the output the same beside missing data?",
    find_nodata_edges,
    cause="Cells with no data are fed as 0, which the network likely never met in training.",
    remedy="Fill those cells from their neighbours before it sees them, or train with such gaps and a mask channel.",
    explains=(*PLACEMENT, "collapsed", "tile-edges"),
)
