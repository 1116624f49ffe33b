"""How the values are spread, wherever they fall."""

import numpy as np
from scipy import special

from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, against, percent, skipped
from spatialgan.diagnostics.realism.level import COMPARED_CELLS, bias_of
from spatialgan.stats.arithmetic import figures, ratio

QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995)
FEWEST_CELLS = 20


def on_steps(band: Band, values: np.ndarray) -> np.ndarray:
    """Rounded as the data is, since a user would round them too."""
    return np.rint(values / band.fit.step) * band.fit.step if band.fit.step else values


def _cuts(band: Band) -> np.ndarray:
    """Between the data's values, so that no rounding error can move a cell across one."""
    observed = np.sort(band.data.observed[:: len(band.mean) // COMPARED_CELLS + 1])
    above = observed[observed > observed[0]]
    if not len(above):
        return above
    gap = band.fit.step / 2 or 0.01 * min(np.median(above) - observed[0], band.fit.unit)
    cuts = np.unique([observed[0], *np.quantile(above, QUANTILES, method="lower")]) + gap
    passing = len(observed) - np.searchsorted(observed, cuts)
    cuts = cuts[(passing >= FEWEST_CELLS) & (len(observed) - passing >= FEWEST_CELLS)]
    has_floor = len(observed) - len(above) > QUANTILES[0] * len(observed)
    return np.concatenate([[observed[0] - 10 * gap] * (has_floor and not band.fit.step), cuts])


def _shares(values: np.ndarray) -> np.ndarray:
    """Of each distinct value, from the lowest up."""
    counts = np.unique(values.ravel()[:: values.size // COMPARED_CELLS + 1], return_counts=True)[1]
    return counts / counts.sum()


def _ties(*fields: np.ndarray) -> np.ndarray:
    """The chance that two cells hold the same value, in each field."""
    return np.array([np.square(_shares(values)).sum() for values in fields])


def _is_heaped(band: Band, samples: np.ndarray) -> bool:
    """Whether values pile up where the data's do not, or the other way round, which no amount of noise would bring."""
    thresholds, fields = band.thresholds, (samples, band.data.observed)
    # The lowest value alone can make up most ties.
    ties = np.array([_ties(*fields), _ties(*(each[each > each.min()] for each in fields))]) + thresholds.histogram_floor
    at_level = abs(bias_of(band)[0].value) < 3 * thresholds.total_tolerance
    return bool(at_level and (ties.max(1) > thresholds.heaping_ratio * ties.min(1)).any())


def _capped(band: Band, samples: np.ndarray) -> Finding | None:
    """Values that pile up at a highest one, which the data passes. Few cells reach it, but they are the largest."""
    observed, thresholds, cap = band.data.observed, band.thresholds, float(samples.max())
    margin = 0.002 * (cap - float(samples.min()))
    at_cap, beyond = np.mean(samples >= cap - margin), observed > cap + max(margin, 0.05 * band.fit.unit)
    is_pile = at_cap > max(FEWEST_CELLS / samples.size, beyond.mean() / 2) and at_cap < 0.5
    if not is_pile or beyond.sum() < FEWEST_CELLS or beyond.mean() < thresholds.capped_share:
        return None
    share = band.blocks.jackknife(ratio, band.blocks.sums(beyond * 1.0, 1.0))
    size = Size.of(
        share, "% of the observed cells above the cap", thresholds, lambda value: percent(np.maximum(value, 0))
    )
    levels = np.linspace(np.median(observed), np.quantile(observed[beyond], 0.9), 8)
    return Finding(
        kind="histogram",
        severity="fault",
        summary=f"The output is capped at {figures(cap, 4)}. The data passes that in {size.value:.2g}% of its "
        f"cells, and reaches {figures(observed.max(), 4)}.",
        size=size,
        picture=Chart(
            x_title="value",
            y_title="share of cells above it",
            labels=tuple(figures(level, 4) for level in levels),
            generated=Series(name="generated", values=tuple(np.mean(samples[0] > level) for level in levels)),
            reference=Series(name="observed", values=tuple(np.mean(observed > level) for level in levels)),
        ),
        # With no noise, the highest class's mean only looks like a cap.
        ahead_of=("weak",) * bool(np.ptp(samples, axis=0).mean() > thresholds.faint_noise * band.data.typical),
    )


def _rounded(band: Band, samples: np.ndarray, observed: float) -> Finding:
    size = Size.of_mean(
        np.array([np.square(_shares(each)).sum() for each in samples]),
        "% of pairs of cells with the same value",
        band.thresholds,
        percent,
    )
    return Finding(
        kind="histogram",
        severity="fault",
        summary=f"The output takes only a few distinct values. {size.value:.0f}% of pairs of cells hold the same one, "
        f"against {observed:.1%} in the data.",
        size=size,
        picture=Chart(
            y_title=size.unit,
            labels=(band.fit.name,),
            generated=Series(name="generated", values=(size.value,)),
            reference=Series(name="observed", values=(100 * observed,)),
        ),
    )


def find_wrong_histogram(band: Band) -> Finding | None:
    """The share of cells above each of a few values, compared as odds so that sparse targets and tails count."""
    if not band.target.ordered:  # each class's share is its total
        return None
    evaluation, thresholds, blocks = band.evaluation, band.thresholds, band.blocks
    cuts = evaluation.kept(("cuts", band.fit), lambda: _cuts(band))
    if not len(cuts):
        return skipped("histogram", "Too few cells are occupied to compare their values.")
    samples = on_steps(band, evaluation.flat(band.sample_maps))
    if capped := _capped(band, samples):
        return capped
    counts = [
        blocks.sums_by(np.searchsorted(cuts, row), len(cuts) + 1, 1.0)[0] for row in (band.data.observed, *samples)
    ]
    sums = np.stack([np.mean(counts[1:], 0), counts[0]])[:, ::-1].cumsum(1)[:, ::-1]

    def log_odds(passing: np.ndarray) -> np.ndarray:
        floor = thresholds.histogram_floor
        return special.logit((ratio(passing[1:], passing[0]) + floor) / (1 + 2 * floor))

    def shares(odds: np.ndarray) -> np.ndarray:
        return (special.expit(odds) * (1 + 2 * thresholds.histogram_floor) - thresholds.histogram_floor).clip(0, 1)

    off = blocks.jackknife(lambda made, seen: log_odds(made) - log_odds(seen), sums)
    off = off.allowing_for(log_odds(np.sum(counts[1:], -1).T[::-1].cumsum(0)[::-1]).T)
    severity, worst = band.judge(off, thresholds.histogram_tolerance)
    generated, observed = (log_odds(each.sum(-1)) for each in sums)
    ties = _ties(samples, band.data.observed)
    if severity != "fault" and ties[0] > thresholds.tie_share > 10 * ties[1]:
        return _rounded(band, samples, ties[1])
    labels = tuple(figures(cut - band.fit.step / 2, 4) for cut in cuts)
    return Finding(
        kind="histogram",
        severity=severity,
        summary="The values are spread differently. "
        * (severity in ("fault", "note"))
        + f"Where they differ most, {shares(generated)[worst]:.1%} of cells are above {labels[worst]}, against "
        f"{shares(observed)[worst]:.1%} in the data.",
        size=Size.of(off[worst], f"times the odds of a cell above {labels[worst]}", thresholds, np.exp),
        picture=Chart(
            x_title="value",
            y_title="share of cells above it",
            labels=labels,
            **against(generated, observed, off, thresholds, shares),
        ),
        symptom=severity == "fault" and not _is_heaped(band, samples),
    )


HISTOGRAM = Diagnostic(
    "histogram",
    "Are the values spread as the data's are?",
    find_wrong_histogram,
    cause="Likely the last layer cannot make the data's values: it caps or rounds them, or never gives an exact 0.",
    remedy="Use an output with the data's range, such as a rate with Poisson draws for counts or a gate for zeros, and "
    "do not clip the target in training.",
    explains=(*TEXTURE, "total", "weak", "missed-effect"),
)
