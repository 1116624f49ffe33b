"""Something that the covariates explain and the model leaves out: an interaction, a neighbourhood, a subgroup."""

from dataclasses import replace

import numpy as np

from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Image, Size, against, is_in_doubt, percent, worst_of
from spatialgan.diagnostics.trees import FEWEST_SCENES, features_of, folds_of, learned_error
from spatialgan.stats.arithmetic import ratio, sums_by

GROUPS = 4  # of each feature, in the search for words
MOST_FEATURES = 6
NEARBY = "in the surroundings"
UNIT = "% of the local mean or spread"


def _where(band: Band, error: np.ndarray) -> tuple[str, str | None]:
    """The feature or pair of them that best accounts for a foretold error, in words; and its covariate."""
    features, names = features_of(band.data), band.ensemble.dataset.names
    stride = len(error) // 20_000 + 1
    values, relative = features.values[::stride], (error / band.data.yardstick)[::stride]
    weights = band.data.yardstick[::stride]
    named = [
        at for at, covariate in enumerate(features.covariates) if covariate is not None or features.surroundings[at]
    ]
    groups = {at: (values[:, at] * 2 * GROUPS / (values[:, at].max() + 1)).astype(int) for at in named}

    def explained(numbers: np.ndarray) -> float:
        return float(ratio(np.square(np.bincount(numbers, relative * weights)), np.bincount(numbers, weights)).sum())

    def words(at: int) -> str:
        covariate = features.covariates[at]
        name = "the covariates" if covariate is None else names[covariate]
        return f"{name} {NEARBY}" if features.surroundings[at] else name

    singles = sorted(named, key=lambda at: -explained(groups[at]))
    own = [at for at in singles if not features.surroundings[at]][:MOST_FEATURES]
    pairs = [(one, other) for one in own for other in {*singles[:MOST_FEATURES], *own} if words(one) != words(other)]
    scores = {pair: explained(groups[pair[0]] * 2 * GROUPS + groups[pair[1]]) for pair in sorted(pairs)}
    best: tuple[int, ...] = (singles[0],)
    if scores and max(scores.values()) > 2 * explained(groups[singles[0]]):
        best = max(scores, key=scores.__getitem__)
    covariate = features.covariates[best[0]]
    return " together with ".join(map(words, best)), None if covariate is None else names[covariate]


def _foretold(band: Band, learned: np.ndarray, what: str | None = None) -> Finding:
    data, thresholds = band.data, band.thresholds
    # A gain that is a little off is the shape's business, so only what goes beyond its tolerance counts here.
    gains = band.coefficients(band.residual, data.gains)
    slack = 1 - thresholds.main_gain[0]
    tolerated = np.concatenate([gains[:1], gains[1:] * min(1, float(ratio(slack, _worst_gain(band, gains))))])
    residual = band.residual - tolerated @ data.gains
    slope = float(np.clip(band.coefficients(residual, learned[None])[0], 0, 2))
    error = slope * learned + (gains - tolerated) @ data.gains
    size = float(np.sqrt(band.blocks.mean(np.square(error) / data.yardstick) / data.typical))
    test = band.slopes(residual, error[None], data.level[None]).scaled(size)
    # Each half was fitted on the other, so their errors go together.
    test = replace(test, error=test.error * np.sqrt(2))
    severity, _ = band.judge(test, thresholds.missed_tolerance, two_sided=False)
    # The learners catch only part of an effect, so one that is surely near the tolerance is likely past it.
    if severity == "note" and test[0].interval(thresholds.interval)[0] > thresholds.missed_floor:
        severity = "fault"
    in_doubt = is_in_doubt(severity, test[0], thresholds)
    measured, covariate = Size.of(test[0], UNIT, thresholds, lambda share: percent(share).clip(0)), None
    summary = "The covariates foretell nothing of the model's errors that matters."
    if severity in ("fault", "note") or in_doubt:
        what, covariate = (what, None) if what else _where(band, error)
        summary = f"The model leaves out an effect of {what}, which puts its mean off by {measured.value:.0f}%."
    maps = band.evaluation.as_map(-error)
    worst = int(np.square(band.evaluation.as_map(error / np.sqrt(data.yardstick))).sum((1, 2)).argmax())
    return Finding(
        kind="missed-effect",
        severity=severity,
        summary=summary,
        covariate=covariate,
        size=measured,
        picture=Image.of_tile(
            "Where the covariates foretell that the model gives too much or too little",
            f"{band.target.axis_title}, generated less observed",
            np.where(band.evaluation.scored[worst], maps[worst], np.nan),
            band.evaluation.places[worst].tile.window,
        )
        if severity != "sound"
        else None,
        open_question=in_doubt,
        of_surroundings=NEARBY in (what or ""),
        repair=band.repair(learned, *data.gains[1:]),
    )


