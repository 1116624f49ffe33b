"""Ordinary data that is easy to misread. Each test plants a truth and spells its file in several ways."""

import tomllib

import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from PIL import Image
from pyproj import CRS, Transformer

import spatialgan
from spatialgan.data.readers.legends import read_legend
from spatialgan.data.town import smooth_field
from spatialgan.errors import DataError, OpenQuestionError
from tests.making import covariate, north_up, write_raster, write_toml
from tests.test_points import write_vector

RANDOM = np.random.default_rng(0)
FIELD = smooth_field(RANDOM, (40, 48), 3).astype("float32")
COUNTS = RANDOM.poisson(np.exp(FIELD)).astype("int16")
HOLES = RANDOM.random(FIELD.shape) < 0.02
LAT, LON = 59.75 - np.arange(40) / 2, np.arange(48) / 2 - 11.75
DEGREES = {"transform": north_up(0.5, (-12, 60)), "crs": "EPSG:4326"}


def load(folder, counts=COUNTS, target=None, band=None, sections=None, **profile):
    if counts is not None:
        write_raster(folder / "target.tif", counts, **profile)
    if not (folder / "band.tif").exists():
        write_raster(folder / "band.tif", FIELD, **{key: profile[key] for key in DEGREES if key in profile})
    parts = {"target": {"path": "target.tif"} | (target or {}), "covariates": [covariate("band") | (band or {})]}
    return spatialgan.load_dataset(write_toml(folder / "dataset.toml", **parts, **sections or {}))


def test_the_failing_examples_give_their_right_values(shared):
    folder = shared / "data" / "failing"
    for name, right in tomllib.loads((folder / "expected.toml").read_text()).items():
        word = right.pop("or_refused", None)
        try:
            readiness = spatialgan.check(folder / name / "dataset.toml")
        except DataError as error:
            assert word and word in str(error), name
        else:
            given = readiness.as_json() | {"usable": readiness.covariates[0].usable}
            assert {key: given[key] for key in right} == right, name


@pytest.mark.parametrize(
    ("value", "kind"), [(5, "continuous"), (0.1, "continuous"), (0, "continuous"), (3, "categorical")]
)
def test_a_constant_covariate_is_named(tmp_path, value, kind):
    write_raster(tmp_path / "band.tif", np.full((130, 150), value, "float32"), north_up(33))
    dataset = load(tmp_path, band={"kind": kind})
    for seed in range(3):
        checked = spatialgan.check(dataset, seed).covariates[0]
        assert (checked.usable, checked.mi_nats) == (False, 0) and "constant" in checked.summary


@pytest.mark.parametrize("name", ["target.tif", "target.asc", "target.nc"])
def test_the_user_says_what_a_nodata_of_zero_means(tmp_path, name):
    if name == "target.nc":
        xr.DataArray(COUNTS, dims=["y", "x"], name="n").to_netcdf(tmp_path / name, encoding={"n": {"_FillValue": 0}})
    else:
        write_raster(tmp_path / name, COUNTS, nodata=0, driver="AAIGrid" if "asc" in name else "GTiff")
    with pytest.raises(OpenQuestionError, match="declares 0 as its nodata") as asked:
        load(tmp_path, None, {"path": name})
    cells = [
        load(tmp_path, None, {"path": name, "nodata": each}).census.valid_cells for each in asked.value.choices.values()
    ]
    assert cells == [COUNTS.size, np.count_nonzero(COUNTS)]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *(("int16", -9999), ("int16", -32768), ("uint16", 65535), ("uint8", 255), ("int32", 2**31 - 1)),
        *(("int32", -7777), ("uint16", 60000), ("float32", -999.9), ("float32", -1e9), ("float64", 9.97e36)),
    ],
)
def test_an_undeclared_fill_value_is_left_out_and_counted(tmp_path, dtype, fill):
    holed = np.where(HOLES, np.array(fill, dtype), COUNTS.astype(dtype))
    write_raster(tmp_path / "holed.tif", holed)
    for dataset in (load(tmp_path, target={"path": "holed.tif"}), load(tmp_path, band={"path": "holed.tif"})):
        readiness = spatialgan.check(dataset)
        assert (readiness.target_total, readiness.valid_cells) == (COUNTS[~HOLES].sum(), (~HOLES).sum())
        assert sum(readiness.cells_left_out.values()) == HOLES.sum()
        assert fill > 1e19 or any("holed.tif holds" in warning for warning in readiness.warnings)


