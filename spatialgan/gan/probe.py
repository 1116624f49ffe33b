"""A quick look at a model in training, so that its response can be watched as it forms. It gives no verdict."""

import math
from typing import Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.conditioning.response import measure_response
from spatialgan.diagnostics.conditioning.sweep import measure_sweeps
from spatialgan.diagnostics.diversity.noise import measure_noise
from spatialgan.diagnostics.ensemble import Ensemble
from spatialgan.diagnostics.evaluation import evaluation_for
from spatialgan.models.sampler import Sampler
from spatialgan.stats.arithmetic import on_one_thread

CELLS, MEMBERS = 100_000, 4


@on_one_thread
def probe(sampler: Sampler, dataset: Dataset) -> dict[str, Any]:
    """An entry for the run's metrics: each covariate's sweep on one busy tile, the gain and the noise ratio."""
    evaluation = evaluation_for(dataset, sampler.card.shape, most_tiles=max(1, CELLS // math.prod(sampler.card.shape)))
    ensemble, tile = Ensemble.draw(sampler, evaluation, 0, MEMBERS), evaluation.tiles[evaluation.typical_tiles(1)]
    sweeps = {}
    for covariate, name in enumerate(dataset.names):
        sweep = measure_sweeps(sampler, evaluation, covariate, 0, tile)[0]
        sweeps[name] = {
            "labels": sweep.labels,
            "generated": np.round(sweep.generated, 5).tolist(),
            "expected": np.round(sweep.expected or (), 5).tolist(),
        }
    band = ensemble.bands[0]
    strongest = int(np.argmax([each.effect for each in evaluation.baseline.relevance[band.fit]]))
    point = {"gain": measure_response(band, strongest).gain, "noise_ratio": measure_noise(ensemble, quick=True).ratio}
    return {"sweeps": sweeps} | {
        name: round(value, 3) if math.isfinite(value) else None for name, value in point.items()
    }
