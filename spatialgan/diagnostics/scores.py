"""How good the samples are as forecasts. Scores decide no verdict, but they rank models that have the same faults."""

import numpy as np

from spatialgan.diagnostics.ensemble import Band, Ensemble
from spatialgan.diagnostics.findings import Chart, Series
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio
from spatialgan.stats.resampling import Estimate
from spatialgan.stats.scores import crps, ranks, spread_and_error
from spatialgan.stats.spectra import power_spectrum

SIDES = (1, 4, 16)
BASELINE_MEMBERS = 8


class Scores(Result):
    """In the target's units per cell, and averaged over its bands. For classes the CRPS is the Brier score."""

    crps: float = NAN  # the fair CRPS of single cells
    crps_4: float = NAN  # of the means of 4 × 4 squares
    crps_16: float = NAN  # of the means of 16 × 16 squares
    skill: float = NAN  # 1 minus the CRPS over the baseline's
    skill_over_interpolation: float = NAN  # where a covariate is a coarse copy of the target
    spread_skill: float = NAN  # 1 where the samples differ from each other as much as from the data
    held_out: bool = False  # whether they are of cells that training never saw
    rank_histogram: Chart | None = None  # like the spectrum, of the first band
    spectrum: Chart | None = None  # power by wavelength, generated and observed


def _baseline_crps(band: Band, expected: np.ndarray) -> np.ndarray:
    """Of samples in which each cell takes what another cell like it has left unexplained."""
    data, random = band.data, np.random.default_rng(0)
    order, sizes = np.argsort(data.strata, kind="stable"), np.bincount(data.strata)
    starts = (np.cumsum(sizes) - sizes)[data.strata]
    donors = order[starts + (random.random((BASELINE_MEMBERS, len(order))) * sizes[data.strata]).astype(int)]
    return crps(np.stack([band.target.redrawn(data.observed, expected, each) for each in donors]), data.observed)


def skill_over(band: Band, expected: np.ndarray) -> tuple[Estimate, float, float]:
    """The skill over samples made around `expected`, which is the baseline's mean or 0; and both CRPS."""
    theirs = band.evaluation.kept(("crps", band.fit, bool(expected.any())), lambda: _baseline_crps(band, expected))
    sums = band.blocks.sums(crps(band.evaluation.flat(band.sample_maps), band.data.observed), theirs)
    own, other = sums.sum(-1) / band.blocks.weights.sum()
    return band.blocks.jackknife(lambda own, other: 1 - ratio(own, other), sums), own, other


def _square_crps(band: Band, side: int) -> float:
    squares = band.evaluation.squares(side)
    means = squares.sums(band.fields) / squares.filled
    return float(np.average(crps(means[1:], means[0]), weights=squares.filled * squares.blocks.weights))


def _spread_skill(band: Band) -> float:
    spread, error = spread_and_error(band.evaluation.flat(band.sample_maps).astype(float), band.data.observed)
    return float(np.sqrt(ratio(band.blocks.mean(spread), band.blocks.mean(error))))


def _rank_histogram(band: Band) -> Chart:
    cells, count = band.evaluation.flat(band.fields), band.ensemble.members + 1
    shares = np.bincount(ranks(cells[1:], cells[0], np.random.default_rng(0)), band.blocks.weights, count)
    return Chart(
        x_title="samples below the observed value",
        y_title="share of cells",
        labels=tuple(map(str, range(count))),
        generated=Series(name="generated", values=tuple(shares / shares.sum())),
        reference=Series(name="calibrated", values=(1 / count,) * count),
    )


def spectrum_of(band: Band) -> Chart:
    valid, few = band.evaluation.tiles.valid, band.sample_maps[:2]
    wavelengths, generated = power_spectrum(few, valid)
    observed = band.evaluation.kept(("spectrum", band.fit), lambda: power_spectrum(band.data.observed_map, valid)[1])
    return Chart(
        x_title="wavelength (cells)",
        y_title="power",
        labels=tuple(f"{wavelength:.3g}" for wavelength in wavelengths),
        generated=Series(name="generated", values=tuple(generated)),
        reference=Series(name="observed", values=tuple(observed)),
        logarithmic=True,
    )


def measure_scores(ensemble: Ensemble) -> Scores:
    if not ensemble.bands:
        return Scores()
    bands, several = ensemble.bands_of("detail"), ensemble.members > 1
    skills = [skill_over(band, band.data.expected) for band in bands]
    over_interpolation = [skill_over(band, np.zeros(len(band.mean)))[0].value for band in bands if band.fit.detail_of]
    of_classes = 1 - ratio(*np.sum([skill[1:] for skill in skills], 0))
    first = ensemble.bands_of("whole")[0]
    fine, middle, coarse = (float(np.mean([_square_crps(band, side) for band in bands])) for side in SIDES)
    return Scores(
        crps=fine,
        crps_4=middle,
        crps_16=coarse,
        skill=float(np.mean([skill.value for skill, *_ in skills]) if first.target.ordered else of_classes),
        skill_over_interpolation=float(np.mean(over_interpolation)) if over_interpolation else NAN,
        spread_skill=float(np.mean([_spread_skill(band) for band in bands])) if several else NAN,
        held_out=ensemble.evaluation.held_out,
        rank_histogram=_rank_histogram(first) if several else None,
        spectrum=spectrum_of(first),
    )
