"""Output that knows the data's chance detail in place: whole, in part, or just its rare large cells.

Skill also brings the output close to the data, so each test asks for something that the covariates cannot give.
"""

import numpy as np
from scipy import ndimage

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.diversity.matching import find_moved_copies
from spatialgan.diagnostics.ensemble import EVERYTHING, Band, Diagnostic
from spatialgan.diagnostics.evaluation import Evaluation
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, percent
from spatialgan.diagnostics.trees import foretold
from spatialgan.stats.arithmetic import ratio, sums_by
from spatialgan.stats.resampling import Estimate
from spatialgan.stats.spectra import detail

PATCH = 16
SPIKES, FEWEST_SPIKES = 40, 5
FEWEST_SCENES, FEWEST_CALM = 4, 1000


def _beyond_place(evaluation: Evaluation, values: np.ndarray) -> np.ndarray:
    """What is the same in every scene can be learned honestly."""
    scenes, rows, columns = evaluation.positions
    if len(np.unique(scenes)) < FEWEST_SCENES:
        return values
    places = np.unique(rows * (columns.max() + 1) + columns, return_inverse=True)[1]
    visits = np.bincount(places)
    return values - (sums_by(places, len(visits), values) / visits * (visits >= FEWEST_SCENES))[..., places]


def _fine(band: Band, values: np.ndarray) -> np.ndarray:
    """The finest detail of what the baseline does not explain, from and to (..., scored cells)."""
    evaluation, base = band.evaluation, band.target.stabilised(band.data.expected)
    anomalies = _beyond_place(evaluation, band.target.stabilised(values) - base)
    return evaluation.flat(detail(evaluation.as_map(anomalies.astype(np.float32)), evaluation.scored, 0.8))


def _calm(evaluation: Evaluation) -> np.ndarray:
    """The scored cells around which no covariate has fine detail."""
    tiles, calm = evaluation.tiles, evaluation.tiles.inside.copy()
    for at, levels in enumerate(evaluation.baseline.levels):
        cells = np.where(tiles.inside, tiles.covariates[:, at], levels.values[0])
        if levels.covariate.categorical:
            calm &= ndimage.maximum_filter(cells, (1, 5, 5)) == ndimage.minimum_filter(cells, (1, 5, 5))
        else:
            limit = evaluation.thresholds.calm_detail * evaluation.flat(cells).std()
            calm &= np.abs(detail(cells - levels.values[0], tiles.inside, 1.0)) <= limit
    return evaluation.flat(calm)


def _correlation(band: Band, observed: np.ndarray, halves: np.ndarray, cells: np.ndarray) -> Estimate:
    """Of the data with the output's mean, the members' own noise being left out."""
    sums = band.blocks[cells].sums(
        *(term[cells] for term in (observed * halves.mean(0), observed**2, halves[0] * halves[1], halves.mean(0) ** 2))
    )

    def correlation(shared: np.ndarray, seen: np.ndarray, steady: np.ndarray, made: np.ndarray) -> np.ndarray:
        return ratio(shared, np.sqrt(seen * np.maximum(steady, made / band.ensemble.members)))

    return band.blocks.jackknife(correlation, sums)


def _is_foreseeable(band: Band, observed: np.ndarray) -> bool:
    """Whether the covariates go far to explain the data's fine detail, so that a close match may be skill."""

    def measured() -> bool:
        values, is_downscaled = band.data.observed - band.data.expected, band.data.interpolation is not None
        if values.var() < (1 - band.thresholds.determined_share) * band.data.observed.var() and not is_downscaled:
            return True
        left = _fine(band, band.data.observed - foretold(band.data))
        return bool(left @ left < (1 - band.thresholds.foreseeable_share) * (observed @ observed))

    return bool(band.evaluation.kept(("foreseeable", band.fit), measured))


def _copy(summary: str, size: Size, labels: tuple[str, ...], values: tuple[float, ...], y_title: str) -> Finding:
    picture = Chart(y_title=y_title, labels=labels, generated=Series(name="generated", values=values))
    return Finding(kind="copying", severity="fault", summary=summary, size=size, picture=picture)


def _exact_patches(band: Band, observed: np.ndarray, members: np.ndarray) -> Finding | None:
    evaluation, thresholds = band.evaluation, band.thresholds
    shared, made, seen = (
        block_sum(evaluation.as_map(term), PATCH) for term in (members * observed, members**2, observed**2)
    )
    # One large cell would carry a patch alone, and an empty patch matches any other.
    values = band.target.stabilised(band.data.observed_map)
    differs = block_sum((np.diff(values, prepend=values[..., :1]) != 0) * 1.0 * evaluation.scored, PATCH)
    telling = (seen**2 > PATCH * block_sum(evaluation.as_map(observed**4), PATCH)) & (differs > PATCH**2 / 5)
    if not telling.any():
        return None
    exact = (ratio(shared, np.sqrt(made * seen))[:, telling] > 1 - thresholds.copy_distance**2 / 2).mean(0)
    if exact.mean() < thresholds.copy_share / 3 or _is_foreseeable(band, observed):
        return None
    size = Size.of_mean(exact, "% of patches copied", thresholds, percent)
    summary = f"{size.value:.0f}% of the generated {PATCH} × {PATCH} patches are the observed ones."
    return _copy(summary, size, ("copied", "new"), (size.value, 100 - size.value), "% of patches")


