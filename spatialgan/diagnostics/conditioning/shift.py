"""A response that is right, but displaced by whole cells or time steps."""

import numpy as np

from spatialgan.data.windows import Window, cut
from spatialgan.diagnostics.baseline import judged_values
from spatialgan.diagnostics.ensemble import EVERYTHING, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Image, Series, Size, worst_of
from spatialgan.diagnostics.places import in_panel
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.spectra import cross_products, detail

DETAIL = 3.0  # cells; the smooth part would blunt the peak
Offset = tuple[int, int]


def moved(maps: np.ndarray, valid: np.ndarray, offset: Offset) -> np.ndarray:
    """Each cell takes the value `offset` away, or keeps its own where there is none."""
    window = Window(*offset, *maps.shape[-2:])
    return np.where(cut(valid, window, False), cut(maps, window, 0), maps)


def _words(offset: Offset, located: bool) -> str:
    names = (("north", "south"), ("west", "east")) if located else (("up", "down"), ("left", "right"))
    parts = [(abs(cells), ways[cells > 0]) for cells, ways in zip(offset, names, strict=True) if cells]
    return " and ".join(f"{'one cell' if cells == 1 else f'{cells} cells'} {way}" for cells, way in parts)


def _peak(products: np.ndarray) -> Offset:
    """An inverted response has side lobes, which must not pass for a peak."""
    row, column = np.subtract(np.unravel_index(products.argmax(), products.shape), len(products) // 2)
    return (int(row), int(column)) if products.max() > -products.min() else (0, 0)


def _in_space(band: Band) -> Finding:
    evaluation, data, thresholds = band.evaluation, band.data, band.thresholds
    valid, reach = evaluation.tiles.valid, min(thresholds.shift_reach, min(evaluation.scored.shape[1:]) // 4)

    def sharp(maps: np.ndarray) -> np.ndarray:
        return detail(band.target.stabilised(maps) - band.target.stabilised(np.array(data.mean)), valid, DETAIL)

    expected, observed = evaluation.kept(
        ("sharp", band.fit), lambda: (sharp(data.expected_map), sharp(data.observed_map))
    )
    generated = sharp(band.mean_map)
    # The baseline has no noise, so it shows a shift best; the data itself shows one that the baseline cannot.
    direct = cross_products(observed, generated, reach)
    against_baseline = _peak(cross_products(expected, generated, reach))
    own = evaluation.kept(("peak", band.fit), lambda: _peak(cross_products(expected, observed, reach)))
    offsets = {_peak(direct), against_baseline, (against_baseline[0] - own[0], against_baseline[1] - own[1])}
    back = {offset: evaluation.flat(moved(band.mean_map, valid, offset)) for offset in sorted(offsets - {(0, 0)})}
    repairs = {offset: band.saved(band.residual, data.observed - mean) for offset, mean in back.items()}
    picture = Image(
        title="How well the output matches the data at each displacement",
        unit="correlation of the fine detail",
        cells=Image.rounded(
            ratio(direct, float(np.sqrt(np.square(observed).sum(dtype=float) * np.square(generated).sum(dtype=float))))
        ),
        origin=(-reach, -reach),
        x_title="cells to the right",
        y_title="cells down",
    )
    sound = Finding(
        kind="shifted", severity="sound", summary="The output fits the data best where it is.", picture=picture
    )
    if not repairs or max(repairs.values()) <= 0:
        return sound
    offset = max(repairs, key=repairs.__getitem__)

    # A difference between opposite moves is blind to what is the same both ways, such as blur or a weak response.
    def one_way(maps: np.ndarray) -> np.ndarray:
        return evaluation.flat(moved(maps, valid, (-offset[0], -offset[1])) - moved(maps, valid, offset)) / -2.0

    directions = np.stack([one_way(data.expected_map), one_way(band.mean_map)])
    if band.ensemble.members > 1:  # a direction with the residual's own noise would be biased where weights differ
        directions[1] = one_way(band.levelled(band.rate_maps[::2].mean(0, dtype=float)))
    residual = data.observed - band.levelled(band.halves[1])
    closer = data.precision * (np.square(band.residual) - np.square(data.observed - back[offset]))
    # An offset that the baseline gave was chosen without a look at the data.
    tries = 8 if offset == against_baseline else 4 * reach**2
    tests = [
        band.slopes(band.residual, directions[:1], data.gains),
        band.slopes(residual, directions[1:], data.gains),
        band.blocks.improvement(closer),
    ]
    if all(band.judge(test, 1e-9, tries, two_sided=False)[0] != "fault" for test in tests):
        return sound
    rest = band.slopes(data.observed - back[offset], directions[:1], data.gains)[0]
    distance = float(np.hypot(*offset))
    doubt = float(min(rest.reach(thresholds.interval) * distance, distance))
    grid = evaluation.dataset.grid
    return Finding(
        kind="shifted",
        severity="fault",
        summary=f"The output is displaced {_words(offset, grid.located)}"
        + f" ({grid.length(distance)})" * bool(grid.crs)
        + ".",
        size=Size(value=distance, low=distance - doubt, high=distance + doubt, unit="cells"),
        picture=picture,
        repair=repairs[offset],
    )


def _observed_at(band: Band, lag: int) -> np.ndarray:
    """The observed maps `lag` scenes before each tile's own; NaN where the study does not hold them."""
    evaluation, dataset = band.evaluation, band.ensemble.dataset
    assert dataset.target
    panels = {(panel.scene, panel.window): panel for panel in dataset.study.panels}
    maps = np.full(evaluation.scored.shape, np.nan, np.float32)
    for at, place in enumerate(evaluation.places):
        if other := panels.get((place.panel.scene - lag, place.panel.window)):
            cells = in_panel(dataset, other, place.tile.owned)
            values = judged_values(dataset.target, cells.target, evaluation.summed)[band.fit.index]
            maps[at][place.tile.owned.within(place.tile.window)] = np.where(cells.valid, values, np.nan)
    return evaluation.flat(maps)


def _in_time(band: Band) -> Finding | None:
    evaluation, thresholds = band.evaluation, band.thresholds
    lags = [lag for lag in range(-thresholds.shift_steps, thresholds.shift_steps + 1) if lag]
    others = evaluation.kept(("lagged", band.fit), lambda: np.stack([_observed_at(band, lag) for lag in lags]))
    known = np.isfinite(others)
    pairs = zip(others, known, strict=True)
    errors = np.stack(
        [
            band.blocks.sums(np.where(has, np.square(other - band.mean), 0), has * band.residual**2)
            for other, has in pairs
        ],
        1,
    )
    saved = band.blocks.jackknife(lambda lagged, own: ratio(own - lagged, own + lagged), errors)
    severity, best = band.judge(saved, thresholds.step_improvement, two_sided=False)
    if severity != "fault":
        return None
    lag, remaining = lags[best], ratio(1 - saved.value, 1 + saved.value)
    low, high = saved.interval(thresholds.interval)
    as_good = [abs(each) for each, reached in zip(lags, high >= low[best], strict=True) if reached]
    return Finding(
        kind="shifted",
        severity="fault",
        summary=f"The output comes {abs(lag)} scene(s) too {'late' if lag > 0 else 'early'}: it matches the data of "
        f"{abs(lag)} scene(s) {'before' if lag > 0 else 'after'}, with {remaining[best]:.0%} of the squared error.",
        size=Size(value=abs(lag), low=min(as_good), high=max(as_good), unit="scenes"),
        picture=Chart(
            x_title="scenes by which the output is late",
            y_title="squared error, relative to no shift",
            labels=tuple(map(str, sorted([*lags, 0]))),
            generated=Series(name="generated", values=tuple(np.insert(remaining, thresholds.shift_steps, 1))),
        ),
        cause="Likely the condition and the target were paired one off, or their times mean different ends of a step.",
        remedy="Pair scenes by their time stamps, not by position, and check time zones and accumulation periods.",
        repair=band.saved(band.residual, np.where(known[best], others[best] - band.mean, band.residual)),
    )


def find_shift(band: Band) -> Finding:
    late = _in_time(band) if len(band.ensemble.dataset.scenes) > 2 else None
    return worst_of([_in_space(band), *([late] if late else [])])


SHIFTED = Diagnostic(
    "shifted",
    "Does the response fall in the right place?",
    find_shift,
    cause="Likely the covariates and the target were off by whole cells in training, or the output is cropped or "
    "padded on one side.",
    remedy="Compare the transforms of the training rasters (cell corner against cell centre), and look for a crop, "
    "an even kernel or a padding that is not symmetric.",
    explains=EVERYTHING,
)
