"""A quick look at a model in training, so that its response can be watched as it forms. It gives no verdict."""

import math
from typing import Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.conditioning import mean_gain
from spatialgan.diagnostics.ground import all_ground
from spatialgan.diagnostics.noise import measure_noise
from spatialgan.diagnostics.reference import relevance_of
from spatialgan.diagnostics.response import measure_response
from spatialgan.diagnostics.rules import vote_of
from spatialgan.diagnostics.sweep import measure_sweep, sweep_tiles
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.models.sampler import Sampler

CELLS = 100_000
EFFORT = Thresholds(draws=4, resamples=100)


def probe(generator: Sampler, dataset: Dataset) -> dict[str, Any]:
    """An entry for the run's metrics: each covariate's sweep on one busy tile, the gain and the noise ratio."""
    ground = all_ground(generator, dataset, CELLS)
    totals, tile = ground.run(generator, 0, EFFORT.draws).sum(2), sweep_tiles(ground)[-1:]
    halves, sweeps, voters = ground.halves(totals), {}, []
    for band, name in enumerate(dataset.names):
        sweep, relevance = measure_sweep(generator, ground, band, 0, tile), relevance_of(dataset, band, EFFORT)
        sweeps[name] = {
            "labels": sweep.labels,
            "generated": np.round(sweep.generated, 5).tolist(),
            "expected": np.round(sweep.expected or (), 5).tolist(),
        }
        if relevance and vote_of(relevance, EFFORT) != "no":
            voters.append((measure_response(ground, band, halves, 0, EFFORT).gain, relevance.effect))
    point = {
        "gain": mean_gain(voters),
        "noise_ratio": measure_noise(ground, totals, False, 0, EFFORT).ratio,
    }
    return {"sweeps": sweeps} | {
        name: round(value, 3) if math.isfinite(value) else None for name, value in point.items()
    }