def _in_part(band: Band, observed: np.ndarray) -> Finding | None:
    evaluation, thresholds = band.evaluation, band.thresholds
    halves, everywhere = _fine(band, band.levelled(band.halves)), np.ones(len(observed), bool)
    overall = _correlation(band, observed, halves, everywhere)

    def is_clear(estimate: Estimate, limit: float) -> bool:
        return band.judge(estimate, limit, two_sided=False)[0] == "fault"

    def finding(estimate: Estimate, reason: str, honest: float) -> Finding:
        size = Size.of(
            estimate, "correlation with the data's fine detail", thresholds, lambda value: np.clip(value, -1, 1)
        )
        summary = (
            f"The output is partly copied. Its fine detail correlates with the data's at {size.value:.2f}, {reason}."
        )
        return _copy(summary, size, ("this model", "without copying"), (size.value, honest), size.unit)

    if not is_clear(overall, thresholds.copy_correlation / 2):
        return None
    members = _fine(band, band.levelled(evaluation.flat(band.rate_maps[:4])))
    if exact := _exact_patches(band, observed, members):
        return exact
    if evaluation.unseen and (unseen := evaluation.flat(evaluation.unseen.scored)).mean() < 1:
        seen, held_out = (_correlation(band, observed, halves, cells) for cells in (~unseen, unseen))
        gap = Estimate(seen.value - held_out.value, np.hypot(seen.error, held_out.error), held_out.freedom)
        if is_clear(gap, thresholds.copy_correlation):
            reason = f"but only at {held_out.value:z.2f} on cells that it was not trained on"
            return finding(seen, reason, float(held_out.value))

    # Where the covariates have no fine detail, an honest mean has none either.
    calm = evaluation.kept("calm", lambda: _calm(evaluation))
    has_calm = calm.sum() >= FEWEST_CALM and band.data.interpolation is None
    cells = calm if has_calm else everywhere
    closeness = _correlation(band, observed, halves, cells)
    if not is_clear(closeness, 2 * thresholds.copy_correlation):
        return None
    # An honest mean leaves the data as far from it as the samples are.
    samples = _fine(band, band.levelled(evaluation.flat(band.sample_maps[:4])))[:, cells]
    spread = samples.var(0, ddof=1).mean() if len(samples) > 1 else 0.0
    left = (1 - closeness.value**2) * np.square(observed[cells]).mean()
    # A blend holds the data at part of its strength; an honest mean with too much noise around it has it in full.
    strength = ratio(halves[0, cells] @ halves[1, cells], observed[cells] @ halves.mean(0)[cells])
    is_blend = left < thresholds.foreseeable_share * spread and strength < thresholds.healthy_core[0]
    if is_blend and (has_calm or not _is_foreseeable(band, observed)):
        earned = float(np.sqrt(max(0, 1 - spread / np.square(samples).mean())))
        return finding(closeness, f"though its own spread allows only {earned:.2f}", earned)
    if has_calm and band.data.is_poisson and not _is_foreseeable(band, observed):
        return finding(closeness, "even where the covariates have no such detail", 0.0)
    return None


def _spikes(band: Band) -> Finding | None:
    evaluation, data, thresholds = band.evaluation, band.data, band.thresholds
    if not band.target.ordered:
        return None

    def chosen() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        excess = _beyond_place(evaluation, data.observed - data.expected)
        standard, calm = excess * np.sqrt(data.precision), evaluation.kept("calm", lambda: _calm(evaluation))
        standard /= standard.std() or 1
        largest = np.argsort(-np.where(standard > thresholds.spike_size, excess, 0))[:SPIKES]
        largest = largest[standard[largest] > thresholds.spike_size]
        return excess, largest, np.flatnonzero((standard > 1) & (standard < 2) & (calm | ~calm.any()))[::7]

    excess, spikes, ordinary = evaluation.kept(("spikes", band.fit), chosen)
    if len(spikes) < FEWEST_SPIKES or not len(ordinary):
        return None
    rates = evaluation.flat(band.rate_maps)
    hit, usually = (
        (np.abs(rates[:, cells] - data.observed[cells]) < thresholds.spike_closeness * excess[cells]).mean(0)
        for cells in (spikes, ordinary)
    )
    # A model that knows why a cell is large comes close to it, but not to within a hundredth.
    exact = (np.abs(rates[:, spikes] - data.observed[spikes]) < 0.01 * excess[spikes]).mean(0) >= 0.5
    unexplained = (
        evaluation.kept("calm", lambda: _calm(evaluation))[spikes]
        & (hit > 0.6)
        & (usually.mean() < thresholds.copy_share)
    )
    mean = band.own_mean_map.astype(np.float32)
    stands_out = evaluation.flat(detail(mean, evaluation.tiles.valid, 1.5))[spikes] > excess[spikes] / 3
    back = exact | (unexplained & stands_out)
    if back.sum() < FEWEST_SPIKES or (exact.sum() < FEWEST_SPIKES and back.mean() < 2 * thresholds.copy_share):
        return None
    if _is_foreseeable(band, _fine(band, data.observed)):
        return None
    size = Size.of_mean(back * 1.0, "% of the largest unexplained cells copied", thresholds, percent)
    summary = f"{back.sum()} of the data's {len(spikes)} largest unexplained cells come back in the samples, in place."
    shares = tuple(percent([hit.mean(), usually.mean()]))
    return _copy(
        summary, size, ("the largest cells", "ordinary cells"), shares, "% of samples close to the observed value"
    )


def find_copying(band: Band) -> Finding:
    observed = band.evaluation.kept(("fine", band.fit), lambda: _fine(band, band.data.observed))
    in_place = _in_part(band, observed) or _spikes(band)
    return in_place or find_moved_copies(band)


COPYING = Diagnostic(
    "copying",
    "Are the samples new, and not the data itself?",
    find_copying,
    cause="Likely the network memorised too little data over too many steps, or the target leaks into its input.",
    remedy="Do not publish these samples. Stop training by a held-out score, add flips and turns, and check that no "
    "covariate was made from the target.",
    explains=EVERYTHING,
)
