"""Training on continuous and categorical targets, and on stacks. Each data set has a planted truth."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import special

import spatialgan
from benchmarks.fields import scenes_of
from spatialgan.data.town import smooth_field
from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.encoding import encode
from tests.making import read_raster

FORMATS = Path(__file__).parent / "formats"
SIDE = 96


def fields(seed, shape, width, count=1):
    random = np.random.default_rng(seed)
    return np.stack([smooth_field(random, shape, width) for _ in range(count)]).astype("float32")


HILLS = fields(0, (SIDE, SIDE), 5)[0]
WARMTH = 280 - 3 * HILLS + 2 * np.abs(HILLS)


def trained(dataset, steps, **settings):
    trainer = Trainer(dataset, TrainSettings(**settings))
    for _ in range(steps):
        trainer.advance()
    return trainer.generator()


def drawn(model, dataset, folder, samples=16):
    with xr.open_dataset(spatialgan.generate(model, dataset, folder / "samples.nc", samples=samples).path) as file:
        return next(each for each in file.values() if each.ndim).to_numpy()


@pytest.fixture(scope="module")
def warmth():
    noise = fields(1, (SIDE, SIDE), 1)[0]
    return spatialgan.dataset_from_arrays({"hills": HILLS}, WARMTH + 0.5 * noise, kind="continuous", units="K")


def test_an_offset_field_gets_its_mean_spread_and_texture(warmth, tmp_path):
    run = spatialgan.train(warmth, tmp_path / "run", steps=260)  # long enough to memorise so small a map
    samples = drawn(run.folder, warmth, tmp_path)
    departures = samples - samples.mean(0)
    assert np.abs(samples.mean(0) - WARMTH).mean() < 0.25
    assert departures.std() == pytest.approx(0.5, rel=0.2)
    alike = np.corrcoef(departures[..., 1:].ravel(), departures[..., :-1].ravel())[0, 1]
    assert alike == pytest.approx(np.exp(-1 / 4), abs=0.12)


def test_a_field_resumes_to_the_same_model_and_has_no_seams(warmth, tmp_path):
    whole = spatialgan.train(warmth, tmp_path / "whole", steps=30)
    spatialgan.train(warmth, tmp_path / "parts", steps=26)
    parts = spatialgan.train(warmth, tmp_path / "parts", steps=30, resume=True)
    assert parts.model_path.read_bytes() == whole.model_path.read_bytes()

    wide = spatialgan.dataset_from_arrays({"hills": np.tile(HILLS, (1, 4))})
    model, across = spatialgan.load_model(whole.folder), Window(16, 224, 64, 64)
    written = read_raster(spatialgan.generate(model, wide, tmp_path / "wide.tif").path)
    condition = encode(model.card, wide.read(across.grown(model.network.margin))[None], wide.names)
    at_once = model.network.inference.run_placed(condition, across, 0, 1)[0]
    np.testing.assert_allclose(written[:, *across.slices], at_once, atol=1e-3)


def test_rain_keeps_its_dry_cells(tmp_path):
    rain = (HILLS + fields(2, (SIDE, SIDE), 1)[0]).clip(0) ** 1.5
    dataset = spatialgan.dataset_from_arrays({"hills": HILLS}, rain, kind="continuous")
    samples = drawn(trained(dataset, 160), dataset, tmp_path)
    assert samples.min() == 0
    assert (samples == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.05)
    assert samples.mean() == pytest.approx(rain.mean(), rel=0.12)


def test_a_long_tail_is_made_as_a_log(tmp_path):
    smog = np.exp(2 + HILLS + 0.5 * fields(2, (SIDE, SIDE), 1)[0])
    dataset = spatialgan.dataset_from_arrays({"hills": HILLS}, smog, kind="continuous")
    samples, shares = drawn(trained(dataset, 25), dataset, tmp_path), [0.01, 0.5, 0.99]
    np.testing.assert_allclose(np.quantile(samples, shares), np.quantile(smog, shares), rtol=0.2)


def test_classes_come_with_their_chances_and_codes(tmp_path):
    forest = 1.5 * HILLS + fields(3, (SIDE, SIDE), 1)[0] > 0
    cover = np.where(HILLS < -1.2, 512, np.where(forest, 31, 7))
    dataset = spatialgan.dataset_from_arrays({"hills": HILLS}, cover, kind="categorical")
    samples = drawn(trained(dataset, 120), dataset, tmp_path)
    assert set(np.unique(samples)) == {7, 31, 512}
    assert (samples[:, HILLS < -1.5] == 512).mean() > 0.9
    steps = (samples[..., 1:] != samples[..., :-1]).mean()
    assert steps == pytest.approx((cover[:, 1:] != cover[:, :-1]).mean(), rel=0.25)
    for part in (np.abs(HILLS - level) < 0.2 for level in (-0.5, 0, 0.5, 1)):
        assert (samples[:, part] == 31).mean() == pytest.approx(special.ndtr(1.5 * HILLS[part]).mean(), abs=0.1)


def test_a_stack_learns_its_places_and_averages_back_to_its_coarse_input(tmp_path):
    pattern, weather = np.random.default_rng(4).normal(size=(16, 24)), fields(5, (16, 24), 5, 80)
    truth = 280 + 3 * weather + pattern * (1 + 0.3 * weather)
    fine = truth + 0.1 * np.random.default_rng(6).normal(size=truth.shape)
    coarse = fine.reshape(80, 4, 4, 6, 4).mean((2, 4))
    model = trained(spatialgan.dataset_from_arrays({"coarse": coarse[:70]}, fine[:70], kind="continuous"), 30)
    later = spatialgan.dataset_from_arrays({"coarse": coarse[70:]}, fine[70:], kind="continuous")
    samples = drawn(model, later, tmp_path)
    assert np.abs(samples.mean(0) - truth[70:]).mean() < 0.2
    assert np.abs(samples.reshape(16, 10, 4, 4, 6, 4).mean((3, 5)) - coarse[70:]).max() < 1e-3
    elsewhere = spatialgan.dataset_from_arrays({"coarse": coarse[:2, :3]}, fine[:2, :12], kind="continuous")
    with pytest.raises(ModelError, match="knows the places"):
        spatialgan.generate(model, elsewhere, tmp_path / "elsewhere.nc")


def test_a_relation_may_span_the_scene(tmp_path):
    cause = fields(7, (24, 24), 2, 300)
    effect = np.broadcast_to(cause[:, :, :4].mean((1, 2))[:, None, None], cause.shape) * np.linspace(0, 1, 24)
    dataset = spatialgan.dataset_from_arrays({"cause": cause[:280]}, effect[:280], kind="continuous")
    later = spatialgan.dataset_from_arrays({"cause": cause[280:]}, effect[280:], kind="continuous")
    far_side = drawn(trained(dataset, 150), later, tmp_path, 4).mean(0)[..., -4:]
    assert np.corrcoef(far_side.ravel(), scenes_of(later).target[..., -4:].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("kind", ["count", "continuous", "categorical"])
@pytest.mark.parametrize("arrangement", ["generator-only", "concat", "projection"])
def test_every_kind_trains_on_a_stack_in_every_arrangement(tmp_path, kind, arrangement):
    cause = fields(8, (24, 24), 2, 20)
    effect = {"count": np.random.default_rng(0).poisson(np.exp(cause)), "continuous": -cause, "categorical": cause > 0}
    dataset = spatialgan.dataset_from_arrays({"cause": cause}, effect[kind].astype("float32"), kind=kind)
    trainer = Trainer(dataset, TrainSettings(arrangement=arrangement, paired_weight=0))
    before = trainer.generator().network.weights["distribution.weight"]
    scores = [trainer.advance() for _ in range(3)][-1]
    assert (scores["real"] == scores["mismatched"]) == (arrangement == "generator-only")
    assert (trainer.generator().network.weights["distribution.weight"] != before).any()
    assert np.isfinite(drawn(trainer.generator(), dataset, tmp_path, 2)).all()


def test_a_model_can_be_made_to_run_on_any_grid(tmp_path):
    cause = fields(9, (16, 16), 2, 40)
    effect = cause + np.random.default_rng(0).normal(size=(16, 16))
    model = trained(spatialgan.dataset_from_arrays({"cause": cause}, effect, kind="continuous"), 2, places=False)
    assert drawn(model, spatialgan.dataset_from_arrays({"cause": HILLS[:40]}), tmp_path, 2).shape == (2, 40, SIDE)


def test_format_2_gives_the_same_samples(tmp_path):
    kept = np.load(FORMATS / "2-samples.npz")
    samples = drawn(FORMATS / "2.safetensors", spatialgan.dataset_from_arrays({"cause": kept["cause"]}), tmp_path, 2)
    np.testing.assert_allclose(samples, kept["samples"], atol=1e-4)


def test_format_3_gives_the_same_samples(tmp_path):
    kept = np.load(FORMATS / "3-samples.npz")
    dataset = spatialgan.dataset_from_arrays({"flat": np.eye(8, 136), "coarse": kept["coarse"]})
    np.testing.assert_allclose(drawn(FORMATS / "3.safetensors", dataset, tmp_path, 1), kept["samples"], atol=1e-3)
