import socket

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

import spatialgan
from spatialgan.data.windows import Window
from spatialgan.errors import DataError
from tests.making import ORIGIN, covariate, north_up, write_raster, write_toml, write_town

VALUES = np.random.default_rng(0).integers(1, 9, (24, 30)).astype("float32")


def load(folder, kind="continuous", target=VALUES, **more):
    write_raster(folder / "target.tif", target)
    file = write_toml(
        folder / "dataset.toml", target={"path": "target.tif"}, covariates=[covariate("band", kind, **more)]
    )
    return spatialgan.load_dataset(file)


def aligned(folder, **options):
    return load(folder, **options).study.mosaic.covariates[0]


@given(factor=st.integers(1, 5), seed=st.integers(0, 99), south_up=st.booleans(), rim=st.integers(0, 3))
def test_finer_pixels_give_their_mean_and_their_majority(tmp_path_factory, factor, seed, south_up, rim):
    folder, random = tmp_path_factory.mktemp("fine"), np.random.default_rng(seed)
    fine = VALUES.repeat(factor, 0).repeat(factor, 1)
    if factor > 1:
        fine[::factor, ::factor] = random.integers(1, 9, VALUES.shape)
    size = 100 / factor
    stored, transform = np.pad(fine, rim), north_up(size, (ORIGIN[0] - rim * size, ORIGIN[1] + rim * size))
    if south_up:
        stored, transform = stored[::-1], transform @ Affine.translation(0, len(stored)) @ Affine.scale(1, -1)
    write_raster(folder / "band.tif", stored, transform)
    np.testing.assert_allclose(aligned(folder), fine.reshape(24, factor, 30, factor).mean((1, 3)), rtol=1e-5)
    np.testing.assert_array_equal(aligned(folder, kind="categorical"), VALUES)


@given(row=st.integers(-9, 30), column=st.integers(-9, 30), side=st.integers(1, 20))
def test_a_window_equals_that_part_of_the_whole(tmp_path_factory, row, column, side):
    folder = tmp_path_factory.mktemp("window")
    write_raster(folder / "band.tif", VALUES, Affine(0.002, 0, 8.99, 0, -0.0013, 49.655), "EPSG:4326")
    dataset, window = load(folder), Window(row, column, side, side)
    assert dataset.study.mosaic.inside.mean() > 0.9
    np.testing.assert_array_equal(dataset.read(window).covariates, dataset.study.mosaic.cut(window).covariates)


def test_a_rotated_raster_lands_where_it_lies(tmp_path):
    quarter_turn = Affine(0, 100, ORIGIN[0], -100, 0, ORIGIN[1])
    write_raster(tmp_path / "band.tif", VALUES.T.copy(), quarter_turn)
    np.testing.assert_allclose(aligned(tmp_path), VALUES)


@pytest.mark.parametrize("kind", ["categorical", "continuous"])
def test_one_pixel_is_enough_for_a_cell_also_at_the_files_edge(tmp_path, kind):
    fine = np.full((50, 42), np.nan, "float32")
    fine[3, 4] = fine[12, 41] = 7
    write_raster(tmp_path / "band.tif", fine, north_up(10))
    cells = aligned(tmp_path, kind=kind)
    assert np.argwhere(cells == 7).tolist() == [[0, 0], [1, 4]]
    assert np.isfinite(cells).sum() == 2


@pytest.mark.parametrize("way", ["nodata", "nan", "untagged fill", "mask", "alpha", "ascii", "netcdf", "cog"])
def test_every_way_of_marking_no_data(tmp_path, way):
    hole, path = VALUES == 3, tmp_path / "band.tif"
    if way in ("nan", "untagged fill"):
        write_raster(path, np.where(hole, np.float32(np.nan if way == "nan" else -3.4e38), VALUES))
    elif way == "alpha":
        write_raster(path, np.stack([VALUES, ~hole * 255]).astype("uint8"))
        with rasterio.open(path, "r+") as raster:
            raster.colorinterp = [ColorInterp.gray, ColorInterp.alpha]
    else:
        write_raster(path, VALUES, nodata=None if way == "mask" else 3)
    if way == "mask":
        with rasterio.open(path, "r+") as raster:
            raster.write_mask(~hole)
    name, driver = {"ascii": ("b.asc", "AAIGrid"), "netcdf": ("b.nc", "netCDF"), "cog": ("b.tif", "COG")}.get(
        way, (path.name, None)
    )
    if driver:
        rasterio.shutil.copy(path, tmp_path / name, driver=driver)
    np.testing.assert_array_equal(aligned(tmp_path, path=name), np.where(hole, np.nan, VALUES))


def test_scale_offset_and_the_choice_of_band(tmp_path):
    with rasterio.open(write_raster(tmp_path / "band.tif", np.stack([VALUES, VALUES]).astype("int16")), "r+") as raster:
        raster.scales, raster.offsets = (1, 0.5), (0, 10)
    np.testing.assert_array_equal(aligned(tmp_path, band=2), VALUES / 2 + 10)
    with pytest.raises(DataError, match="has 2 bands; choose one"):
        aligned(tmp_path)


def test_regridding_a_target_conserves_its_total(tmp_path):
    write_raster(tmp_path / "band.tif", VALUES)
    file = write_toml(
        tmp_path / "d.toml", target={"path": "band.tif", "cell_size": 700}, covariates=[covariate("band")]
    )
    dataset = spatialgan.load_dataset(file)
    assert (dataset.grid.height, dataset.grid.width) == (4, 5)
    assert dataset.census.target_total == VALUES.sum()


