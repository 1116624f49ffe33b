"""Right answers on the public data sets and the external checkpoints in ../shared."""

import json
import tomllib

import numpy as np
import pytest
import rasterio

import spatialgan
from spatialgan.errors import DataError
from tests.making import covariate, run_command, write_toml


def dataset(shared, name):
    return spatialgan.load_dataset(shared / "data" / name / "dataset.toml")


def test_totals(shared, tmp_path):
    assert dataset(shared, "bei").census.target_total == 3604
    fires = dataset(shared, "fires").census
    assert (fires.target_total, fires.dropped) == (8457, {"outside the region": 31})
    folder = shared / "data" / "muenster"
    points = {"path": str(folder / "buildings_cells.csv"), "crs": "EPSG:3035", "weight": "buildings", "cell_size": 100}
    landuse = covariate("landuse", "categorical", path=str(folder / "landuse_clc5.tif"))
    from_points = spatialgan.load_dataset(write_toml(tmp_path / "d.toml", target=points, covariates=[landuse]))
    for data, total in (
        (dataset(shared, "muenster"), 51_152),
        (from_points, 51_152),
        (dataset(shared, "sao_miguel"), 145_603),
    ):
        assert round(data.census.target_total + sum(data.census.dropped.values())) == total


def test_real_signals_are_found(shared):
    slope = spatialgan.check(dataset(shared, "bei")).covariates[1]
    assert slope.usable and not slope.article_usable
    berlin = spatialgan.check(dataset(shared, "berlin"))
    assert berlin.covariates[0].usable
    assert not any(each.looks_derived for each in berlin.covariates)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (name, {})
        for name in (
            "rotated.tif",
            "2d_test.tif",
            "float_nan.tif",
            "cog_nodata_nan.tif",
            "float_raster_with_nodata.tif",
            "nlcd2011.tif",
            "big_int_arc_file.asc",
        )
    ]
    + [
        ("cog_uint8_rgb_mask.tif", {"band": 2}),
        ("cog_scale.tif", {"band": 1}),
        ("PLANET_SCOPE_3D.nc", {"variable": "green", "band": 1}),
    ],
)
def test_awkward_rasters_are_read(shared, tmp_path, name, options):
    path = shared / "data" / "awkward_rasters" / name
    data = spatialgan.load_dataset(
        write_toml(tmp_path / "d.toml", covariates=[covariate("band", path=str(path), **options)])
    )
    with rasterio.open(f"netcdf:{path}:green" if "variable" in options else path) as raster:
        band = options.get("band", 1)
        expected = (
            raster.read(band, masked=True).astype(float).filled(np.nan) * raster.scales[band - 1]
            + raster.offsets[band - 1]
        )
        expected = expected[::-1] if raster.transform.e > 0 else expected
    np.testing.assert_allclose(data.study.mosaic.covariates[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("all-nodata.tif", {"band": 1}, "no data anywhere"),
        ("cog_gcps_ovr.tif", {}, "ground control points"),
        ("PLANET_SCOPE_3D.nc", {}, "variables blue, green"),
    ],
)
def test_awkward_rasters_that_cannot_serve(shared, tmp_path, name, options, cause):
    file = write_toml(
        tmp_path / "d.toml",
        covariates=[covariate("band", path=str(shared / "data" / "awkward_rasters" / name), **options)],
    )
    with pytest.raises(DataError, match=cause):
        _ = spatialgan.load_dataset(file).study


def test_every_external_checkpoint_gets_its_answer(shared):
    done = run_command("diagnose", shared / "checkpoints", "--data", shared / "data/berlin/dataset.toml", "--json")
    found = {row["model"].rsplit("/", 1)[1]: row for row in json.loads(done.stdout)}
    expected = tomllib.loads((shared / "checkpoints/expected.toml").read_text())
    assert (done.returncode, found.keys()) == (1, expected.keys())
    for name, right in expected.items():
        row, fix = found[name], (found[name]["data_path_fix"] or {}).get("covariate", "")
        assert row["verdict"] in right.get("verdict", [row["verdict"]]), name
        assert row["shape"] in right.get("shape", [row["shape"]]), name
        assert "first" not in right or row["findings"][0]["kind"] in right["first"], name
        assert (row["verdict"] == "healthy") == name.startswith("healthy"), name
        assert set(right.get("fails", ())) <= set(row["failed_checks"]), name
        assert not set(right.get("passes", ())) & set(row["failed_checks"]), name
        assert fix == right.get("fix", ""), name
    assert found["classes_reversed.onnx"]["data_path_fix"]["change"] == "class order reversed"


def test_a_model_trained_on_berlin_is_healthy(shared, tmp_path):
    berlin = dataset(shared, "berlin")
    found = spatialgan.diagnose(spatialgan.train(berlin, tmp_path / "run", steps=400).model_path, berlin)
    assert (found.verdict, found.conditioning.held_out) == ("healthy", True)
    elsewhere = shared / "data" / "muenster" / "landuse_clc5.tif"
    with rasterio.open(elsewhere) as raster:
        landuse = raster.read(1, masked=True).astype(float).filled(np.nan)
    covariates = {"landuse": landuse, "transit_distance": 0 * landuse + 900, "water_percent": 0 * landuse}
    target = dataset(shared, "muenster").study.mosaic.target
    muenster = spatialgan.dataset_from_arrays(covariates, target, legends={"landuse": {}})
    there = spatialgan.diagnose(tmp_path / "run", muenster)
    assert there.findings[0].kind == "out-of-range" and "longer" not in there.advice.remedy


def test_a_small_heavy_tailed_hold_out_does_not_condemn_a_sane_model(shared, tmp_path):
    island = dataset(shared, "sao_miguel")
    found = spatialgan.diagnose(spatialgan.train(island, tmp_path / "run", steps=400).model_path, island)
    assert (found.verdict, found.conditioning.held_out) == ("healthy", False)
