"""External models are run on overlapping tiles, and the joins must not show."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import spatialgan
from spatialgan.data.windows import Window
from spatialgan.generation.blending import blend, overlapping_tiles, taper
from tests.making import read_raster

CARD = {"tile": 32, "inputs": [{"covariate": "slope"}]}
SLOPE = np.add.outer(np.zeros(150), np.linspace(0, 10, 300)).astype("float32")


def generated(model, tmp_path, **options):
    dataset = spatialgan.dataset_from_arrays({"slope": SLOPE})
    made = spatialgan.generate(model, dataset, tmp_path / "out.tif", card=CARD, overwrite=True, **options)
    return read_raster(made.path), " ".join(made.notes)


@given(
    size=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    shape=st.tuples(st.integers(4, 24), st.integers(4, 24)),
    multiple=st.sampled_from([1, 2]),
)
def test_tiles_cover_the_grid_and_start_on_whole_coarse_cells(size, shape, multiple):
    grid, shape = Window(0, 0, *(2 * side for side in size)), tuple(2 * side for side in shape)
    weights = np.zeros(grid[2:])
    for tile in overlapping_tiles(grid, shape, grid, multiple):
        assert tile.window[2:] == shape and tile.owned.overlap(tile.window) == tile.owned == tile.owned.overlap(grid)
        assert tile.window.row % multiple == tile.window.column % multiple == 0
        weights[tile.owned.within(grid)] += taper(tile, tile.owned)
    assert weights.min() > 0


@pytest.mark.parametrize("tiles", [2, 4])
@pytest.mark.parametrize("kind", ["signed", "rain", "counts", "skewed"])
def test_blending_keeps_the_mean_the_variance_and_the_zeros(kind, tiles):
    random, shape = np.random.default_rng(0), (tiles, 4, 1, 200, 200)
    draws = {
        "signed": random.normal(1, 2, shape),
        "rain": np.maximum(random.normal(-0.3, 1, shape), 0),
        "counts": random.poisson(1.5, shape),
        "skewed": random.lognormal(0, 0.7, shape),
    }[kind].astype("float32")
    sample = blend(draws, np.full((tiles, 200, 200), 1 / tiles, "float32"), random)[0]
    assert sample.mean() == pytest.approx(draws.mean(), rel=0.03)
    assert sample.std() == pytest.approx(draws.std(), rel=0.06)
    assert (sample == 0).mean() == pytest.approx((draws == 0).mean(), abs=0.01)
    assert (sample.min() >= 0, (sample == sample.round()).all()) == (kind != "signed", kind == "counts")


def test_a_noisy_model_keeps_its_variance_and_smoothness_at_the_joins(tmp_path):
    def smooth_noise(condition):
        noise = torch.randn(len(condition), 1, 40, 40)
        return condition - 5 + 9 * functional.avg_pool2d(noise, 9, 1)

    samples, notes = generated(smooth_noise, tmp_path, samples=8)
    noise = samples - (SLOPE - 5)
    assert samples.min() < -5 and "level depends" not in notes
    spread, steps = noise.std((0, 1)), np.abs(np.diff(noise)).mean((0, 1))
    by_phase = [each[:288].reshape(-1, 24).mean(0) for each in (spread, steps)]
    assert np.abs(by_phase[0] - 1).max() < 0.08 and by_phase[1].max() < 1.25 * np.median(steps)
    np.testing.assert_array_equal(samples, generated(smooth_noise, tmp_path, samples=8, window=256)[0])


def test_a_tile_normalised_model_gets_no_step_and_is_named(tmp_path):
    samples, notes = generated(lambda condition: condition - condition.mean((2, 3), keepdim=True), tmp_path)
    hard_step = 32 * 10 / 300
    assert np.abs(np.diff(samples)).max() < hard_step / 6
    assert "level depends on the tile" in notes


def test_a_model_that_agrees_with_itself_is_left_as_it_is(tmp_path):
    samples, notes = generated(lambda condition: 2 * condition - 7, tmp_path, samples=2)
    np.testing.assert_allclose(samples, [2 * SLOPE - 7] * 2, atol=1e-5)
    assert not notes
