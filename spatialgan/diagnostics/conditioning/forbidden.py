"""Nothing may be generated on forbidden cells."""

from typing import Any

import numpy as np

from spatialgan.diagnostics.ensemble import Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Finding, Image, Severity, Size, skipped
from spatialgan.stats.arithmetic import figures, ratio
from spatialgan.stats.resampling import Blocks


def _limit(ensemble: Ensemble, usual: float) -> float:
    """Whole counts have a natural unit, and for a very sparse target a limit in it would let a flat model through."""
    thresholds, fits = ensemble.thresholds, ensemble.evaluation.baseline.fits
    if not fits:
        return thresholds.forbidden_mean
    if not fits[0].target.adds_up:
        return thresholds.forbidden_share * usual
    return min(thresholds.forbidden_mean * (fits[0].step or usual), thresholds.forbidden_share * usual)


def find_forbidden(ensemble: Ensemble) -> Finding:
    evaluation, thresholds, target = ensemble.evaluation, ensemble.thresholds, ensemble.dataset.target
    tiles = evaluation.tiles
    cells = tiles.forbidden & tiles.inside & evaluation.owned
    if not cells.any():
        return skipped("forbidden", "The data set has no forbidden cells.")
    if target and not target.ordered:
        return skipped("forbidden", "A class is not an amount, so forbidden cells are only left out.")
    output, observed = np.abs(ensemble.rates).mean(0).sum(1), np.abs(np.nan_to_num(tiles.target)).sum(1)
    usual = float(evaluation.blocks.mean(evaluation.flat(observed if target else output)))
    tile, row, column = np.nonzero(cells)
    keys = evaluation.baseline.block_size.keys(np.stack([tile, row, column]))
    blocks = Blocks.of(keys, evaluation.tile_weights[tile])
    mean, limit = blocks.jackknife(ratio, blocks.sums(output[cells], 1.0)), _limit(ensemble, usual)
    in_data = float(blocks.mean(observed[cells]))
    size = Size.of(
        mean,
        f"{target.units if target and target.units else ''} per forbidden cell".strip(),
        thresholds,
        lambda value: np.maximum(value, 0),
    )

    masks = bool(ensemble.sampler and ensemble.sampler.masks)
    severity: Severity = "fault" if size.value >= limit else "sound"
    gets = f"{figures(size.value)} in each, where an allowed cell has {figures(usual)}"
    summary = (
        f"The model puts output on forbidden cells: {gets}." if severity == "fault" else "Forbidden cells stay empty."
    )
    words: dict[str, Any] = {}
    if masks:
        severity = "note" if size.value >= max(limit, thresholds.hidden_share * usual) else "sound"
        summary = (
            f"Only the mask keeps forbidden cells empty. Without it the model would put {gets}."
            if severity == "note"
            else "Forbidden cells stay empty."
        )
        words = {
            "cause": "Its samples are masked, so training never had to keep it off these cells.",
            "remedy": "Generated files are masked too. If the response is also weak or flat, mend that first.",
        }
    elif target and not target.adds_up and in_data > usual / 2:
        return skipped("forbidden", "The data has ordinary values on forbidden cells, so they are only left out.")
    if in_data > limit:
        summary += f" The data itself breaks the rule, with {figures(in_data)} per forbidden cell."
    worst = int((output * cells).sum((1, 2)).argmax())
    picture = Image.of_tile(
        "What the mask removes" if masks else "The output on forbidden cells",
        "mean per cell",
        np.where(cells[worst], output[worst], np.nan),
        evaluation.places[worst].tile.window,
    )
    return Finding(
        kind="forbidden",
        severity=severity,
        summary=summary,
        size=size,
        picture=None if severity == "sound" else picture,
        **words,
    )


FORBIDDEN = Diagnostic(
    "forbidden",
    "Do forbidden cells stay empty?",
    find_forbidden,
    cause="Likely nothing in training made output on these cells impossible, and a little of it cost too little loss.",
    remedy="Multiply the generator's output by the mask of allowed cells, in training and afterwards.",
    needs=(),
    view=None,
)