def test_cells_in_degrees_are_weighed_by_their_area(tmp_path):
    """One density everywhere: counts fall towards the pole, and latitude must not look like a signal."""
    latitude = np.broadcast_to(79.75 - np.arange(120)[:, None] / 2, (120, 60)).astype("float32")
    transform = Affine(0.5, 0, 0, 0, -0.5, 80)
    write_raster(tmp_path / "latitude.tif", latitude, transform, "EPSG:4326")
    counts = np.random.default_rng(0).poisson(200 * np.cos(np.radians(latitude))).astype("int16")
    write_raster(tmp_path / "target.tif", counts, transform, "EPSG:4326")
    file = write_toml(tmp_path / "d.toml", target={"path": "target.tif"}, covariates=[covariate("latitude")])
    means = spatialgan.check(file).covariates[0].means
    assert max(means) / min(means) < 1.02
    assert spatialgan.load_dataset(file).grid.spacing == pytest.approx((55_615, 35_848), rel=1e-4)


def test_a_south_up_covariate_changes_no_result(tmp_path, examples):
    files = [write_town(tmp_path / name) for name in ("north", "south")]
    with rasterio.open(files[1].with_name("landuse.tif")) as raster:
        cells, transform = raster.read(1), raster.transform @ Affine.translation(0, 256) @ Affine.scale(1, -1)
    write_raster(files[1].with_name("landuse.tif"), cells[::-1], transform)
    north, south = (spatialgan.diagnose(examples["healthy"], file) for file in files)
    assert north.verdict == "healthy"
    assert north.conditioning.model_dump_json() == south.conditioning.model_dump_json()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (VALUES * 0, "is 0 in every cell"),
        (VALUES * 0 + 4, "is 4 in every cell"),
        (VALUES * np.nan, "has no data in any cell"),
        (np.where(VALUES == 3, -1, VALUES), "only -1 is negative"),
        (VALUES[:5, :5], "only 25 observed cells"),
    ],
)
def test_a_target_that_cannot_serve_is_named(tmp_path, target, message):
    write_raster(tmp_path / "band.tif", VALUES)
    with pytest.raises(DataError, match=message):
        spatialgan.check(load(tmp_path, target=target))


def test_input_past_a_limit_is_refused_before_it_is_read(tmp_path):
    options = {"dtype": "uint8", "transform": north_up(), "tiled": True, "blockxsize": 4096, "blockysize": 4096}
    rasterio.open(tmp_path / "band.tif", "w", "GTiff", 100_000, 100_000, 1, sparse_ok=True, **options).close()
    with pytest.raises(DataError, match=r"cells in band\.tif is 10,000,000,000, past the limit"):
        load(tmp_path)
    write_raster(tmp_path / "band.tif", np.arange(720, dtype="int16").reshape(24, 30))
    with pytest.raises(DataError, match="classes in 'band' is 720"):
        aligned(tmp_path, kind="categorical")


def test_a_file_cannot_make_us_read_another(tmp_path):
    secret = write_raster(tmp_path / "secret.tif", VALUES)
    rasterio.shutil.copy(secret, tmp_path / "band.tif", driver="VRT")
    with pytest.raises(DataError, match="cannot be read as a GeoTIFF"):
        load(tmp_path)
    with h5py.File(tmp_path / "linked.nc", "w") as file:
        file.create_dataset("values", (4, 4), "uint8", external=[(str(secret), 0, 16)])
    with pytest.raises(DataError, match="refers to other files"):
        load(tmp_path, path="linked.nc")
    (tmp_path / "upload").mkdir()
    for name in (str(secret), "../secret.tif"):
        file = write_toml(tmp_path / "upload" / "d.toml", covariates=[covariate("band", path=name)])
        assert spatialgan.load_dataset(file).study.mosaic.inside.all()
        with pytest.raises(DataError, match="was not uploaded"):
            spatialgan.load_dataset(file, confined=True)


def test_a_large_grid_is_studied_by_a_sample_and_counted_in_full(tmp_path, monkeypatch):
    from benchmarks.common import write_country

    monkeypatch.setattr("spatialgan.data.study.WHOLE_CELLS", 300_000)
    dataset = spatialgan.load_dataset(write_country(tmp_path, 1024))
    study, whole = dataset.study, dataset.read(dataset.grid.whole)
    assert study.sampled and study.mosaic.valid.size <= 300_000
    valid = study.mosaic.valid
    np.testing.assert_array_equal(study.mosaic.total[valid], whole.total[study.rows[valid], study.columns[valid]])
    assert dataset.census.target_total == whole.total.sum(dtype=float)
    run = spatialgan.train(dataset, tmp_path / "run", steps=100)
    assert spatialgan.diagnose(run.model_path, dataset).verdict == "healthy"


def test_a_geotiff_that_names_an_overview_file_reaches_no_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/overview.tif"
        with rasterio.open(
            tmp_path / "band.tif", "w", "GTiff", 30, 24, 1, "EPSG:32632", north_up(), "float32"
        ) as raster:
            raster.write(VALUES, 1)
            raster.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url)
        with rasterio.Env(GDAL_HTTP_TIMEOUT=1), pytest.raises(DataError, match="refers to another file"):
            aligned(tmp_path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_odd_characters_in_a_file_name(tmp_path):
    write_raster(tmp_path / "band.tif", VALUES).rename(tmp_path / "Köln #1 (50%)!.tif")
    np.testing.assert_array_equal(aligned(tmp_path, path="Köln #1 (50%)!.tif"), VALUES)
