"""`generate` for every kind of target and for stacks, with external models."""

import numpy as np
import pytest
import rasterio
import torch
import xarray as xr

import spatialgan
from spatialgan.errors import ModelError, OutputError
from tests.making import covariate, north_up, read_raster, write_raster, write_toml

CARD = {"tile": 16, "inputs": [{"covariate": "forcing"}]}
FORCING = np.random.default_rng(0).integers(-3, 4, (5, 20, 24)).astype("float32")


def unchanged(condition):
    return condition


@pytest.mark.parametrize("with_target", [False, True])
@pytest.mark.parametrize("name", ["out.tif", "out.nc"])
def test_a_signed_field_keeps_its_sign_and_its_minus_ones(tmp_path, name, with_target):
    forcing = np.where(FORCING[0] == 3, np.nan, FORCING[0])
    target = {"target": forcing, "kind": "continuous"} if with_target else {}
    dataset = spatialgan.dataset_from_arrays(
        {"forcing": forcing}, transform=north_up(), crs=rasterio.CRS.from_epsg(32632), **target
    )
    made = spatialgan.generate(unchanged, dataset, tmp_path / name, card=CARD)
    with rasterio.open(made.path) as raster:
        np.testing.assert_allclose(raster.read(1, masked=True).filled(np.nan), forcing, atol=1e-6)
        assert (raster.crs, raster.transform) == (dataset.grid.crs, north_up())
    assert made.kind == "continuous"


def test_negative_counts_are_cut_off_and_said_to_be(tmp_path):
    dataset = spatialgan.dataset_from_arrays({"forcing": FORCING[0]}, np.abs(FORCING[0]), kind="count")
    made = spatialgan.generate(unchanged, dataset, tmp_path / "out.tif", card=CARD)
    np.testing.assert_array_equal(read_raster(made.path)[0], FORCING[0].clip(0))
    assert "were written as 0" in made.notes[0]


def test_classes_are_written_as_codes(tmp_path):
    codes = np.select([FORCING[0] < 0, FORCING[0] == 0], [-1, 0], 40_000)
    forbidden = np.arange(24) < np.full((20, 1), 2)
    dataset = spatialgan.dataset_from_arrays(
        {"forcing": FORCING[0]}, codes, kind="categorical", classes={-1: "open water"}, forbidden=forbidden
    )
    card = CARD | {"output": {"classes": [-1, 0, 40_000]}}

    def scores(condition):
        return torch.cat([-condition, torch.full_like(condition, 0.5), condition], 1)

    with xr.open_dataset(spatialgan.generate(scores, dataset, tmp_path / "out.nc", card=card).path) as file:
        np.testing.assert_array_equal(file.samples[0], np.where(forbidden, np.nan, codes))
        assert file.samples.flag_meanings == "open_water class_0 class_40000"
    for options in ({"samples": 4, "quantiles": []}, {"total": 5}, {"points": tmp_path / "points.csv"}):
        with pytest.raises(OutputError, match=r"(?i)classes|categorical"):
            spatialgan.generate(scores, dataset, tmp_path / "out.tif", card=card, **options)
    with pytest.raises(ModelError, match="no class codes"):
        spatialgan.generate(scores, dataset, tmp_path / "out.tif", card=CARD)


@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("time", "lon", "lat")])
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_stack_is_written_in_the_targets_names_order_and_units(tmp_path, order, calendar):
    coordinates = {
        "time": xr.date_range("2020-02-27", periods=5, calendar=calendar),
        "lat": ("lat", 50 + np.arange(20) / 4, {"units": "degrees_north"}),
        "lon": ("lon", 340 + np.arange(24) / 4, {"units": "degrees_east"}),
    }
    forcing = xr.DataArray(FORCING, coordinates, ("time", "lat", "lon")).transpose(*order)
    xr.Dataset({"forcing": forcing, "t2m": (forcing + 280).assign_attrs(units="K")}).to_netcdf(tmp_path / "in.nc")
    file = write_toml(
        tmp_path / "dataset.toml",
        target={"path": "in.nc", "variable": "t2m", "kind": "continuous"},
        covariates=[covariate("forcing", path="in.nc", variable="forcing")],
    )
    card = CARD | {"output": {"offset": 280}}
    spatialgan.generate(unchanged, file, tmp_path / "out.nc", card=card, samples=2)
    with xr.open_dataset(tmp_path / "out.nc") as made, xr.open_dataset(tmp_path / "in.nc") as observed:
        assert (made.t2m.dims, made.t2m.units, made.sizes["member"]) == (("member", *order), "K", 2)
        xr.testing.assert_allclose(made.t2m.isel(member=1).reset_coords(drop=True), observed.t2m)
        assert list(made.data_vars) == ["t2m"]


def test_scenes_and_bands_get_their_own_layers_and_noise(tmp_path):
    dataset = spatialgan.dataset_from_arrays({"forcing": FORCING})

    def two_bands(condition):
        return torch.cat([condition, torch.randn_like(condition)], 1)

    made = spatialgan.generate(two_bands, dataset, tmp_path / "out.tif", card=CARD, samples=2)
    layers = read_raster(made.path).reshape(2, 5, 2, 20, 24)
    assert made.bands[13] == "sample 2: 2: band 2"
    np.testing.assert_allclose(layers[1, :, 0], FORCING, atol=1e-5)
    assert np.abs(np.corrcoef(layers[:, :, 1].reshape(10, -1)) - np.eye(10)).max() < 0.2
    with xr.open_dataset(
        spatialgan.generate(two_bands, dataset, tmp_path / "out.nc", card=CARD, samples=2).path
    ) as file:
        np.testing.assert_array_equal(file.samples, layers)


def test_tiles_from_different_places_are_not_given_one_place(tmp_path):
    for index in range(2):
        write_raster(tmp_path / f"tile_{index}.tif", FORCING[index] + 3, north_up(origin=(10_000 * index, 0)))
    file = write_toml(tmp_path / "dataset.toml", covariates=[covariate("forcing", path="tile_*.tif")])
    made = spatialgan.generate(unchanged, file, tmp_path / "out.tif", card=CARD, points=tmp_path / "points.csv")
    with rasterio.open(made.path) as raster:
        assert raster.crs is None and "different places" in made.notes[0]
    x, scene = np.loadtxt(made.points, delimiter=",", skiprows=1, usecols=(0, 3)).T
    np.testing.assert_array_equal(x // 10_000, scene)
