"""The values themselves, wherever they fall: whether there are any, their total and their histogram."""

from typing import Any

import numpy as np
from scipy import special

from spatialgan.diagnostics.ensemble import EVERYTHING, TEXTURE, Band, Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, against, percent, severity_of, skipped
from spatialgan.stats.arithmetic import figures, ratio
from spatialgan.stats.resampling import Estimate

QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995)
FEWEST_CELLS = 20
COMPARED_CELLS = 50_000


def _varying_share(values: np.ndarray) -> float:
    """The share of cells that do not hold the commonest value."""
    values = values.ravel()[:: values.size // COMPARED_CELLS + 1]
    middle = np.median(values)
    return float(np.mean(np.abs(values - middle) > 1e-6 * abs(middle)))


def find_blank(ensemble: Ensemble) -> Finding:
    evaluation, thresholds = ensemble.evaluation, ensemble.thresholds
    made = evaluation.flat(ensemble.samples.swapaxes(1, 2)).swapaxes(0, 1)
    observed = evaluation.flat(evaluation.tiles.target.swapaxes(0, 1))
    usual = (
        list(map(_varying_share, observed)) if len(observed) == len(made) else [float(not len(observed))] * len(made)
    )
    for at, (values, in_data) in enumerate(zip(made, usual, strict=True)):
        share = _varying_share(values)
        if not np.ptp(values) or share < thresholds.blank_share * (in_data if len(observed) else 0):
            if len(observed) == len(made) and not in_data:
                continue
            by_member = np.array(list(map(_varying_share, values)))
            return Finding(
                kind="blank",
                severity="fault",
                summary=f"The output is blank: it is {figures(np.median(values))} in {1 - share:.1%} of cells.",
                band=ensemble.dataset.bands[at] if len(observed) == len(made) > 1 else None,
                size=Size.of_mean(1 - by_member, "% of cells with the same value", thresholds, percent),
                picture=Chart(
                    y_title="% of cells that differ from the usual value",
                    labels=("output",),
                    generated=Series(name="generated", values=(percent(share),)),
                    reference=Series(name="observed", values=(percent(in_data),)) if len(observed) else None,
                ),
            )
    return Finding(kind="blank", severity="sound", summary="The output is not blank.")


def _bias(band: Band) -> tuple[Estimate, np.ndarray]:
    sums = band.blocks.sums(band.evaluation.flat(band.own_mean_map), band.data.observed, 1.0)
    unit = band.data.typical
    return band.blocks.jackknife(
        lambda made, seen, cells: band.target.bias(made / cells, seen / cells, unit), sums
    ), sums


def find_wrong_total(band: Band) -> Finding:
    thresholds, target, data = band.thresholds, band.target, band.data
    (bias, sums), tolerance = _bias(band), np.log1p(thresholds.total_tolerance)
    # A few wild blocks leave a ratio in doubt long after the difference is clear.
    gap = band.blocks.jackknife(lambda made, seen, cells: (made - seen) / cells, sums)
    is_clear = any(band.judge(each, 1e-30, 2)[0] == "fault" for each in (bias, gap))
    severity = severity_of(is_clear, abs(bias.value), tolerance, thresholds)
    words, shown = target.bias_in_units(0.0, data.typical)[1], bias
    if bias.value < 0 and not target.proportional:
        words, shown = words.replace("above", "below"), bias.scaled(-1)
    size = Size.of(shown, words, thresholds, lambda value: target.bias_in_units(value, data.typical)[0])
    summary = f"The output {'adds up to' if target.proportional else 'lies'} {size}."
    summary += " That is estimated from a weighted sample of tiles." * band.evaluation.sampled
    extra: dict[str, Any] = {}
    # An interval too wide to decide is no pass, and one giant cell is the usual reason for it.
    deviations = np.abs(data.observed - np.median(data.observed)) * band.blocks.weights
    giant = int(deviations.argmax())
    if severity != "fault" and deviations[giant] > thresholds.total_tolerance * deviations.sum():
        scene, row, column = band.evaluation.positions[:, giant]
        where = f"row {row}, column {column}" + f" of scene {band.ensemble.dataset.scenes[scene]}" * (
            len(band.ensemble.dataset.scenes) > 1
        )
        summary += (
            f" One observed cell, at {where}, holds {figures(data.observed[giant])}, so the total cannot be judged."
        )
        severity = "note"
        extra = {
            "cause": "That cell may be an error or a code for no data.",
            "remedy": "Check that cell in the target.",
        }
    elif severity == "sound" and bias.reach(thresholds.interval) > 4 * tolerance:
        severity = "undecided"
    means = band.blocks.jackknife(
        lambda made, seen, cells: (np.stack([made, seen, made - seen]) / cells)[:, None], sums
    )
    return Finding(
        kind="total",
        severity=severity,
        summary=summary,
        size=size,
        picture=Chart(
            y_title=target.axis_title,
            labels=(band.fit.name,),
            **against(means[0], means.value[1], means[2], thresholds),
        ),
        open_question=severity != "fault" and bool(abs(bias.value) > 2.5 * tolerance or extra),
        **extra,
    )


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


def _ties(band: Band, samples: np.ndarray) -> np.ndarray:
    """The chance that two cells hold the same value: generated, and observed."""
    return np.array([np.square(_shares(values)).sum() for values in (samples, band.data.observed)])


def _is_heaped(band: Band, samples: np.ndarray, ties: np.ndarray) -> bool:
    """Whether values pile up where the data's do not, or the other way round, which no amount of noise would bring."""
    thresholds, floor = band.thresholds, band.thresholds.histogram_floor
    capped = _shares(samples)[-1] > max(floor / 2, 3 * _shares(band.data.observed)[-1])
    at_level = abs(_bias(band)[0].value) < 3 * thresholds.total_tolerance
    return bool(capped or (at_level and ties.max() + floor > thresholds.heaping_ratio * (ties.min() + floor)))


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
    severity, worst = band.judge(off, thresholds.histogram_tolerance)
    generated, observed = (log_odds(each.sum(-1)) for each in sums)
    ties = _ties(band, samples)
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
        symptom=severity == "fault" and not _is_heaped(band, samples, ties),
    )


BLANK = Diagnostic(
    "blank",
    "Is there any output at all?",
    find_blank,
    cause="Likely training diverged, the last activation is saturated or dead, or a per-sample L1 loss on a sparse "
    "target made 0 the best answer.",
    remedy="Go back to an earlier checkpoint. Lower the learning rate, and replace L1 with the likelihood or the CRPS.",
    needs=(),
    view=None,
    explains=EVERYTHING,
)
TOTAL = Diagnostic(
    "total",
    "Is the overall level right?",
    find_wrong_total,
    cause="Likely the output is scaled back wrongly, a transform is undone on a mean, or training patches were "
    "busier or emptier than the whole.",
    remedy="Check the card's [output] against the training code, and weigh patches by how they were drawn.",
    explains=(*TEXTURE, "coarse-mismatch"),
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