def test_a_fill_value_stands_out_among_wide_values_and_a_real_one_stays(tmp_path):
    heights = np.interp(FIELD, [FIELD.min(), FIELD.max()], [-20, 6000]).round()
    for fill, nodata, kept in ((9999, None, False), (-999, None, False), (999, None, True), (9999, "none", True)):
        write_raster(tmp_path / "band.tif", np.where(HOLES, fill, heights).astype("int16"))
        dataset = load(tmp_path, band={"nodata": nodata} if nodata else {})
        assert dataset.census.valid_cells == HOLES.size - HOLES.sum() * (not kept)


def test_one_cell_that_dwarfs_the_rest_is_named(tmp_path):
    counts = COUNTS.astype("int32")
    assert not any("One cell" in warning for warning in spatialgan.check(load(tmp_path, counts)).warnings)
    counts[7, 9] = 1_000_000
    assert any(
        "row 7, column 9" in each and "1,000,000" in each for each in spatialgan.check(load(tmp_path, counts)).warnings
    )


def netcdf(way):
    array = xr.DataArray(FIELD, {"lat": LAT, "lon": LON}, name="height")
    match way:
        case "longitude first":
            return array.T[::-1, ::-1]
        case "to 360":
            return array.assign_coords(lon=LON % 360)
        case "to 360, sorted":
            return array.assign_coords(lon=LON % 360).sortby("lon")
        case "round the Earth" | "nearly round the Earth":
            every = np.delete(np.arange(0.25, 360, 0.5), [] if way[0] == "r" else [719])
            return array.assign_coords(lon=LON % 360).reindex(lon=every)
        case "other spellings":
            named = {"a": ("a", LAT, {"units": "degree_N"}), "b": ("b", LON, {"units": "degreesE"})}
            return xr.DataArray(FIELD.T, named, ["b", "a"], "height")
        case "by standard name":
            named = {"a": ("a", LAT, {"standard_name": "latitude"}), "b": ("b", LON, {"axis": "X"})}
            return xr.DataArray(FIELD.T, named, ["b", "a"], "height")
        case "beside the dimensions":
            return xr.Dataset({"height": (("y", "x"), FIELD[::-1]), "lat": ("y", LAT[::-1]), "lon": ("x", LON)})
        case "uneven":
            finer = np.sort([*LAT[10:], *(LAT[:10] + 0.12), *(LAT[:10] - 0.12)])
            return array.sel(lat=finer, method="nearest").assign_coords(lat=finer)


@pytest.mark.parametrize(
    "way",
    [
        *("longitude first", "to 360", "to 360, sorted", "round the Earth", "nearly round the Earth"),
        *("other spellings", "by standard name", "beside the dimensions", "uneven"),
    ],
)
def test_netcdf_cells_land_where_cf_puts_them(tmp_path, way):
    netcdf(way).to_netcdf(tmp_path / "band.nc")
    expected = np.where((way == "nearly round the Earth") & (LON == -0.25), np.nan, FIELD)
    dataset = load(tmp_path, band={"path": "band.nc"}, **DEGREES)
    np.testing.assert_allclose(dataset.study.mosaic.covariates[0], expected, atol=1e-5)
    if way != "uneven":
        scene = load(tmp_path, target={"path": "band.nc"}, **DEGREES).study.mosaic
        assert scene.valid.sum() == np.isfinite(expected).sum()
        np.testing.assert_allclose(scene.covariates[0, scene.valid], scene.target[0, scene.valid], atol=1e-5)


def test_plain_arrays_are_stored_as_a_target_across_greenwich_is():
    from spatialgan.data.samples import open_samples

    target = netcdf("to 360, sorted")
    dataset = spatialgan.dataset_from_arrays({"plain": target.values}, target)
    np.testing.assert_array_equal(dataset.study.mosaic.covariates[0], FIELD)
    np.testing.assert_array_equal(open_samples(target.values[None], dataset).read(dataset.grid.whole)[0, 0], FIELD)


