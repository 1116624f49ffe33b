import argparse
import collections
import json
import os
import pathlib
import pickle
import subprocess
import sys
import types

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import spatialgan
from benchmarks.pix2pix import PatchGan, ResNet
from spatialgan import Card
from spatialgan.data.scene import Scene
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters import sandbox
from spatialgan.models.adapters.onnx_graph import OnnxGraph
from spatialgan.models.adapters.pix2pix import Pix2Pix
from spatialgan.models.adapters.weights import read_checkpoint
from spatialgan.models.encoding import decode, encode
from spatialgan.models.files import model_hash, require_model_file, step_in_name
from spatialgan.models.loading import load_card
from tests.making import TOWN_CARD, TownProcess, export_onnx, export_town_process, run_command, write_toml

CARD = Card(**TOWN_CARD)
CONDITION = np.random.default_rng(0).random((2, 6, 64, 64), np.float32)
BLANK = torch.zeros(1, 6, 64, 64)


def run_weights(path, draws=1, **card):
    opened = Pix2Pix(read_checkpoint(path), path.name)
    return opened.bind(CARD.model_copy(update=card)).run(CONDITION, 0, draws), opened.about


def one_by_one(module):
    with torch.no_grad():
        return torch.cat([module(tile[None]) for tile in torch.from_numpy(CONDITION)]).numpy()


class Hyperparameters(dict):
    pass


@pytest.mark.parametrize("old_format", [False, True])
def test_wrappers_and_harmless_extras(tmp_path, old_format):
    raw, averaged = ResNet(6, 4, 2), ResNet(6, 4, 2)
    weights = {f"generator._orig_mod.{key}": value for key, value in raw.state_dict().items()}
    weights |= {f"generator_ema.module.{key}": value for key, value in averaged.state_dict().items()}
    weights |= {f"discriminator.{key}": value for key, value in PatchGan(7, 4).state_dict().items()}
    extras = {
        "args": argparse.Namespace(folder=pathlib.Path("runs"), rate=np.float32(0.1)),
        "history": [np.arange(3.0), collections.defaultdict(list, a=[1]), collections.deque([1.0]), range(3)],
        "hyper_parameters": Hyperparameters(filters=4, loss=None if old_format else nn.L1Loss()),
        "version": torch.__version__,
        "global_step": np.int64(2500),
    }
    torch.save({"state_dict": weights} | extras, tmp_path / "g.ckpt", _use_new_zipfile_serialization=not old_format)
    output, about = run_weights(tmp_path / "g.ckpt")
    np.testing.assert_allclose(output[0], one_by_one(averaged), atol=1e-4)
    assert about.step == 2500


