"""Whether there is any output, and whether its overall level is right."""

from typing import Any

import numpy as np

from spatialgan.diagnostics.ensemble import EVERYTHING, TEXTURE, Band, Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, against, percent, severity_of
from spatialgan.stats.arithmetic import figures, ratio
from spatialgan.stats.resampling import Estimate

COMPARED_CELLS = 50_000


def _varying_share(values: np.ndarray) -> float:
    """The share of cells that do not hold the commonest value."""
    values = values.ravel()[:: values.size // COMPARED_CELLS + 1]
    middle = np.median(values)
    return float(np.mean(np.abs(values - middle) > 1e-5 * abs(middle)))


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


def bias_of(band: Band) -> tuple[Estimate, np.ndarray]:
    sums = band.blocks.sums(band.evaluation.flat(band.own_mean_map), band.data.observed, 1.0)
    unit = band.data.typical
    return band.blocks.jackknife(
        lambda made, seen, cells: band.target.bias(made / cells, seen / cells, unit), sums
    ), sums


def find_wrong_total(band: Band) -> Finding:
    thresholds, target, data = band.thresholds, band.target, band.data
    (bias, sums), tolerance = bias_of(band), np.log1p(thresholds.total_tolerance)
    # Where the model is far off in a few blocks, those blocks also swamp its interval. So the difference is set
    # against chance alone too: what the baseline leaves of the data, and how much the samples' totals vary.
    chance = band.blocks.jackknife(ratio, band.blocks.sums(data.observed - data.expected, 1.0))
    totals = band.blocks.mean(band.evaluation.flat(band.sample_maps))
    spread = totals.std(ddof=1) if len(totals) > 1 else 0.0
    gap = Estimate(band.own_level - data.mean, np.hypot(chance.error, spread), chance.freedom)
    tested = bias.allowing_for(target.bias(totals, data.mean, data.typical))
    is_clear = any(band.judge(each, 1e-30, 2)[0] == "fault" for each in (tested, gap))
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
