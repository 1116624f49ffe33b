import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from affine import Affine
from PIL import Image

import spatialgan
from spatialgan.data.samples import open_samples
from spatialgan.data.windows import Window
from spatialgan.errors import DataError
from tests.making import covariate, north_up, write_raster, write_toml

MEMBERS = np.random.default_rng(0).normal(size=(4, 6, 20, 24)).astype("float32")  # stored south first
PLACES = {"time": pd.date_range("2020-01-01", periods=6), "lat": 40 + np.arange(20) / 4, "lon": np.arange(24) / 4 - 3}
LABELLED = xr.DataArray(MEMBERS, {"member": range(4)} | PLACES, name="t")


@pytest.fixture(scope="module")
def stack():
    return spatialgan.dataset_from_arrays({"a": LABELLED[0]}, LABELLED[1], kind="continuous")


def everything(saved, dataset):
    return np.stack([saved.read(dataset.grid.whole, scene) for scene in range(len(dataset.scenes))], 1)


def saved_as(way, folder):
    path = folder / f"samples.{way.split()[0]}"
    match way:
        case "array":
            return MEMBERS
        case "tensor with a band":
            return torch.tensor(MEMBERS[:, :, None], requires_grad=True)
        case "bands last":
            return MEMBERS[..., None]
        case "xarray in another order":
            return LABELLED.rename(member="sample").transpose("lon", "time", "sample", "lat")[:, ::-1, :, ::-1]
        case "npy":
            np.save(path, MEMBERS)
        case "npz":
            np.savez(path, truth=MEMBERS[0], fake=MEMBERS, lat=PLACES["lat"])
        case "pt":
            torch.save({"samples": torch.tensor(MEMBERS), "step": 3}, path)
        case "nc with more times and longitudes to 360":
            more = LABELLED.reindex(time=pd.date_range("2019-12-29", periods=12))
            more.assign_coords(lon=more.lon % 360).to_dataset().assign(observed=LABELLED[0]).to_netcdf(path)
        case "zarr":
            LABELLED.rename(member="draw").to_zarr(path, consolidated=False)
        case "h5":
            xr.DataArray(MEMBERS, name="x").to_netcdf(path, engine="h5netcdf")
        case "tif":
            write_raster(path, MEMBERS, Affine(0.25, 0, -3.125, 0, 0.25, 39.875), "EPSG:4326")
    return path


@pytest.mark.parametrize(
    "way",
    [
        *("array", "tensor with a band", "bands last", "xarray in another order"),
        *("npy", "npz", "pt", "nc with more times and longitudes to 360", "zarr", "h5", "tif"),
    ],
)
def test_every_way_of_saving_gives_the_same_members(stack, tmp_path, way):
    saved = open_samples(saved_as(way, tmp_path), stack)
    assert (saved.members, saved.bands, bool(saved.fingerprint)) == (4, 1, any(tmp_path.iterdir()))
    np.testing.assert_array_equal(everything(saved, stack)[:, :, 0], MEMBERS[:, :, ::-1])
    assert np.isnan(saved.read(Window(-2, 0, 4, 4), 3)[:, :, :2]).all()


def test_one_member_needs_no_axis(stack):
    for samples in (MEMBERS[1], LABELLED[1]):
        saved = open_samples(samples, stack)
        np.testing.assert_array_equal(saved.read(stack.grid.whole, 2)[0], stack.read(stack.grid.whole, 2).target)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (MEMBERS[:, :5], r"needs \(members, 6 scenes, 20 rows, 24 columns\)"),
        (MEMBERS.swapaxes(0, 1), r"the shape is \(6, 4, 20, 24\)"),
        (LABELLED.assign_coords(time=pd.date_range("2021", periods=6)), "no time in common"),
        (LABELLED.assign_coords(lat=LABELLED.lat + 1), "save the samples on the data set's grid"),
        ("nowhere.npy", "no samples at nowhere.npy"),
    ],
)
def test_a_mismatch_is_named(stack, samples, message):
    with pytest.raises(DataError, match=message):
        open_samples(samples, stack)


