"""Covariates that hold classes or values which the model was not trained on."""

from collections import Counter

import numpy as np

from spatialgan.diagnostics.ensemble import EVERYTHING, Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, percent, severity_of, skipped, worst_of
from spatialgan.diagnostics.novelty import describe_novelty, unseen_cells
from spatialgan.models.card import Card
from spatialgan.models.encoding import covariate_index
from spatialgan.stats.arithmetic import ratio, sums_by


def _is_left_out_on_purpose(ensemble: Ensemble, unseen: np.ndarray) -> bool:
    """A class with no channel of its own is a usual coding, and then the model serves it as well as the others."""
    evaluation, thresholds = ensemble.evaluation, ensemble.thresholds
    cells = evaluation.flat(unseen)
    if not cells.any():  # all of it is forbidden
        return True
    return bool(ensemble.bands) and all(
        abs(band.residual[cells].sum()) < thresholds.total_tolerance * band.data.yardstick[cells].sum()
        for band in ensemble.bands
    )


def _of_input(ensemble: Ensemble, card: Card, index: int) -> Finding:
    evaluation, dataset, thresholds, spec = (
        ensemble.evaluation,
        ensemble.dataset,
        ensemble.thresholds,
        card.inputs[index],
    )
    at = covariate_index(spec.covariate, dataset.names)
    cells, counted = evaluation.tiles.covariates[:, at], evaluation.tiles.inside & evaluation.owned
    unseen = unseen_cells(spec, cells) & counted
    by_tile = np.stack([unseen.sum((1, 2)), counted.sum((1, 2))]) * evaluation.tile_weights
    share = float(ratio(*by_tile.sum(1)))
    if not share:
        return Finding(kind="out-of-range", severity="sound", summary="The covariates hold nothing new to the model.")
    codes, which = (
        np.unique(cells[unseen], return_inverse=True) if spec.classes else ([None], np.zeros(unseen.sum(), int))
    )
    areas = sums_by(which, len(codes), evaluation.tile_weights[np.nonzero(unseen)[0]]) / by_tile[1].sum()
    severity = severity_of(
        True, share, thresholds.unseen_class_share if spec.classes else thresholds.unseen_value_share, thresholds
    )
    is_native = bool(ensemble.sampler and ensemble.sampler.native)
    if spec.classes and (
        severity == "sound" or (len(codes) == 1 and not is_native and _is_left_out_on_purpose(ensemble, unseen))
    ):
        severity = "note"
    novel = Counter({(index, code and float(code)): area for code, area in zip(codes, areas, strict=True)})
    # With every tile counted the share is exact.
    tiles = by_tile[0] / by_tile[1].mean() if evaluation.sampled else np.array([share])
    label = dataset.covariates[at].label
    return Finding(
        kind="out-of-range",
        severity=severity,
        summary=describe_novelty(card.model_copy(update={"cell_size": None}), dataset, novel, 1.0, exact=False)[0],
        covariate=spec.covariate,
        size=Size.of_mean(tiles, "% of the area", thresholds, percent),
        picture=Chart(
            y_title="% of the area",
            labels=tuple("outside the training range" if code is None else label(code) for code in codes),
            generated=Series(name="new to the model", values=tuple(percent(areas))),
        ),
    )


def _of_cell_size(ensemble: Ensemble, trained: float) -> Finding:
    grid = ensemble.dataset.grid
    times = grid.cell_size / trained
    return Finding(
        kind="out-of-range",
        severity=severity_of(
            True, abs(np.log(times)), np.log1p(ensemble.thresholds.cell_size_tolerance), ensemble.thresholds
        ),
        summary=f"The model was trained on cells {trained:.4g} wide, and these are {grid.cell_size:.4g} "
        f"{grid.unit} wide.",
        size=Size(value=times, low=times, high=times, unit="times the cell size of training"),
        picture=Chart(
            y_title=grid.unit,
            labels=("cell size",),
            generated=Series(name="here", values=(grid.cell_size,)),
            reference=Series(name="in training", values=(trained,)),
        ),
        cause="Amounts and distances per cell mean something else on this grid.",
        remedy="Resample the data to the cell size of training, or train on this one.",
    )


def find_out_of_range(ensemble: Ensemble) -> Finding:
    assert ensemble.sampler
    card = ensemble.sampler.card
    findings = [_of_input(ensemble, card, index) for index, spec in enumerate(card.inputs) if spec.classes or spec.seen]
    findings += [_of_cell_size(ensemble, card.cell_size)] if card.cell_size else []
    return worst_of(findings) if findings else skipped("out-of-range", "The card does not say what training covered.")


OUT_OF_RANGE = Diagnostic(
    "out-of-range",
    "Has the model seen covariates like these?",
    find_out_of_range,
    cause="The model is run on covariates unlike those that it was trained on, so its output there is arbitrary.",
    remedy="Map this legend onto the model's with 'recode' in the card, check the covariate's units, or train on data "
    "like this. More steps on the old data will not help.",
    needs=("sampler",),
    view=None,
    explains=(*EVERYTHING, "blank", "data-path"),
)