def _worst_gain(band: Band, gains: np.ndarray) -> float:
    """The size of a change of gains, as a share of the baseline's whole response."""
    response = band.beyond(band.data.gains[1], band.data.level[None])
    change = band.beyond(gains[1:] @ band.data.gains[1:], band.data.level[None])
    return float(np.sqrt(ratio(band.weights @ np.square(change), band.weights @ np.square(response))))


def _by_class(band: Band, covariate: int) -> Finding:
    """One class can be far off, and yet be too small to move any mean."""
    levels, thresholds, data = band.fit.levels[covariate], band.thresholds, band.data
    groups = band.evaluation.levels[covariate]
    sums = band.blocks.sums_by(groups, len(levels), band.mean, data.observed, 1.0)
    # A class in just a few blocks may differ by chance, and by more than its blocks can show.
    judged = (np.bincount(groups, minlength=len(levels)) >= thresholds.rare_cells) & (
        (sums[2] > 0).sum(-1) >= thresholds.held_out_blocks
    )
    if not judged.any():
        return Finding(kind="missed-effect", severity="sound", summary="No class is common enough to judge.")
    sums, labels = sums[:, judged], np.array(levels.labels)[judged]
    floor = thresholds.mean_floor * band.fit.unit

    def bias(made: np.ndarray, seen: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return band.target.bias(ratio(made, cells) + floor, ratio(seen, cells) + floor, data.typical)

    off = band.blocks.jackknife(bias, sums)
    difference = band.blocks.jackknife(lambda made, seen, cells: ratio(made - seen, cells), sums)
    severity, worst = band.judge(off, thresholds.subgroup_tolerance, len(band.fit.levels))
    generated, observed = ratio(sums[:2].sum(-1), sums[2].sum(-1))
    misplaced = abs(generated[worst] - observed[worst]) * sums[2, worst].sum() / band.blocks.weights.sum()
    severity = "note" if severity == "fault" and misplaced < thresholds.subgroup_share * data.typical else severity
    return Finding(
        kind="missed-effect",
        severity=severity if severity in ("fault", "note") else "sound",
        summary=f"Where {levels.covariate.name} is {labels[worst]}, the model gives "
        f"{band.target.amount(generated[worst])}, "
        f"and the data has {band.target.amount(observed[worst])}.",
        covariate=levels.covariate.name,
        size=Size.of(difference[worst], f"{band.target.axis_title}, generated less observed", thresholds),
        picture=Chart(
            y_title=band.target.axis_title, labels=tuple(labels), **against(generated, observed, difference, thresholds)
        ),
        repair=band.repair((groups == np.flatnonzero(judged)[worst]) * 1.0),
    )


def _by_place(band: Band) -> np.ndarray:
    """The mean error at each cell of the grid, in the other half of the scenes."""
    _, rows, columns = band.evaluation.positions
    places, folds = np.unique(rows * (columns.max() + 1) + columns, return_inverse=True)[1], folds_of(band.evaluation)
    sums, cells = sums_by(2 * places + folds, 2 * places.max() + 2, np.stack([band.residual, np.ones(len(places))]))
    return ratio(sums, cells)[2 * places + ~folds]


def find_missed_effect(band: Band) -> Finding:
    findings = [_foretold(band, learned_error(band))]
    if band.fit.detail_of and len(np.unique(band.evaluation.positions[0])) >= FEWEST_SCENES:
        place = _foretold(band, band.beyond(_by_place(band), band.data.gains), "place that is the same in every scene")
        remedy = "Give the model what sets places apart: fine static covariates such as elevation, or a learned map."
        # A mean by place soaks up whatever is fixed to the tiles, so it must not compete for the root cause.
        findings.append(
            place.model_copy(update={"cause": "Likely nothing tells it where it is.", "remedy": remedy, "repair": None})
        )
    findings += [_by_class(band, at) for at, levels in enumerate(band.fit.levels) if levels.covariate.categorical]
    return worst_of(findings)


MISSED_EFFECT = Diagnostic(
    "missed-effect",
    "Does it use all that the covariates explain?",
    find_missed_effect,
    cause="Likely the network is too small or sees too little of its surroundings for this effect, was not fed the "
    "covariate, or seldom met such cells in training.",
    remedy="Feed it that covariate, widen its receptive field, and draw training patches so that every class turns up.",
    view="detail",
    explains=("weak", "exaggerated", "coarse-mismatch", *TEXTURE),
)
