"""Our generator on stacks with something particular to each place, and under coarse copies of its target."""

import numpy as np
import pytest
import torch

import spatialgan
from spatialgan.errors import ModelError
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.architecture import Band, Coarse
from spatialgan.models.band_scales import in_units
from spatialgan.models.coarse_cells import CoarseCells
from tests.making import read_raster
from tests.test_fields import drawn, fields, trained

SHAPE, SCENES = (16, 136), 40  # too wide to be trained as whole scenes
WEATHER, HEIGHT = fields(0, SHAPE, 4, SCENES), fields(1, SHAPE, 3)[0]
PLACES = np.random.default_rng(2).normal(size=SHAPE)


def stack(kind, places, scenes=slice(None)):
    random, level = np.random.default_rng(3), 0.5 * WEATHER + 0.7 * HEIGHT + places
    noisy = level + 0.3 * random.normal(size=level.shape)
    target = {"count": random.poisson(np.exp(level)), "continuous": 280 + noisy, "categorical": noisy > 0}[kind]
    covariates = {"weather": WEATHER[scenes], "height": HEIGHT}
    return spatialgan.dataset_from_arrays(covariates, target[scenes].astype("float32"), kind=kind)


@pytest.mark.parametrize("kind", ["count", "continuous", "categorical"])
def test_a_map_of_places_holds_what_the_covariates_leave_and_only_where_there_is_any(kind):
    learned = Trainer(stack(kind, PLACES), TrainSettings()).design.maps.maps[-1].ravel()
    assert np.corrcoef(learned, PLACES.ravel())[0, 1] > 0.6
    assert abs(np.corrcoef(learned, HEIGHT.ravel())[0, 1]) < 0.1
    assert Trainer(stack(kind, 0), TrainSettings()).design.maps is None
    assert Trainer(stack(kind, PLACES), TrainSettings(places=False)).design.maps is None


def test_counts_follow_their_places_in_later_scenes_and_on_no_other_grid(tmp_path):
    spatialgan.train(stack("count", PLACES, slice(32)), tmp_path / "run", steps=50)
    run = spatialgan.train(stack("count", PLACES, slice(32)), tmp_path / "run", steps=80, resume=True)
    means = drawn(run.folder, stack("count", PLACES, slice(32, None)), tmp_path, 8).mean((0, 1))
    assert np.corrcoef((np.log(means + 0.1) - 0.7 * HEIGHT).ravel(), PLACES.ravel())[0, 1] > 0.8
    elsewhere = spatialgan.dataset_from_arrays({"weather": WEATHER[0, :, :64], "height": HEIGHT[:, :64]})
    with pytest.raises(ModelError, match="knows the places"):
        spatialgan.generate(run.folder, elsewhere, tmp_path / "elsewhere.tif")


