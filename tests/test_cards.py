"""What a card can say: several inputs on their own grids, outputs of classes, and tables of classes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import spatialgan
from spatialgan import Card
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.models.card import OutputSpec
from spatialgan.models.encoding import decode, encode
from spatialgan.models.loading import load_card
from spatialgan.models.native import save_model
from spatialgan.models.regridding import coarsened, enlarged
from tests.making import export_onnx, write_toml

NAMES = ["coarse", "height", "season"]
RANDOM = np.random.default_rng(0)
COVARIATES = np.stack(
    [
        RANDOM.normal(280, 3, (3, 4, 6)).repeat(4, 1).repeat(4, 2),
        RANDOM.random((3, 16, 24)),
        RANDOM.random((3, 1, 1)) * np.ones((16, 24)),
    ],
    1,
).astype(np.float32)
TILES = Scene(COVARIATES, COVARIATES[:, :0], *[np.ones((3, 16, 24), bool)] * 4)
TRUTH = COVARIATES[:, 0] - 6 * COVARIATES[:, 1] + 3 * COVARIATES[:, 2]
INPUTS = [
    {"covariate": "season", "input": "day", "scalar": True},
    {"covariate": "coarse", "input": "low_res", "factor": 4, "mean": 280.0, "std": 3.0},
    {"covariate": "height", "input": "static"},
]
CARD = {"tile": [16, 24], "inputs": INPUTS, "output": {"scale": 3.0, "offset": 280.0}}


class Downscaler(nn.Module):
    def forward(self, low_res, static, day, z):
        coarse = low_res + 1e-3 * torch.cat([z, low_res], 1)[:, :1]
        return functional.interpolate(coarse, scale_factor=4) - 2 * static + day[:, :, None, None]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return spatialgan.export(Downscaler(), CARD, tmp_path_factory.mktemp("graph") / "g.onnx")


def test_several_inputs_on_their_own_grids(graph):
    # A graph's fixed sizes give the tile, the factor and the scalar.
    brief = [{key: value for key, value in spec.items() if key not in ("factor", "scalar")} for spec in INPUTS]
    for model, card in ((Downscaler(), CARD), (graph, None), (graph, {"inputs": brief, "output": CARD["output"]})):
        rates = spatialgan.load_model(model, card).rates(TILES, NAMES, 0, 2)
        np.testing.assert_allclose(rates[1, :, 0], TRUTH, atol=0.02)
        assert rates.std(0).mean() > 1e-3


def test_a_graph_input_that_nobody_described_is_asked_about(graph):
    with pytest.raises(ModelError, match="input 'static' takes"):
        spatialgan.load_model(graph, CARD | {"inputs": INPUTS[:2]})
    with pytest.raises(ModelError, match="names the input 'dem', but the model has day, low_res"):
        spatialgan.load_model(graph, CARD | {"inputs": [*INPUTS[:2], {"covariate": "height", "input": "dem"}]})


def test_a_graph_with_channels_last_free_sizes_and_two_outputs(tmp_path):
    class Keras(nn.Module):
        def forward(self, low_res, noise):
            fine = (low_res[..., :1] + 0 * noise[..., :1]).repeat_interleave(4, 1).repeat_interleave(4, 2)
            return fine.mean(), fine

    free = {name: {0: "n", 1: "h", 2: "w"} for name in ("low_res", "noise")}
    options = {"input_names": list(free), "output_names": ["loss", "field"], "dynamic_axes": free}
    path = export_onnx(Keras(), tmp_path / "g.onnx", torch.zeros(2, 4, 6, 1), torch.zeros(2, 4, 6, 3), **options)
    card = {"tile": [16, 24], "inputs": [{"covariate": "coarse", "factor": 4}], "output": {"take": "field"}}
    np.testing.assert_array_equal(spatialgan.load_model(path, card).rates(TILES, NAMES, 0)[0], COVARIATES[:, :1])


@given(method=st.sampled_from(["nearest", "bilinear", "bicubic"]), factor=st.integers(2, 5), rows=st.integers(1, 6))
def test_upsampling_is_torchs(method, factor, rows):
    coarse = np.random.default_rng(rows).random((1, 1, rows, 5), np.float32)
    wanted = functional.interpolate(torch.from_numpy(coarse), scale_factor=factor, mode=method)
    np.testing.assert_allclose(enlarged(coarse, (factor, factor), method), wanted, atol=1e-5)


def test_coarse_cells_are_means_or_the_commonest_class_of_what_has_data():
    cells = np.array([[1, 4, np.nan, np.nan], [4, np.nan, np.nan, np.nan]], np.float32)
    np.testing.assert_array_equal(coarsened(cells, (2, 2), classes=False), [[3, np.nan]])
    np.testing.assert_array_equal(coarsened(cells, (2, 2), classes=True), [[4, np.nan]])


def test_a_residual_is_added_to_its_upsampled_input():
    inputs = [{"covariate": "height"}, {"covariate": "coarse", "factor": 4, "upsample": "bicubic", "mean": 280.0}]
    card = {"tile": [16, 24], "inputs": inputs, "output": {"scale": -6.0, "residual_of": "coarse"}}
    sampler = spatialgan.load_model(lambda x: x[:, :1], card)
    smooth = functional.interpolate(torch.from_numpy(COVARIATES[:, :1, ::4, ::4]), scale_factor=4, mode="bicubic")
    rates = sampler.rates(TILES, NAMES, 0)
    np.testing.assert_allclose(rates[0], smooth.numpy() - 6 * COVARIATES[:, 1:2], atol=1e-3)
    np.testing.assert_array_equal(rates, decode(sampler.card.output, sampler.raw(TILES, NAMES, 0)))


@pytest.mark.parametrize("orientation", ["flip-rows", "quarter-turn", "anti-transpose"])
def test_an_output_is_turned_back(orientation):
    turned = {"orientation": orientation}
    sampler = spatialgan.load_model(
        lambda x: x, {"tile": 16, "inputs": [{"covariate": "height"} | turned], "output": turned}
    )
    np.testing.assert_array_equal(sampler.rates(TILES[..., :16], NAMES, 0)[0], COVARIATES[:, 1:2, :, :16])


def test_values_keep_their_sign_and_stay_bounded():
    raw = np.array([-np.inf, -1e30, -2, 3, 1e30, np.inf], np.float32)
    np.testing.assert_allclose(decode(OutputSpec(), raw), [-1e12, -1e12, -2, 3, 1e12, 1e12], rtol=1e-6)
    np.testing.assert_allclose(decode(OutputSpec(kind="rate"), raw), [0, 0, 0, 3, 1e12, 1e12], rtol=1e-6)


@given(classes=st.permutations([3, 10, 512]), seed=st.integers(0, 99))
def test_classes_come_back_from_any_coding(classes, seed):
    random = np.random.default_rng(seed)
    codes = random.choice(classes, (1, 1, 8, 8)).astype("float32")
    tiles = Scene(codes, codes[:, :0], *[np.ones((1, 8, 8), bool)] * 4)
    for coding in ({}, {"coding": "index"}, {"palette": [(255, 0, 9), (0, 128, 9), (1, 2, 3)]}):
        coded = {"classes": classes} | coding
        channels = encode(Card(tile=8, inputs=[coded | {"covariate": "a", "mean": 1, "std": 2}]), tiles, ["a"])
        blurred = channels + random.uniform(-0.2, 0.2, channels.shape)
        np.testing.assert_array_equal(decode(OutputSpec(scale=2, offset=1, **coded), blurred), codes)


def test_a_card_survives_being_written(tmp_path):
    table = {"covariate": "use", "input": "static", "classes": [1, 2], "recode": {"7": 1}, "labels": {"1": "wood"}}
    output = {"take": ["a", 2], "scale": [1, 2], "bands": [2, 1]}
    card = load_card(CARD | {"inputs": [*INPUTS, table], "constants": {"steps": 5, "fast": True}, "output": output})
    (tmp_path / "card.toml").write_text(card.as_toml())
    assert load_card(tmp_path / "card.toml") == Card.model_validate_json(card.model_dump_json()) == card


def test_codes_that_mean_other_classes_are_refused_with_the_table_that_maps_them(tmp_path, town, examples):
    landuse, model = town.covariates[0], spatialgan.load_model(examples["healthy"])
    save_model(
        model.with_card(model.card.with_input(0, labels=tuple(landuse.legend.items()))), tmp_path / "g.safetensors"
    )
    shouted = {code: label.upper() for code, label in landuse.legend.items()}
    backwards = {6 - code: label for code, label in landuse.legend.items()}
    same, other = (
        replace(town, covariates=(replace(landuse, legend=legend), *town.covariates[1:]))
        for legend in (shouted, backwards)
    )
    spatialgan.load_model(tmp_path / "g.safetensors").require_fit(same)
    with pytest.raises(ModelError, match="but the model learned it as") as refusal:
        spatialgan.load_model(tmp_path / "g.safetensors").require_fit(other)
    (tmp_path / "table.toml").write_text(str(refusal.value).split("in a card: ")[1])
    mapped = spatialgan.load_model(tmp_path / "g.safetensors", tmp_path / "table.toml")
    mapped.require_fit(other)
    tiles = town.study.mosaic.tiles([Window(32, 32, 64, 64)])
    wanted = model.rates(tiles, town.names, 0)
    tiles.covariates[:, 0] = 6 - tiles.covariates[:, 0]
    np.testing.assert_array_equal(mapped.rates(tiles, town.names, 0), wanted)


def test_a_card_is_used_with_one_of_our_models(tmp_path, examples):
    own = spatialgan.load_model(examples["healthy"]).card
    inputs = [{"covariate": "landuse", "classes": [5, 4, 3, 2, 1]}, {"covariate": "road_distance", "std": 9.0}]
    card = spatialgan.load_model(examples["healthy"], write_toml(tmp_path / "c.toml", tile=32, inputs=inputs)).card
    assert (card.shape, card.inputs[0].classes, card.channels) == ((32, 32), (5, 4, 3, 2, 1), own.channels)
    with pytest.raises(ModelError, match="gives 6 channels, but"):
        spatialgan.load_model(examples["healthy"], {"tile": 32, "inputs": inputs[:1]})
