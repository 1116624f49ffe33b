"""The inhomogeneous pair correlation: clumping beyond what the covariates explain."""

import numpy as np

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.stats.arithmetic import ratio, sums_by

LAGS = (1, 2, 4, 8)
STRATA = 24
FEWEST_PAIRS = 0.25  # per scored cell
SQUARE = 8  # products are summed in squares first, which is quicker than by block


def check_clustering(evidence: Evidence) -> Check:
    ground, fields = evidence.ground, evidence.fields
    # Each field is set against its own mean at each level of the baseline, so a wrong response is not clumping.
    edges = np.unique(np.concatenate([
        np.quantile(ground.expected, np.arange(1, STRATA // 2) / (STRATA // 2), method="inverted_cdf", weights=weights)
        for weights in (None, ground.expected)
    ]))  # fmt: skip
    strata = np.searchsorted(edges, ground.expected_map, "right")
    flat = ground.flat(strata)
    means = ratio(sums_by(flat, len(edges) + 1, evidence.cells), np.bincount(flat, minlength=len(edges) + 1))
    # Dividing by the intensity lets all the ground count, and the floor keeps a lone point in a desert from deciding.
    weights = ratio(1, means + 0.5 * evidence.cells.mean(1, keepdims=True)).astype(np.float32)
    intensities = (means * weights).astype(np.float32)[:, strata] * ground.scored
    fields = fields * weights[:, strata]

    down, across = ground.dataset.grid.spacing
    side = fields.shape[-1]
    # Small held-out squares hold few pairs at the longer distances.
    pairs = {lag: (ground.scored[:, lag:] & ground.scored[:, :-lag]).sum() for lag in LAGS}
    lags = [
        lag
        for lag in LAGS
        if lag * max(1, down / across) < side / 2 and pairs[lag] > FEWEST_PAIRS * ground.scored.sum()
    ]
    if not lags:
        return Check(name="clustering", summary="The ground is too narrow to hold pairs of cells.")
    blocks = ground.blocks_of_squares(SQUARE).ravel()

    def pair_sums(values: np.ndarray, lag: int) -> np.ndarray:
        sideways = max(1, round(lag * down / across))  # the same distance, where cells are not square
        products = np.zeros_like(values)
        np.multiply(values[..., :-lag, :], values[..., lag:, :], out=products[..., :-lag, :])
        products[..., :-sideways] += values[..., :-sideways] * values[..., sideways:]
        return sums_by(blocks, ground.block_count, block_sum(products, SQUARE).reshape(len(values), -1))

    sums = np.stack([pair_sums(values, lag) for values in (fields, intensities) for lag in lags], 1)

    def log_correlation(pairs: np.ndarray) -> np.ndarray:
        return np.log(ratio(pairs[..., : len(lags)], pairs[..., len(lags) :]).clip(0.01))

    envelope = evidence.envelope(sums, log_correlation, np.log1p(evidence.thresholds.clustering_tolerance))
    grid = ground.dataset.grid
    labels = tuple(grid.length(lag * down / grid.cell_size) for lag in lags)
    made, seen = np.exp([envelope.generated[envelope.worst], envelope.observed[envelope.worst]])
    summary = (
        f"At {labels[envelope.worst]}, pairs are {made:.2f} times as "
        f"common as by chance, against {seen:.2f} in the data."
    )
    return Check(
        name="clustering",
        summary=summary,
        x_title="distance",
        y_title="pair correlation",
        labels=labels,
        **envelope.shown(np.exp),
    )