def test_samples_of_some_scenes_are_diagnosed_on_those(tmp_path):
    """Four members a tile, of a model that is right; the tiles that have no sample follow another rule."""
    random = np.random.default_rng(0)
    for at in range(30):
        band, place = random.normal(size=(24 + at % 3, 24)), north_up(100, (9000 * at, 5e6))
        write_raster(tmp_path / f"x{at}.tif", band, place)
        write_raster(tmp_path / f"y{at}.tif", random.poisson(np.exp(band if at % 3 else -band)).astype("int16"), place)
        if at % 3:
            write_raster(tmp_path / f"s{at}.tif", random.poisson(np.exp(band), (4, *band.shape)).astype("int16"), place)
    file = write_toml(tmp_path / "d.toml", target={"path": "y*.tif"}, covariates=[covariate("x", path="x*.tif")])
    saved = open_samples(tmp_path / "s*.tif", spatialgan.load_dataset(file))
    assert (saved.members, len(saved.scenes)) == (4, 20)
    diagnosis = spatialgan.diagnose_ensemble(tmp_path / "s*.tif", file)
    assert diagnosis.verdict == "healthy"
    assert any(
        "10 scene(s)" in note and "no sample and are left out: 0, 3, 6" in note for note in diagnosis.assumptions
    )


@pytest.mark.parametrize("days", [[1, 4], [3]])
def test_samples_of_some_times_keep_their_times(stack, days):
    saved, narrowed = open_samples(LABELLED[:, days], stack).with_their_scenes(stack)
    assert narrowed.scenes == tuple(f"2020-01-0{day + 1}" for day in days) and narrowed != stack
    np.testing.assert_array_equal(
        everything(saved, narrowed)[1, -1], narrowed.read(stack.grid.whole, len(days) - 1).target
    )


def test_a_geotiff_of_several_bands_and_byte_members(tmp_path):
    counts = np.random.default_rng(0).poisson(2, (2, 2, 20, 24)).astype("uint8")
    write_raster(tmp_path / "target.tif", counts[0])
    write_raster(tmp_path / "a.tif", MEMBERS[0, 0])
    file = write_toml(tmp_path / "d.toml", target={"path": "target.tif"}, covariates=[covariate("a")])
    dataset = spatialgan.load_dataset(file)
    saved = open_samples(write_raster(tmp_path / "s.tif", counts, north_up()), dataset)
    np.testing.assert_array_equal(saved.read(dataset.grid.whole), counts)
    with pytest.raises(DataError, match="not whole samples"):
        open_samples(tmp_path / "a.tif", dataset)


def test_probabilities_and_colours_become_codes(tmp_path):
    index = np.random.default_rng(0).integers(0, 3, (3, 20, 24))
    codes, palette = np.array([10, 20, 30]), np.array([[255, 0, 0], [0, 90, 200], [250, 250, 250]], "uint8")
    Image.fromarray(palette[index[0]]).save(tmp_path / "target.png")
    np.save(tmp_path / "a.npy", MEMBERS[0, 0])
    (tmp_path / "legend.csv").write_text("code,label,color\n10,a,#ff0000\n20,b,#005ac8\n30,c,#fafafa\n")
    target = {"path": "target.png", "legend": "legend.csv"}
    dataset = spatialgan.load_dataset(
        write_toml(tmp_path / "d.toml", target=target, covariates=[covariate("a", path="a.npy")])
    )
    shares = np.moveaxis(np.eye(3)[index] * 0.7 + 0.1, -1, 1)
    for samples in (codes[index], shares, palette[index], np.moveaxis(palette[index], -1, 1) / 127.5 - 1):
        np.testing.assert_array_equal(open_samples(samples, dataset).read(dataset.grid.whole)[:, 0], codes[index])
    for one in (shares[0], tmp_path / "target.png"):
        np.testing.assert_array_equal(open_samples(one, dataset).read(dataset.grid.whole)[:, 0], codes[index[:1]])