@pytest.mark.parametrize("marks", [{"missing_value": -5}, {"valid_min": -4.5}, {"valid_range": [-4.5, 9]}])
def test_netcdf_gaps_are_as_cf_marks_them(tmp_path, marks):
    array = xr.DataArray(np.where(HOLES, np.float32(-5), FIELD), {"lat": LAT, "lon": LON}, name="a", attrs=marks)
    array.to_netcdf(tmp_path / "band.nc", encoding={"a": {"_FillValue": None}})
    np.testing.assert_array_equal(load(tmp_path, band={"path": "band.nc"}, **DEGREES).study.mosaic.valid, ~HOLES)


ROTATED = {"grid_mapping_name": "rotated_latitude_longitude", "grid_north_pole_latitude": 39.25}
ROTATED["grid_north_pole_longitude"] = -162


@pytest.mark.parametrize("mapping", [ROTATED, CRS(3035).to_cf()], ids=["rotated pole", "kilometres"])
def test_a_netcdf_grid_mapping_is_followed(tmp_path, mapping):
    """The covariate holds its own latitude."""
    to_degrees, rotated = Transformer.from_crs(CRS.from_cf(mapping), 4326, always_xy=True), mapping is ROTATED
    x, y = (
        (np.linspace(-30, 10, 200), np.linspace(-15, 20, 200)) if rotated else np.linspace([2e3] * 2, [5e3] * 2, 200).T
    )
    latitude = to_degrees.transform(*np.multiply(np.meshgrid(x, y), 1 if rotated else 1000))[1]
    units = {"units": "degrees" if rotated else "km"}
    places = {"x": ("x", x, units), "y": ("y", y, units)}
    xr.Dataset({"a": (("y", "x"), latitude, {"grid_mapping": "m"}), "m": ((), 0, mapping)}, places).to_netcdf(
        tmp_path / "a.nc"
    )
    cells = load(tmp_path, band={"path": "a.nc"}, **DEGREES).study.mosaic.covariates[0]
    np.testing.assert_allclose(cells[2:-6], np.broadcast_to(LAT[2:-6, None], (32, 48)), atol=0.1)


def test_a_curved_grid_is_not_stretched_over_another(tmp_path):
    lon, lat = np.meshgrid(LON, LAT)
    for name, shift in (("a.nc", 0), ("b.nc", 3)):
        places = {"lat": (("y", "x"), lat + lon / 9), "lon": (("y", "x"), lon + lat / 9 + shift)}
        xr.DataArray(FIELD, places, ["y", "x"], "a").to_netcdf(tmp_path / name)
    assert load(tmp_path, target={"path": "a.nc"}, band={"path": "a.nc"}).study.mosaic.valid.all()
    for target in ("target.tif", "b.nc"):
        with pytest.raises(DataError, match="curved grid"):
            load(tmp_path, target={"path": target}, band={"path": "a.nc"}, **DEGREES)


@pytest.mark.parametrize(("west", "polygon_west"), [(0, -5), (-180, 345), (-180, -5), (0, 175), (-180, 175)])
def test_points_and_polygons_in_either_longitudes(tmp_path, west, polygon_west):
    write_raster(tmp_path / "band.tif", np.ones((20, 360), "uint8"), north_up(1, (west, 10)), "EPSG:4326")
    write_vector(tmp_path / "region.gpkg", [shapely.box(polygon_west, 0, polygon_west + 10, 4)], "EPSG:4326")
    (tmp_path / "p.csv").write_text("lon,lat\n" + "".join(f"{polygon_west + at + 0.5},1\n" for at in range(-1, 11)))
    census = load(tmp_path, None, {"path": "p.csv"}, sections={"region": {"path": "region.gpkg"}}).census
    assert (census.valid_cells, census.target_total, census.dropped) == (40, 10, {"outside the region": 2})


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_fourth_band_is_data_unless_it_is_a_mask(tmp_path, dtype):
    counts = np.random.default_rng(1).poisson(0.7, (4, 40, 48)).astype(dtype)
    census = load(tmp_path, counts).census
    assert (census.target_total, census.valid_cells) == (counts.sum(), 40 * 48)
    counts[3] = np.where(HOLES, 0, 255)
    census = load(tmp_path, counts, photometric="RGB", alpha="YES").census
    assert (census.target_total, census.valid_cells) == (counts[:3, ~HOLES].sum(), (~HOLES).sum())