def test_a_run_goes_on_with_the_design_that_it_began_with(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("spatialgan.gan.design.fit_place_maps", lambda *_: None)
        spatialgan.train(stack("count", PLACES), tmp_path, steps=2)
    model = spatialgan.load_model(spatialgan.train(stack("count", PLACES), tmp_path, steps=3, resume=True).folder)
    assert (model.step, model.place_maps) == (3, None)


def test_a_run_keeps_places_that_would_no_longer_be_chosen(tmp_path, monkeypatch):
    cause = fields(8, (16, 16), 2, 40)
    effect = cause + np.random.default_rng(0).normal(size=cause.shape)
    dataset = spatialgan.dataset_from_arrays({"cause": cause}, effect, kind="continuous")
    assert not Trainer(dataset, TrainSettings()).network.architecture.places
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("spatialgan.gan.ridge.NEEDED_GAIN", -10)
        spatialgan.train(dataset, tmp_path, steps=2)
    model = spatialgan.load_model(spatialgan.train(dataset, tmp_path, steps=3, resume=True).folder)
    assert (model.step, model.network.architecture.places) == (3, True)


def test_rain_on_a_map_averages_back_to_coarse_cells_that_straddle_the_windows(tmp_path):
    rain = (fields(4, (40, 300), 6) + 0.4 * fields(5, (40, 300), 1))[0].clip(0) ** 2
    coarse = rain.reshape(8, 5, 60, 5).mean((1, 3))
    dataset = spatialgan.dataset_from_arrays({"millimetres": 1000 * coarse}, rain, kind="continuous")
    samples = read_raster(spatialgan.generate(trained(dataset, 5), dataset, tmp_path / "rain.tif", samples=2).path)
    means = samples.reshape(2, 8, 5, 60, 5).mean((2, 4))
    np.testing.assert_allclose(means, [coarse, coarse], rtol=0.01, atol=1e-3)
    assert samples.min() == means[:, coarse == 0].max() == 0
    assert np.abs(samples[0] - samples[1]).mean() > 0.01


def test_counts_add_up_to_their_coarse_totals(tmp_path):
    rates = np.exp(fields(7, (40, 300), 4)[0] - 1)
    people = 3.0 * np.random.default_rng(7).poisson(rates)
    totals = people.reshape(8, 5, 60, 5).sum((1, 3))
    dataset = spatialgan.dataset_from_arrays({"census": totals}, people, kind="count")
    samples = read_raster(spatialgan.generate(trained(dataset, 20), dataset, tmp_path / "people.tif", samples=2).path)
    np.testing.assert_array_equal(samples.reshape(2, 8, 5, 60, 5).sum((2, 4)), [totals, totals])
    assert samples[samples > 0].min() == 3
    assert (samples[0] != samples[1]).mean() > 0.2


def test_a_downscaler_takes_an_enlarged_input_and_refuses_to_run_on_the_coarse_grid(tmp_path):
    fine = fields(6, (48, 48), 3)[0]
    coarse = fine.reshape(12, 4, 12, 4).mean((1, 3))
    enlarged = {"coarse": np.kron(coarse, np.ones((4, 4)))}
    model = trained(spatialgan.dataset_from_arrays(enlarged, fine, kind="continuous"), 1)
    sample = drawn(model, spatialgan.dataset_from_arrays(enlarged), tmp_path, 1)
    np.testing.assert_allclose(sample.reshape(12, 4, 12, 4).mean((1, 3)), coarse, atol=1e-4)
    with pytest.raises(ModelError, match=r"cell_size = 0\.25 under"):
        spatialgan.generate(model, spatialgan.dataset_from_arrays({"coarse": coarse}), tmp_path / "coarse.tif")


@pytest.mark.parametrize("seed", range(6))
def test_coarse_means_are_met_wherever_a_tile_starts(seed):
    random = np.random.default_rng(seed)
    factor, margin = random.integers(2, 8), random.integers(3)
    band = Band(
        mean=0.4, std=0.3, **[{}, {"floor": 0, "ceiling": 1}, {"floor": 0, "root_from": 0}][seed % 3], heaped=True
    )
    coarse = random.uniform(-0.2, 1.2, (8, 8)).clip(0, 1)
    starts, side = random.integers(factor, size=(3, 2)), 6 * factor
    tiles = np.stack([np.kron(coarse, np.ones((factor, factor)))[top:, left:][:side, :side] for top, left in starts])
    condition = torch.tensor(np.stack([tiles, np.ones_like(tiles)], 1)).float()
    cells = CoarseCells(Coarse(channel=0, factor=factor, slope=1, intercept=0), condition, margin)
    values = torch.tensor(random.normal(size=(2, 3, side - 2 * margin, side - 2 * margin))).float()
    for tile, start in zip(in_units(band, cells.values_met(band, values)).unbind(1), starts, strict=True):
        top, left = 2 * factor - start - margin
        means = tile[:, top : top + 3 * factor, left : left + 3 * factor].reshape(2, 3, factor, 3, factor).mean((2, 4))
        np.testing.assert_allclose(means, [coarse[2:5, 2:5]] * 2, atol=5e-3)
