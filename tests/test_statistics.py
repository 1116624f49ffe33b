"""Intervals cover as often as they say, and scores have their known values."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.worlds import KINDS, World
from spatialgan.diagnostics.conditioning.response import measure_response
from spatialgan.diagnostics.conditioning.tiling import find_tile_edges
from spatialgan.diagnostics.diversity.calibration import find_miscalibration
from spatialgan.diagnostics.ensemble import Ensemble
from spatialgan.diagnostics.evaluation import evaluation_for
from spatialgan.diagnostics.realism.level import find_wrong_total
from spatialgan.diagnostics.scores import measure_scores
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.resampling import Blocks, choose_block_size
from spatialgan.stats.scores import crps, ranks


def true_ensemble(kind, seed, **changes):
    world = World(replace(KINDS[kind], **changes), seed)
    return Ensemble.draw(world.sampler(), evaluation_for(world.dataset, world.card.shape), seed, 8)


def assert_covers(errors_in_reaches):
    """A 95% interval reaches about twice the errors' root mean square; half as wide again, or two-thirds, fails."""
    assert np.mean(np.abs(errors_in_reaches) < 1) >= 0.85
    assert 0.4 < np.sqrt(np.mean(np.square(errors_in_reaches))) < 0.68


@pytest.mark.parametrize("kind", ["classes and a slope", "field"])
def test_the_intervals_of_a_true_process_cover_the_truth(kind):
    gains, totals = [], []
    for seed in range(50):
        band = true_ensemble(kind, seed, side=104, interaction=0, neighbourhood=0).bands[0]
        response, total = measure_response(band, 0), find_wrong_total(band).size
        gains.append((response.gain - 1) / (response.gain_interval[1] - response.gain))
        totals.append((total.value - band.target.proportional) / (total.high - total.value))
    assert_covers(gains)
    assert_covers(totals)


def test_true_processes_are_not_called_miscalibrated_or_rimmed():
    bands = [true_ensemble("rain", seed, side=104).bands[0] for seed in range(12)]
    assert not [each for band in bands for each in (find_miscalibration(band), find_tile_edges(band)) if each.is_fault]


def test_intervals_allow_for_scenes_that_follow_each_other():
    random, errors = np.random.default_rng(0), []
    places = np.stack(np.meshgrid(np.arange(600), [0, 1], [0, 1], indexing="ij")).reshape(3, -1)
    for _ in range(150):
        weather = np.convolve(random.standard_normal(607), np.ones(8), "valid")
        values = weather[places[0]] + random.standard_normal(places.shape[1])
        size = choose_block_size(places, values - values.mean(), 1, (30, 400), 0.15)
        blocks = Blocks.of(size.keys(places), np.ones(len(values)))
        mean = blocks.jackknife(ratio, blocks.sums(values, 1.0))
        errors.append(mean.value / mean.reach(0.95))
    assert_covers(errors)


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_crps_is_the_fair_one(seed, count):
    members, observed = np.split(np.random.default_rng(seed).poisson(2, (count + 1, 5)).astype(float), [count])
    apart = np.abs(members[:, None] - members).sum((0, 1)) / (count * (count - 1))
    np.testing.assert_allclose(crps(members, observed[0]), np.abs(members - observed).mean(0) - apart / 2, atol=1e-12)


def test_tied_ranks_are_spread_evenly():
    random = np.random.default_rng(0)
    values = random.poisson(0.3, (5, 50_000))
    np.testing.assert_allclose(np.bincount(ranks(values[1:], values[0], random)) / 50_000, 0.2, atol=0.01)


def test_the_scores_of_a_gaussian_process_are_those_of_theory():
    scores = measure_scores(true_ensemble("field", 1, interaction=0, neighbourhood=0))
    spread = 3 * KINDS["field"].clumping * np.sqrt(1 + 0.3**2)
    assert scores.crps == pytest.approx(spread / np.sqrt(np.pi), rel=0.04)
    assert scores.spread_skill == pytest.approx(1, abs=0.05)
    assert scores.skill == pytest.approx(0, abs=0.04)  # the baseline is all but the true process
    assert scores.crps > scores.crps_4 > scores.crps_16
    np.testing.assert_allclose(scores.rank_histogram.generated.values, 1 / 9, atol=0.02)
    np.testing.assert_allclose(scores.spectrum.generated.values[:4], scores.spectrum.reference.values[:4], rtol=0.15)