@pytest.mark.parametrize("role", ["forbidden", "region"])
@pytest.mark.parametrize("gap", [0, 255, np.nan])
def test_no_data_in_a_fine_mask_is_zero(tmp_path, role, gap):
    mask = np.full((400, 480), gap, "float32")
    mask[5::10, 5::10] = mask[:40, :50] = 1
    write_raster(tmp_path / "mask.tif", mask, north_up(10), nodata=gap)
    scene = load(tmp_path, sections={role: {"path": "mask.tif"}}).study.mosaic
    assert (scene.forbidden if role == "forbidden" else scene.inside).sum() == 20


def test_web_mercator_has_true_distances_and_areas(tmp_path):
    north = Transformer.from_crs(4326, 3857).transform(60, 0)[1]
    near = load(tmp_path, transform=north_up(100, (0, north + 2000)), crs="EPSG:3857").grid
    assert near.spacing == pytest.approx((50, 50), rel=0.005)
    grid = load(tmp_path, transform=north_up(north / 40, (0, north)), crs="EPSG:3857").grid
    latitude = Transformer.from_crs(3857, 4326).transform(np.zeros(40), grid.coordinates(np.arange(40) + 0.5, 0)[1])[0]
    shares = grid.relative_area(grid.whole)[:, 0] / np.cos(np.radians(latitude)) ** 2
    assert shares.max() / shares.min() < 1.015


