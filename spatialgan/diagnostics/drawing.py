"""Making an ensemble: from a model within a time budget, or from samples that were saved."""

import time
from dataclasses import replace

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.samples import SavedSamples
from spatialgan.diagnostics.ensemble import Budget, Ensemble, is_summed, run_over
from spatialgan.diagnostics.evaluation import FEWEST_TILES, evaluation_for
from spatialgan.diagnostics.held_out import training_of
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.errors import ModelError
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress

ENSEMBLE_SHARE = 0.45  # of the time budget; the sweeps and the search for a fix get the rest
FEWEST_MEMBERS, MOST_SAVED_MEMBERS = 4, 16
SAVED_TILE, LARGEST_WHOLE_SCENE = 64, 256


def draw_ensemble(
    sampler: Sampler,
    dataset: Dataset,
    seed: int,
    thresholds: Thresholds,
    progress: Progress,
    most_tiles: int | None = None,
) -> tuple[Ensemble, list[str]]:
    """With a sentence on what the time budget cut, if it did."""
    sampler.require_fit(dataset)
    progress(0.0, "Reading the data")
    shape, training = sampler.card.shape, training_of(sampler)
    evaluation = evaluation_for(dataset, shape, thresholds, training, False, most_tiles)
    started, tiles = time.monotonic(), len(evaluation.places)
    summed = is_summed(dataset, run_over(sampler, evaluation.part([0]), seed, 1).shape[2])
    each = time.monotonic() - started
    if each * tiles * thresholds.draws > thresholds.seconds / 20 and each < thresholds.seconds / 4:
        # The first call pays for setting up, and a batch is quicker by the tile.
        again = time.monotonic()
        run_over(sampler, evaluation.part([0]), seed, 2)
        each = (time.monotonic() - again) / 2
    affordable = int(ENSEMBLE_SHARE * thresholds.seconds / max(each, 1e-9))
    members = thresholds.draws if affordable >= tiles * thresholds.draws else FEWEST_MEMBERS
    is_cut = members < thresholds.draws or affordable < tiles * members
    most_tiles = min(tiles, max(FEWEST_TILES, affordable // members)) if is_cut else most_tiles
    evaluation = evaluation_for(dataset, shape, thresholds, training, summed, most_tiles)
    ensemble = replace(
        Ensemble.draw(sampler, evaluation, seed, members, progress),
        budget=Budget(started + thresholds.seconds, each, [tiles] * is_cut),
    )
    cut = (
        f"The model takes {each:.2g} s a tile, so the time budget of {thresholds.seconds:g} s allowed "
        f"{members} samples "
        f"of {len(evaluation.places)} of {tiles} tiles. More seconds would find smaller faults."
    )
    return ensemble, [cut] * is_cut


def saved_ensemble(
    samples: SavedSamples, dataset: Dataset, seed: int, thresholds: Thresholds, progress: Progress
) -> tuple[Ensemble, list[str]]:
    progress(0.0, "Reading the data")
    grid = dataset.grid
    side = LARGEST_WHOLE_SCENE if len(dataset.scenes) > 1 and max(grid.whole) <= LARGEST_WHOLE_SCENE else SAVED_TILE
    shape = (min(side, grid.height), min(side, grid.width))
    evaluation = evaluation_for(dataset, shape, thresholds, None, is_summed(dataset, samples.bands), None)
    parts = []
    for done, place in enumerate(evaluation.places):
        progress(done / len(evaluation.places), f"Reading tile {done + 1} of {len(evaluation.places)}")
        parts.append(samples.read(place.tile.window, place.panel.scene)[:MOST_SAVED_MEMBERS])
    values = np.stack(parts, 1)
    if (lacking := ~np.isfinite(values).all((0, 2)) & evaluation.scored).any():
        raise ModelError(
            f"The samples have NaN on {lacking.sum() / evaluation.scored.sum():.2%} of the cells that have "
            "data. If they "
            "cover only a part, give that part as the data set's [region]."
        )
    unknown = np.float32(0 if not dataset.target else dataset.target.origin(evaluation.baseline.fits[0].mean))
    values = np.where(
        np.isfinite(values), values, np.where(evaluation.tiles.forbidden[:, None], np.float32(0), unknown)
    )
    values = dataset.target.physical(values) if dataset.target else values
    cut = f"The first {MOST_SAVED_MEMBERS} of the {samples.members} members were used."
    return Ensemble(evaluation, values, values, seed), [cut] * (samples.members > MOST_SAVED_MEMBERS)
