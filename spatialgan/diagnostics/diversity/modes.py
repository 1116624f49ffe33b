"""Noise that only picks among a few patterns."""

import numpy as np

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.conditioning.sweep import judged_output
from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic, Ensemble, run_over
from spatialgan.diagnostics.findings import Finding, Image, Size, percent, severity_of, skipped
from spatialgan.stats.arithmetic import ratio

MEMBERS = 32
SQUARES_ACROSS = 16  # sums over squares leave the pattern, and little of any Poisson draw on top of it
FEWEST_SQUARES = 48
FEWEST_MEMBERS = 4


def _likeness(
    members: np.ndarray, valid: np.ndarray, limits: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray] | None:
    """(members, rows, columns) to the correlations of their patterns, and which pairs share one.

    None if too little of the tile varies.
    """
    sums = block_sum(members * valid, max(1, min(4, min(valid.shape) // SQUARES_ACROSS))).astype(float)
    # Samples that are all but empty are alike by chance.
    if np.median((sums != sums.min((1, 2), keepdims=True)).sum((1, 2))) < FEWEST_SQUARES:
        return None
    sums -= sums.mean(0)
    sums = ratio(sums, sums.std(0) + 0.05 * sums.std())
    # Differences between neighbours keep smooth patterns from matching by chance.
    patterns = np.concatenate([np.diff(sums, axis=axis).reshape(len(sums), -1) for axis in (1, 2)], 1)
    if (patterns.std(0) > 0.5).sum() < 2 * FEWEST_SQUARES:
        return None
    lengths = np.linalg.norm(patterns, axis=1)
    parts = [ratio(part @ part.T, np.outer(lengths, lengths)) for part in np.array_split(patterns, 4, 1)]
    likeness, limit = np.sum(parts, 0), limits[1]
    if not (members % 1).any():  # counts drawn around the same pattern are only partly alike
        chance = np.subtract(parts[0] + parts[2], parts[1] + parts[3])[np.triu_indices(len(members), 1)].std()
        limit = np.clip(5 * chance, *limits)
    return likeness, likeness > limit


def _is_faint(band: Band) -> bool:
    varied, left = (
        band.evaluation.flat(band.rate_maps).var(0).mean(),
        np.square(band.data.observed - band.data.expected).mean(),
    )
    return bool(varied < band.thresholds.faint_noise**2 * left)


def find_few_modes(ensemble: Ensemble) -> Finding:
    evaluation, thresholds, sampler = ensemble.evaluation, ensemble.thresholds, ensemble.sampler
    if ensemble.members < FEWEST_MEMBERS:
        return skipped("few-modes", f"It takes at least {FEWEST_MEMBERS} members to tell.")
    if ensemble.bands and all(map(_is_faint, ensemble.bands)):
        return skipped("few-modes", "The noise changes too little of the output to have a pattern.")
    tiles = [(ensemble.rates[:, at], at) for at in evaluation.typical_tiles(16 * evaluation.scored[0].size)]
    if sampler and ensemble.budget.affords(MEMBERS):  # a pattern may be picked once for a whole batch
        busiest = tiles[-1][1]
        tiles.append((run_over(sampler, evaluation.part([busiest]), ensemble.seed + 1, MEMBERS)[:, 0], busiest))
    measured = (
        _likeness(judged_output(evaluation, rates)[:, 0], evaluation.tiles.allowed[at], thresholds.mode_correlation)
        for rates, at in tiles
    )
    likenesses = [each for each in measured if each is not None]
    if not likenesses:
        return skipped("few-modes", "The noise changes too little of the output to have a pattern.")
    same = [each[np.triu_indices(len(each), 1)] for _, each in likenesses]
    pairs = np.array([len(each) for each in same])
    shares = np.array([each.sum() for each in same]) / pairs.mean()
    size = Size.of_mean(shares, "% of pairs of samples with the same pattern", thresholds, percent)
    severity = severity_of(sum(map(sum, same)) >= FEWEST_MEMBERS, shares.mean(), thresholds.mode_share, thresholds)
    shown, shared = max(likenesses, key=lambda each: each[1].sum() - len(each[1]))
    order = np.argsort(shared.argmax(1), kind="stable")
    repeats = (
        f"The noise picks among about {ratio(1, shares.mean()):.0f} patterns: {size.value:.0f}% of "
        "pairs of samples share one."
    )
    return Finding(
        kind="few-modes",
        severity=severity,
        summary="Each draw has a pattern of its own." if severity == "sound" else repeats,
        size=size,
        picture=Image(
            title="How alike the samples of one tile are",
            unit="correlation of their patterns",
            cells=Image.rounded(shown[np.ix_(order, order)]),
            x_title="sample",
            y_title="sample",
        ),
    )


FEW_MODES = Diagnostic(
    "few-modes",
    "Does each draw have a pattern of its own?",
    find_few_modes,
    cause="Likely mode collapse: a few patterns were enough to fool the discriminator, or the noise has few dimensions "
    "or is drawn from a few seeds.",
    remedy="Feed noise fields at several scales, draw them afresh for each sample, and add a CRPS loss over several "
    "samples for each condition.",
    needs=("members",),
    view=None,
    explains=(*TEXTURE, "missed-effect", "checkerboard", "tile-edges"),
)