@pytest.mark.parametrize("old_format", [False, True])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_tensors_load_beside_functions_and_under_any_protocol(tmp_path, protocol, old_format):
    base = torch.arange(24.0).view(4, 6)
    tensors = {"view": base.T[1:], "half": base.half(), "brain": base.bfloat16(), "whole": base.long()}
    tensors |= {"parameter": nn.Parameter(base), "flags": base > 3, "empty": base[:0].clone()}
    extras = [types.SimpleNamespace(rate=0.1), nn.functional.relu, torch.relu, os.path.join, {1, 2}, torch.float16]
    content = tensors | {"extras": extras, "epoch": np.int32(7), "by path": {pathlib.Path("a"): 1}}
    torch.save(content, tmp_path / "g.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=not old_format)
    checkpoint = read_checkpoint(tmp_path / "g.pt")
    torch.testing.assert_close(checkpoint.tensors, tensors)
    assert checkpoint.step == 7


@pytest.mark.parametrize("name", ["g.pth", "g.safetensors"])
def test_weights_do_not_change_when_their_file_is_saved_again(tmp_path, name):
    save = torch.save if name == "g.pth" else safetensors.torch.save_file
    save({"weight": torch.ones(50_000)}, tmp_path / name)
    checkpoint = read_checkpoint(tmp_path / name)
    with (tmp_path / name).open("r+b") as file:
        file.write(bytes(150_000))
    assert checkpoint.tensors["weight"].min() == 1


@pytest.mark.parametrize("suffix", [".pth", ".onnx", ".safetensors"])
def test_what_a_failed_download_leaves_is_named(tmp_path, suffix):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
    for content, cause in ((pointer, "Git LFS pointer"), (b"<!DOCTYPE html><html>", "web page"), (b"", "empty")):
        (tmp_path / f"g{suffix}").write_bytes(content)
        with pytest.raises(ModelError, match=cause):
            spatialgan.load_model(tmp_path / f"g{suffix}", TOWN_CARD)


@pytest.mark.parametrize("old_format", [False, True])
def test_a_truncated_checkpoint_is_called_that(tmp_path, old_format):
    torch.save(ResNet(6, 4, 1).state_dict(), tmp_path / "g.pth", _use_new_zipfile_serialization=not old_format)
    whole = (tmp_path / "g.pth").read_bytes()
    for size in (5, 300, len(whole) // 2, len(whole) - 30):
        (tmp_path / "g.pth").write_bytes(whole[:size])
        with pytest.raises(ModelError, match=r"^g.pth is damaged or truncated; save or download it again.$"):
            read_checkpoint(tmp_path / "g.pth")


@pytest.mark.parametrize("old_format", [False, True])
def test_checkpoints_under_loose_suffixes_are_known_by_their_start(tmp_path, old_format):
    for name, protocol in (("best.pth.tar", 2), ("pytorch_model.bin", 4), ("G.pkl", 2)):
        options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": not old_format}
        torch.save({"weight": torch.ones(2)}, tmp_path / name, **options)
        require_model_file(tmp_path / name)
        (tmp_path / name).write_bytes(pickle.dumps({"weight": [1.0]}))
        with pytest.raises(ModelError, match=r"is not a model file|can run its code"):
            require_model_file(tmp_path / name)


def test_paths_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    spatialgan.export(TownProcess(), TOWN_CARD, "~/g.onnx")
    assert spatialgan.load_model("~/g.onnx", "~/g.toml").files == (tmp_path / "g.onnx", tmp_path / "g.toml")


def test_one_process_serves_file_after_file_and_each_gives_its_own_output(tmp_path):
    paths = [export_town_process(tmp_path / f"{use}.onnx", use=use) for use in (0.0, 1.0, 0.5)]
    outputs, processes = [], set()
    for path in paths:
        model = spatialgan.load_model(path)
        outputs.append(model.network.run(CONDITION, 0, 1))
        processes.add(model.network.source._child.process.pid)
        del model
    assert len(processes) == 1
    assert not np.allclose(outputs[0], outputs[1])
    np.testing.assert_allclose(outputs[2], (outputs[0] + outputs[1]) / 2, rtol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is only set on Linux")
def test_a_triage_does_not_start_a_process_for_each_file(tmp_path, town, monkeypatch):
    started = []
    start = sandbox._Child
    monkeypatch.setattr(sandbox, "_Child", lambda: started.append(start()) or started[-1])
    paths = [export_town_process(tmp_path / f"{number}.onnx") for number in range(3)]
    assert [each.verdict for each in spatialgan.triage(paths, town, workers=spatialgan.Workers(1)).diagnoses] == [
        "healthy"
    ] * 3
    assert len(started) <= 1


def test_the_sandbox_starts_under_a_hard_limit_on_memory(tmp_path):
    path = export_town_process(tmp_path / "g.onnx")
    script = "import sys, spatialgan; print(spatialgan.load_model(sys.argv[1]).card.channels)"
    limited = ["bash", "-c", 'ulimit -d 4000000; exec "$@"', "-", sys.executable, "-c", script, path]
    assert subprocess.run(limited, capture_output=True, text=True, check=False).stdout == "6\n"


def test_external_safetensors(tmp_path):
    module = ResNet(6, 4, 2)
    safetensors.torch.save_file(module.state_dict(), tmp_path / "g.safetensors")
    model = spatialgan.load_model(tmp_path / "g.safetensors", TOWN_CARD)
    np.testing.assert_allclose(model.network.run(CONDITION, 0, 1)[0], one_by_one(module), atol=1e-4)


@pytest.mark.parametrize("function", [os.mkdir, pathlib.Path.mkdir, eval])
def test_no_file_runs_its_code(tmp_path, function):
    mark = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return function, (f"__import__('os').mkdir('{mark}')" if function is eval else str(mark),)

    torch.save({"weights": ResNet(6, 4, 1).state_dict(), "extra": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(ModelError, match=r"no file may run code|without running it"):
        read_checkpoint(tmp_path / "trap.pth")
    assert not mark.exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_cannot_be_loaded_is_refused_with_a_recipe(tmp_path):
    module = nn.Sequential(nn.Conv2d(6, 1, 1))
    torch.save(module, tmp_path / "whole.pt")
    torch.jit.script(module).save(tmp_path / "script.pt")
    torch.save(module.state_dict(), tmp_path / "unknown.pt")
    for name, cause in {"whole": "pickled module", "script": "TorchScript", "unknown": "other than pix2pix"}.items():
        with pytest.raises(ModelError, match=f"{cause}.*spatialgan.export"):
            run_weights(tmp_path / f"{name}.pt")
    torch.save(PatchGan(7, 4).state_dict(), tmp_path / "other.pth")
    torch.save({"losses": [1.0]}, tmp_path / "log.pth")
    for name in ("other", "log"):
        with pytest.raises(NotAGeneratorError):
            run_weights(tmp_path / f"{name}.pth")


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


FREE = {"input_names": ["c", "z"], "dynamic_axes": {name: {0: "n", 2: "h", 3: "w"} for name in "cz"}}
GRAPHS = {
    "field of free size": (lambda c, z: c[:, 2:3] + 0.1 * z[:, :1], [BLANK, torch.zeros(1, 2, 64, 64)], FREE),
    "vector first": (lambda z, c: c[:, 2:3] + 0.1 * z[:, :1, None, None], [torch.zeros(1, 16), BLANK], {}),
    "channels last": (lambda c, z: c[..., 2:3] + 0.1 * z, [BLANK.permute(0, 2, 3, 1), torch.zeros(1, 64, 64, 1)], {}),
    "fixed batch": (lambda c, z: c[:, 2] + 0.1 * z[:, 0], [torch.zeros(3, 6, 64, 64), torch.zeros(3, 1, 64, 64)], {}),
    "one step of time": (
        lambda c, z: c[..., 2:3] + 0.1 * z,
        [BLANK.permute(0, 2, 3, 1)[None], torch.zeros(1, 1, 64, 64, 1)],
        {},
    ),
    "dropout": (lambda c: c[:, 2:3] + 0.1 * nn.functional.dropout(c[:, 3:4]), [BLANK], {}),
    "random node": (lambda c: c[:, 2:3] + 0.1 * torch.randn_like(c[:, :1]), [BLANK], {}),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_onnx_noise_varies_by_draw_and_repeats_by_seed(tmp_path, name):
    function, inputs, options = GRAPHS[name]
    path = export_onnx(Wrapped(function).train(), tmp_path / "g.onnx", *inputs, **options)
    if name == "random node":
        model = onnx.load(path)
        next(node for node in model.graph.node if "Random" in node.op_type).attribute.append(
            onnx.helper.make_attribute("seed", 1.0)
        )
        onnx.save(model, path)
    run = OnnxGraph(path, 1).bind(CARD).run
    draws = run(CONDITION, 1, 2)
    assert draws.shape == (2, 2, 1, 64, 64)
    assert np.abs(draws[0, :, 0] - CONDITION[:, 2]).max() < 0.6
    assert not np.allclose(draws[0], draws[1])
    assert not np.allclose(draws, run(CONDITION, 2, 2))
    np.testing.assert_array_equal(draws, run(CONDITION, 1, 2))


def test_a_graph_reads_data_files_beside_it_and_no_others(tmp_path):
    (tmp_path / "models").mkdir()
    path = export_town_process(tmp_path / "models" / "g.onnx")
    wanted = OnnxGraph(path, 1).bind(CARD).run(CONDITION, 0, 1)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="g.onnx.data", size_threshold=0)
    np.testing.assert_array_equal(OnnxGraph(path, 1).bind(CARD).run(CONDITION, 0, 1), wanted)
    data, before = path.with_name("g.onnx.data"), model_hash(path)
    data.write_bytes(bytes(data.stat().st_size))
    assert model_hash(path) != before
    data.rename(tmp_path / "g.onnx.data")
    for location in ("g.onnx.data", "../g.onnx.data", str(tmp_path / "g.onnx.data")):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ModelError, match="not a file beside it"):
            OnnxGraph(path, 1)


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MODEL_CALL_SECONDS", 0.02, "took more than"), ("MODEL_MEMORY_BYTES", 2**20, "needed more than")],
)
def test_a_model_past_its_limits_is_stopped(tmp_path, monkeypatch, limit, value, cause):
    def laborious(condition):
        large = condition[0, 0].repeat(40, 40)
        return condition[:, :1] + (large @ large @ large).mean()

    model = spatialgan.load_model(export_onnx(Wrapped(laborious), tmp_path / "g.onnx", BLANK))
    monkeypatch.setattr(spatialgan.limits, limit, value)
    with pytest.raises(ModelError, match=cause):
        model.network.run(CONDITION, 0, 1)


@pytest.mark.filterwarnings("ignore")
def test_export_and_assert_healthy(tmp_path, town):
    path = spatialgan.export(TownProcess(), TOWN_CARD, tmp_path / "mine.onnx")
    assert spatialgan.assert_healthy(path, town).conditioning.gain == pytest.approx(1, abs=0.1)
    with pytest.raises(AssertionError, match="flat: The output ignores"):
        spatialgan.assert_healthy(TownProcess(use=0.0), town, TOWN_CARD)


def test_a_factory_builds_the_network_for_plain_weights(tmp_path):
    trained = TownProcess()
    trained.levels.data[0, 1:] = trained.levels.data[0, 1:].flip(0)
    torch.save({"model": trained.state_dict()}, tmp_path / "mine.pt")
    write_toml(tmp_path / "card.toml", **TOWN_CARD)
    arguments = ["diagnose", tmp_path / "mine.pt", "--data", "demo", "--json", "--save-fix", tmp_path / "mine.toml"]
    (found,) = json.loads(run_command(*arguments, "--factory", "tests.making:TownProcess").stdout)
    assert found["verdict"] == "inverted"
    assert load_card(tmp_path / "mine.toml").inputs[0].classes == (1, 5, 4, 3, 2)
    write_toml(tmp_path / "card.toml", factory="tests.making:TownProcess", **TOWN_CARD)
    with pytest.raises(ModelError, match="unknown key 'factory'"):
        load_card(tmp_path / "card.toml")


@given(classes=st.permutations([3, 10, 512]), mean=st.floats(-9, 9), std=st.floats(0.1, 9), seed=st.integers(0, 99))
def test_codings(classes, mean, std, seed):
    codes = np.random.default_rng(seed).choice([3, 10, 512, 7, np.nan], (1, 1, 8, 8)).astype("float32")
    tiles = Scene(codes, codes[:, :0], *[np.ones((1, 8, 8), bool)] * 4)
    colours = [(255, 0, 9), (0, 128, 9), (1, 2, 3)]
    scaled = {"covariate": "a", "mean": mean, "std": std}
    inputs = [
        {"covariate": "a", "classes": classes},
        scaled | {"classes": classes, "coding": "index"},
        scaled | {"classes": classes, "palette": colours},
        scaled,
    ]
    condition = encode(Card(tile=8, inputs=inputs), tiles, ["a"])[0]
    for channels, code in zip(condition.reshape(8, -1).T, codes.ravel(), strict=True):
        position = classes.index(code) if code in classes else None
        coded = [0] * 4 if position is None else [(value - mean) / std for value in (position, *colours[position])]
        expected = [*(code == each for each in classes), *coded, np.nan_to_num((code - mean) / std)]
        np.testing.assert_allclose(channels, expected, rtol=1e-4, atol=1e-4)


def test_tanh_and_log_outputs():
    output = Card(**TOWN_CARD | {"output": {"scale": 2, "offset": 2, "transform": "log1p"}}).output
    np.testing.assert_allclose(decode(output, np.array([-1.0, 0.0, 1.0])), [0, np.expm1(2), np.expm1(4)])


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("200_net_G.pth", 200),
        ("epoch=9-step=2500.ckpt", 2500),
        ("G_epoch12.pt", 12),
        ("pix2pix_unet.pth", None),
        ("latest_net_G.pth", None),
    ],
)
def test_steps_in_names(name, step):
    assert step_in_name(pathlib.Path(name)) == step
