"""Modules and functions from the user's own program."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import spatialgan
from spatialgan.data.scene import Scene
from spatialgan.diagnostics import suite
from spatialgan.errors import ModelError
from spatialgan.models.adapters.factory import FactoryModel
from spatialgan.models.adapters.inputs import named_as_noise
from spatialgan.models.adapters.weights import Checkpoint
from tests.making import TOWN_CARD, TownProcess

CARD = {"tile": 16, "inputs": [{"covariate": "a"}]}
NAMES = ["a", "b", "c"]
CELLS = np.random.default_rng(0).random((5, 3, 16, 16), np.float32) * np.arange(1, 6)[:, None, None, None]
TILES = Scene(CELLS.astype(np.float32), CELLS[:, :0], *[np.ones((5, 16, 16), bool)] * 4)
FIRST = TILES.covariates[:, :1]


def rates(model, card=CARD, draws=1, seed=0):
    return spatialgan.load_model(model, card).rates(TILES, NAMES, seed, draws)


def one_by_one(module):
    with torch.no_grad():
        return torch.cat([copy.deepcopy(module)(tile[None]) for tile in torch.from_numpy(FIRST)]).numpy()


def normed():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 1, 1))


def test_tiles_go_in_batches_with_the_same_noise_whatever_they_hold():
    sizes = []

    def model(condition, noise):
        sizes.append(len(condition))
        return condition + noise + torch.randn_like(condition)

    sampler = spatialgan.load_model(model, CARD)
    sizes.clear()
    output = sampler.rates(TILES, NAMES, 3, 4)
    assert sizes == [20]
    np.testing.assert_allclose(output - FIRST, sampler.rates(TILES, NAMES[::-1], 3, 4) - CELLS[:, 2:], atol=1e-5)


ONE_AT_A_TIME = {
    "batch statistics": lambda: normed()[:2],
    "the batch's largest value": lambda: lambda x: x / x.max(),
    "the first tile only": lambda: lambda x: x[0],
    "a fixed size": lambda: lambda x: x.view(1, 1, 16, 16),
}


@pytest.mark.parametrize("name", ONE_AT_A_TIME)
def test_no_tile_feels_another(name):
    model = ONE_AT_A_TIME[name]()
    output = rates(model)[0]
    np.testing.assert_allclose(output, one_by_one(model).reshape(output.shape), atol=1e-5)


def test_noise_that_a_batch_would_share_is_drawn_for_each_tile():
    noise = rates(lambda x: x + torch.randn(16, 16), draws=3) - FIRST
    assert np.abs(np.corrcoef(noise.reshape(15, -1)) - np.eye(15)).max() < 0.3


def test_noise_that_cannot_be_seeded_is_said_to_be_so():
    def model(x):
        return x.numpy() + np.random.default_rng().normal(size=x.shape)

    assert any("cannot be seeded" in line for line in spatialgan.load_model(model, CARD).assumptions)


NOISY = {
    "optional": lambda x, z=None: x if z is None else x + z,
    "optional and drawn inside": lambda x, z=None: x + (torch.randn_like(x) if z is None else 100 * z),
    "by keyword only": lambda x, *, noise: x + noise,
    "first": lambda z, y: y + z,
    "after a default": lambda x, gain=1.0, latent=None: gain * x + (0 if latent is None else latent),
    "a vector": lambda x, z: x + (z @ torch.ones(9) / 3).view(-1, 1, 1, 1),
    "a coarse field": lambda x, z: x + (z + torch.zeros(4, 4)).view(len(x), 1, 4, 4).repeat(1, 1, 4, 4),
    "from Python": lambda x: x + random.gauss(0, 1),
}


@pytest.mark.parametrize("name", NOISY)
def test_noise_reaches_the_model(name):
    output = rates(NOISY[name], draws=40)
    assert (output - FIRST).std(0).mean() == pytest.approx(1, abs=0.15)
    np.testing.assert_array_equal(output, rates(NOISY[name], draws=40))


@pytest.mark.parametrize(("noise", "low", "std"), [({"noise_range": [-1, 1]}, -1, 3**-0.5), ({"noise_std": 2}, -99, 2)])
def test_noise_may_be_of_another_distribution_and_among_the_channels(noise, low, std):
    for model, card in ((lambda x, z: z, {}), (lambda x: x[:, 2:], {"noise_channels": 2})):
        output = rates(model, CARD | card | noise, draws=8)
        assert low <= output.min() < 0
        assert output.std(0, ddof=1).mean() == pytest.approx(std, rel=0.06)
    by_tile = rates(lambda x: x[:, 1:], CARD | {"noise_channels": 1, "noise_per": "tile"} | noise, draws=2)
    assert len(np.unique(by_tile)) == 10


@pytest.mark.parametrize("name", ["z500", "u10", "latent_heat", "zs", "strand_width", "t", "labels"])
def test_fields_with_names_near_those_of_noise_are_not_taken_for_it(name):
    assert not named_as_noise(name)


def test_dropout_that_is_called_as_a_function_is_switched_on_too():
    class Functional(nn.Module):
        def forward(self, condition):
            return nn.functional.dropout(condition, training=self.training)

    assert rates(Functional().eval(), CARD | {"dropout": True}, draws=4).std(0).mean() > 0.5


def test_a_factory_must_build_all_that_the_weights_hold():
    weights = {f"G.{key}": value for key, value in normed().state_dict().items()} | {"D.0.weight": torch.ones(2, 2)}
    assert FactoryModel(Checkpoint(weights, None), "g.pth", f"{__file__}:normed").prefixes == ["G."]
    with pytest.raises(ModelError, match=r"it has no '4\.weight'"):
        FactoryModel(Checkpoint(weights | {"G.4.weight": torch.ones(2)}, None), "g.pth", f"{__name__}:normed")


def test_an_argument_that_nobody_described_is_asked_about():
    def model(coarse, height, z, steps):
        return coarse + 10 * height + 0 * z + steps

    with pytest.raises(ModelError, match="input 'height' takes"):
        rates(model)
    card = CARD | {"inputs": [{"covariate": "b", "input": "height"}, {"covariate": "a"}], "constants": {"steps": 3}}
    np.testing.assert_allclose(rates(model, card)[0], FIRST + 10 * CELLS[:, 1:2] + 3, rtol=1e-5)
    assert rates(lambda x, wobble: x + wobble, CARD | {"noise_inputs": ["wobble"]}, 2).std(0).mean() > 0.3


def constrained(wrap):
    return lambda module: nn.Sequential(wrap(module[0]), *module[1:]).eval()


WRAPPED = {
    "spectral norm": constrained(nn.utils.spectral_norm),
    "weight norm": constrained(nn.utils.weight_norm),
    "DataParallel": nn.DataParallel,
    "compiled": lambda module: torch.compile(module, backend="eager"),
    "half": nn.Module.half,
    "bfloat16": nn.Module.bfloat16,
    "double": nn.Module.double,
    "scripted": torch.jit.script,
    "traced": lambda module: torch.jit.trace(module, torch.zeros(1, 1, 16, 16)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRAPPED)
def test_wrapped_modules_run(name):
    module = WRAPPED[name](normed().eval())
    wanted = module(torch.from_numpy(FIRST).to(next(module.parameters()))).detach().float()
    np.testing.assert_allclose(rates(module)[0], wanted, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("through_a_function", [False, True])
def test_the_mode_is_stated_and_the_others_are_on_offer(through_a_function):
    module = normed()
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    sampler = spatialgan.load_model((lambda x: module(x)) if through_a_function else module, CARD)
    assert sampler.assumptions[0] == "It was run in train mode (each tile's own statistics), with dropout on."
    modes = dict(sampler.other_modes())
    assert len(modes) == 3
    other = sampler.with_card(modes["run in eval mode (stored batch statistics), with dropout switched off"])
    assert other.assumptions[0] == "It was run in eval mode (stored batch statistics), with dropout off."
    output = other.rates(TILES, NAMES, 0)[0]
    assert sampler.rates(TILES, NAMES, 0, 2).std(0).mean() > 0.1
    assert all(layer.training for layer in module.modules())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_allclose(output, one_by_one(module.eval()), atol=1e-5)
    assert not spatialgan.load_model(module[0], CARD).other_modes()


def test_a_module_that_cannot_run_one_tile_in_train_mode_is_run_in_eval_mode():
    module = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(256), nn.Unflatten(1, (1, 16, 16)))
    sampler = spatialgan.load_model(module, CARD)
    assert "eval mode" in sampler.assumptions[0]
    np.testing.assert_allclose(sampler.rates(TILES, NAMES, 0)[0], FIRST, rtol=1e-4)


def test_outputs_are_chosen_or_stacked():
    def model(x):
        return {"mean": x, "spread": torch.cat([2 * x, 3 * x], 1)}

    def output(**spec):
        return rates(model, CARD | {"output": spec})[0]

    np.testing.assert_array_equal(output(), FIRST)
    np.testing.assert_array_equal(output(take="spread", bands=1), 2 * FIRST)
    np.testing.assert_allclose(output(take=[2, "mean"], scale=[3, 2, 6]), 6 * FIRST.repeat(3, 1), rtol=1e-6)
    with pytest.raises(ModelError, match="gives mean, spread"):
        output(take="sample")


def test_channels_may_come_last():
    card = {"tile": 16, "channels_last": True, "inputs": [{"covariate": name} for name in NAMES]}
    np.testing.assert_array_equal(rates(lambda x: x[..., 1:], card)[0], TILES.covariates[:, 1:])


def test_an_export_that_would_differ_from_its_model_is_refused(tmp_path):
    faults = {
        "freeze": lambda x: x + torch.from_numpy(np.random.randn(16, 16)).float(),  # noqa: NPY002
        "does not give what the model gives": lambda x: x - x.max().item(),
        "outside torch": lambda x: torch.from_numpy(np.sqrt(x.numpy())),
    }
    for cause, model in faults.items():
        with pytest.raises(ModelError, match=cause):
            spatialgan.export(model, CARD, tmp_path / "g.onnx")
    assert not list(tmp_path.iterdir())


def test_a_function_of_a_module_with_dropout_is_exported(tmp_path):
    module = normed().eval()
    card = CARD | {"dropout": True}
    exported = rates(spatialgan.export(lambda x: 2 * module(x), card, tmp_path / "g.onnx"), None, 30)
    wanted = 2 * rates(module, card, 30)
    assert np.corrcoef(exported.mean(0).ravel(), wanted.mean(0).ravel())[0, 1] > 0.9
    assert exported.std(0).mean() == pytest.approx(wanted.std(0).mean(), rel=0.1)


def test_the_wrong_mode_is_the_root_cause(town):
    class Normed(TownProcess):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm2d(6, eps=2**-10)
            self.norm.running_mean.fill_(0.25)
            self.norm.running_var.fill_(0.25 - 2**-10)

        def forward(self, condition, noise):
            return super().forward(self.norm(condition) / 2 + 0.25, noise)

    diagnosis = spatialgan.diagnose(Normed(), town, TOWN_CARD)
    assert "train mode" in diagnosis.assumptions[0]
    assert diagnosis.findings[0].kind == "data-path"
    assert (diagnosis.data_path_fix.card.mode, diagnosis.data_path_fix.verdict) == ("eval", "healthy")


def test_remedies_fit_the_family_that_the_card_names(town):
    remedy = spatialgan.diagnose(TownProcess(use=0), town, TOWN_CARD | {"family": "diffusion"}).advice.remedy
    assert "guidance" in remedy and "discriminator" not in remedy


def test_a_blow_up_beside_cells_with_no_data_is_named(town):
    def fragile(condition, noise):
        gaps = nn.functional.max_pool2d(1 - condition[:, :5].sum(1, keepdim=True), 3, 1, 1)
        return TownProcess()(condition, noise) * (1 + 30 * gaps)

    scene = town.study.mosaic
    landuse, roads = scene.covariates.copy()
    landuse[20::40, :] = np.nan
    holed = spatialgan.dataset_from_arrays(
        {"landuse": landuse, "road_distance": roads}, scene.total, legends={"landuse": {}}
    )
    assert spatialgan.diagnose(fragile, holed, TOWN_CARD).findings[0].kind == "nodata-edges"


def test_a_diagnostic_that_raises_is_reported_as_not_run(town, monkeypatch):
    monkeypatch.setitem(suite.DIAGNOSTICS, "copying", replace(suite.DIAGNOSTICS["copying"], measure=lambda _: 1 / 0))
    diagnosis = spatialgan.diagnose(TownProcess(use=0), town, TOWN_CARD)
    assert diagnosis.verdict == "flat"
    assert "could not be run" in next(check.summary for check in diagnosis.checks if check.kind == "copying")
