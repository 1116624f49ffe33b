"""The manual's recipes run as they are written, on stand-ins for the reader's files, and find what was planted."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

import spatialgan
from benchmarks.pix2pix import UNet
from spatialgan.models.loading import load_card
from tests.making import run_here

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text("utf-8")
RECIPES = {section.split("\n")[0]: section for section in PAGE.split("\n## ")[1:]}
NETWORK = """
import torch, xarray
from torch.nn import functional


class Downscaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lapse = torch.nn.Parameter(torch.ones(1))

    def forward(self, low_res, static, z):
        smooth = functional.interpolate(low_res, scale_factor=4, mode="bilinear")
        fine = smooth - self.lapse * static + 0.1 * torch.cat([z, static], 1)[:, :1]
        return fine + functional.interpolate(low_res - functional.avg_pool2d(fine, 4), scale_factor=4)


def predict(coarse):
    static = torch.tensor(xarray.load_dataarray("elevation.nc").values / 500).expand(len(coarse), 1, -1, -1)
    fine = Downscaler()((torch.tensor(coarse)[:, None] - 280) / 3, static, torch.randn(static.shape))
    return (fine[:, 0] * 3 + 280).detach().numpy()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    yield
    sys.modules.pop("network", None)


def follow(recipe, files_only=False):
    """Write its files and run its scripts and commands, in order. Gives each command's diagnoses."""
    results = []
    for language, name, text in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', RECIPES[recipe], re.DOTALL):
        if name:
            Path(name).write_text(text)
        if language == "python" and not files_only:
            runpy.run_path(name)
        if language == "bash" and not files_only:
            done = run_here(*shlex.split(text)[1:], "--json", "--workers", 1)
            assert done.returncode in (0, 1), done.stderr
            results.append(json.loads(done.stdout))
    return results


def fields(random, *shape, smoothness):
    cells = gaussian_filter(random.normal(size=shape), smoothness, axes=(-2, -1), mode="wrap")
    return (cells / cells.std()).astype("float32")


def test_a_pix2pix_folder():
    random = np.random.default_rng(0)
    classes = np.digitize(fields(random, 5, 64, 64, smoothness=5), [-0.5, 0.5])
    maps = np.array([[0, 80, 200], [20, 120, 60], [230, 60, 40]])[classes]
    views = np.array([[30, 50, 110], [60, 130, 50], [200, 190, 170]])[classes] + random.normal(0, 12, maps.shape)
    pairs = np.concatenate([maps, views.clip(0, 255)], 2).astype("uint8")
    for name in ("datasets/maps/val", "checkpoints/maps"):
        Path(name).mkdir(parents=True)
    for number, pair in enumerate(pairs):
        Image.fromarray(pair).save(f"datasets/maps/val/{number}.png")
    network = UNet(3, 8, 6)
    network.model.model[3] = nn.ConvTranspose2d(16, 3, 4, 2, 1)
    torch.save(network.state_dict(), "checkpoints/maps/100_net_G.pth")
    optimiser = torch.optim.Adam(network.parameters(), 1e-2)
    for pair in (torch.tensor(pairs).movedim(-1, 1) / 127.5 - 1).repeat(70, 1, 1, 1).split(1):
        optimiser.zero_grad()
        (network(pair[..., :64]) - pair[..., 64:]).abs().mean().backward()
        optimiser.step()
    torch.save(network.state_dict(), "checkpoints/maps/200_net_G.pth")
    torch.save({"netD.0.weight": torch.ones(1, 6, 4, 4)}, "checkpoints/maps/200_net_D.pth")

    (guessed,), both = follow("A pix2pix folder")
    card, written = load_card(guessed["guess"]["card"]), load_card("checkpoints/maps/card.toml")
    assert (card.inputs, card.output) == (written.inputs, written.output)
    untrained, trained = sorted(both, key=lambda diagnosis: diagnosis["step"])
    assert untrained["shape"] in ("flat", "unrelated", "weak", "inverted")
    assert trained["shape"] == guessed["shape"] == "collapsed"  # an L1 loss leaves out the views' own noise


def write_weather():
    random = np.random.default_rng(0)
    times, rows, columns = xr.date_range("2020-01-01", periods=48, freq="2D"), 55 - np.arange(32) / 4, np.arange(48) / 4
    place = {"lat": ("lat", rows, {"units": "degrees_north"}), "lon": ("lon", columns, {"units": "degrees_east"})}
    elevation = xr.DataArray(
        600 + 200 * fields(random, 32, 48, smoothness=1.5), place, ("lat", "lon"), name="elevation"
    )
    elevation.to_netcdf("elevation.nc")
    Path("network.py").write_text(NETWORK)
    network = runpy.run_path("network.py")
    torch.save(network["Downscaler"]().state_dict(), "downscaler.pt")
    values = network["predict"](280 + 3 * fields(random, 48, 8, 12, smoothness=1.5))
    fine = xr.DataArray(values, {"time": times, **place}, ("time", "lat", "lon"), name="t2m", attrs={"units": "K"})
    fine[8:].to_netcdf("fine_test.nc")
    fine.coarsen(lat=4, lon=4).mean(keep_attrs=True).to_netcdf("coarse.nc")


def test_a_downscaling_model(capsys):
    write_weather()
    ((diagnosis,),) = follow("A downscaling model")
    assert diagnosis["verdict"] == capsys.readouterr().out.split()[0] == "healthy"
    assert spatialgan.diagnose("exported.onnx", "test.toml").verdict == "healthy"


def test_saved_samples():
    write_weather()
    follow("A downscaling model", files_only=True)
    ((diagnosis,),) = follow("Saved samples")
    assert diagnosis["verdict"] == "healthy"
    members = xr.load_dataarray("samples.nc").values
    assert spatialgan.diagnose_ensemble(members + 2, "test.toml").findings[0].kind == "total"


@pytest.mark.parametrize("name", ["uk_temperature/test", "canopy/dataset", "berlin_tiles/dataset"])
def test_a_blind_model_and_its_saved_samples_are_caught_on_real_data(shared, name):
    dataset = spatialgan.load_dataset(shared / f"data/{name}.toml")
    scenes = dataset.study.mosaic.tiles([panel.place for panel in dataset.study.panels])
    card = {"tile": scenes.inside.shape[1:], "inputs": [{"covariate": each} for each in dataset.names]}

    def blind(condition):
        return torch.tensor(np.random.choice(scenes.target.ravel(), condition[:, :1].shape))  # noqa: NPY002

    members = spatialgan.load_model(blind, card).rates(scenes, dataset.names, 0, 8)
    for diagnosis in (spatialgan.diagnose(blind, dataset, card), spatialgan.diagnose_ensemble(members, dataset)):
        assert diagnosis.verdict == "flat"
        assert diagnosis.scores.skill < 0