@pytest.mark.parametrize(
    "text",
    [
        "Value,Count,LABEL3\n1,500,town\n20,70,mixed forest\n",
        ",code,landuse\n0,1,town\n1,20,mixed forest\n",
        "OID_,Value,Count,Red,Green,Blue,NLCD Land Cover Class\n0,1,5,9,9,9,town\n1,20,7,0,80,0,mixed forest\n",
        "# QGIS Generated Color Map Export File\nINTERPOLATION:EXACT\n1,9,0,7,255,town\n20,0,6,0,255,mixed forest\n",
        "id,code,name\n1,1,town\n# the rest is unused\n2,20,mixed forest\n",
        "index,landuse_code,landuse\n0,1,town\n1,20,mixed forest\n",
        ",CLC_CODE,LABEL\n0,1,town\n1,20,mixed forest\n",
        "Name;Nummer\ntown;1\nmixed forest;20\n",
    ],
)
def test_a_legend_takes_its_labels_from_the_text_column(tmp_path, text):
    (tmp_path / "legend.txt").write_text(text)
    assert read_legend(tmp_path / "legend.txt") == {1: "town", 20: "mixed forest"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Value,LABEL1,LABEL2\n1,a,b\n", "LABEL1 or LABEL2"),
        ("Value,Count\n1,500\n2,70\n", "no column of text"),
        (",Wert,Art\n0,1,a\n", "two columns of numbers"),
    ],
)
def test_an_unclear_legend_is_asked_about(tmp_path, text, message):
    (tmp_path / "legend.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_legend(tmp_path / "legend.csv")


@pytest.mark.parametrize("classes", [[521], [512, 521]])
def test_a_forbidden_class_that_no_cell_has_is_refused(tmp_path, classes):
    write_raster(tmp_path / "band.tif", np.where(FIELD > 1, 512, 112).astype("int16"))
    forbidden = {"forbidden": {"covariate": "band", "classes": classes}}
    with pytest.raises(DataError, match="forbidden class 521; its classes are 112, 512"):
        spatialgan.check(load(tmp_path, band={"kind": "categorical"}, sections=forbidden))


@pytest.mark.parametrize("name", ["a.wld", "a.tifw", "a.TFW", "a.pgw", "tiles/a.tfw"])
def test_a_changed_world_file_makes_another_data_set(tmp_path, name):
    world = tmp_path / name
    world.parent.mkdir(exist_ok=True)
    picture = world.with_suffix(".png" if "pgw" in name else ".tif")
    Image.fromarray(COUNTS.astype("uint8")).save(picture)
    seen = []
    for east in (500_050, 500_150):
        world.write_text(f"100\n0\n0\n-100\n{east}\n5499950\n")
        seen.append(load(tmp_path, band={"path": "tiles/*.tif" if "/" in name else picture.name}))
    assert seen[0].fingerprint != seen[1].fingerprint and seen[1].census.valid_cells == 40 * 47


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_nodata_and_scale_in_a_sidecar_are_honoured(tmp_path, name):
    Image.fromarray(np.where(HOLES, 99, COUNTS).astype("uint8")).save(tmp_path / name)
    band = '<PAMRasterBand band="1"><NoDataValue>99</NoDataValue><Scale>2</Scale></PAMRasterBand>'
    (tmp_path / f"{name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    census = load(tmp_path, target={"path": name}).census
    assert (census.valid_cells, census.target_total) == ((~HOLES).sum(), 2 * COUNTS[~HOLES].sum())


def test_raw_errors_are_put_in_words(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    dataset = load(tmp_path)
    assert spatialgan.load_dataset("~/dataset.toml") == dataset
    assert load(tmp_path, band={"path": "~/band.tif"}).census == dataset.census
    with pytest.raises(DataError, match="seed is -1"):
        spatialgan.check(dataset, seed=-1)
    with pytest.raises(DataError, match="65, past the limit of 64"):
        spatialgan.dataset_from_arrays({f"band {at}": FIELD for at in range(65)}, COUNTS)
    for name in ("a.tif", "a.nc", "a.npz", "a.png", "a.csv", "a.gpkg"):
        (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
        with pytest.raises(DataError, match="Git LFS pointer"):
            load(tmp_path, target={"path": name})


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (COUNTS, "count"),
        (COUNTS > 3, "count"),
        (np.exp(2 * FIELD) * (COUNTS > 0), "count"),
        (RANDOM.poisson(300 * np.exp(FIELD / 3)), "count"),
        (FIELD, "continuous"),
        (280 + 5 * FIELD, "continuous"),
        (np.round(900 + 40 * smooth_field(RANDOM, (40, 48), 12)), "continuous"),
        (np.round(2800 + 50 * FIELD), "continuous"),
        (np.digitize(FIELD, [-1, 0, 1]), None),
        (np.array([112, 211, 512])[np.digitize(FIELD, [-0.5, 0.5])], None),
        (FIELD > 0, None),
    ],
)
def test_the_kind_is_inferred_where_the_values_settle_it(tmp_path, cells, kind):
    if kind is None:
        with pytest.raises(OpenQuestionError, match='kind = "count", "continuous" or "categorical"'):
            load(tmp_path, cells.astype("float32"))
    else:
        readiness = spatialgan.check(load(tmp_path, cells.astype("float32")))
        assert (readiness.target_kind, readiness.kind_inferred) == (kind, True)


def test_units_and_colours_tell_the_kind(tmp_path):
    with rasterio.open(
        write_raster(tmp_path / "target.tif", COUNTS, Affine(100, 0, 5e5, 0, -100, 55e5)), "r+"
    ) as raster:
        raster.units = ["mm"]
    assert load(tmp_path, None).target.kind == "continuous"
    Image.fromarray(RANDOM.integers(0, 256, (40, 48, 3), "uint8")).save(tmp_path / "photo.png")
    assert load(tmp_path, target={"path": "photo.png"}).bands == ("red", "green", "blue")
    assert load(tmp_path, RANDOM.integers(0, 256, (3, 40, 48), "uint8")).target.kind == "continuous"
    Image.fromarray(np.array([[255, 0, 0], [0, 0, 255]], "uint8")[1 * (FIELD > 0)]).save(tmp_path / "drawn.png")
    with pytest.raises(OpenQuestionError, match="only 2 colours"):
        load(tmp_path, target={"path": "drawn.png"})


def test_a_dataset_file_of_the_first_release_is_the_same_data_set(tmp_path):
    """Runs resume, and models know their training data, by this fingerprint, which 0.1.0 gave."""
    header = "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 10\n"
    (tmp_path / "people.asc").write_bytes(f"{header}0 0.5 7.25\n0 1.5 0\n".encode())
    (tmp_path / "use.asc").write_bytes(f"{header}1 2 2\n1 2 3\n".encode())
    parts = {"name": "old", "target": {"path": "people.asc"}, "forbidden": {"covariate": "use", "classes": [3]}}
    dataset = spatialgan.load_dataset(
        write_toml(tmp_path / "d.toml", covariates=[covariate("use", "categorical", path="use.asc")], **parts)
    )
    assert dataset.fingerprint.startswith("f37928f7e59e273b")
    assert (dataset.target.kind, dataset.bands, dataset.census.target_total) == ("count", ("count",), 9.25)
