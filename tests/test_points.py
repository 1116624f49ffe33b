import json
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from rasterio import warp

import spatialgan
from spatialgan.data.readers.legends import read_legend
from spatialgan.errors import DataError
from tests.making import ORIGIN, covariate, write_raster, write_toml

X = ORIGIN[0] + np.array([50.5, 60.25, 1250.75, 2950.5])
Y = ORIGIN[1] - np.array([50.5, 70.25, 450.75, 1950.5])
WEIGHTS = np.array([1.0, 2.5, 1200.0, 4.0])
EXPECTED = {(0, 0): 3.5, (4, 12): 1200.0, (19, 29): 4.0}
ROWS = [f"{x},{y},{weight}" for x, y, weight in zip(X, Y, WEIGHTS, strict=True)]
CLEAN = "\n".join(["x,y,people", *ROWS, ""])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LON, LAT = warp.transform("EPSG:32632", "EPSG:4326", X, Y)


def load(folder, name="points.csv", sections=None, **target):
    write_raster(folder / "band.tif", np.ones((20, 30), "float32"))
    target = {"path": name, "weight": "people"} | target
    return spatialgan.load_dataset(
        write_toml(folder / "d.toml", target=target, covariates=[covariate("band")], **sections or {})
    )


def counts(dataset):
    total = dataset.study.mosaic.total
    return {(row, column): total[row, column] for row, column in np.argwhere(total).tolist()}


def write_vector(path, geometries, crs="EPSG:32632", **fields):
    kind = geometries[0].geom_type
    pyogrio.raw.write(
        path, shapely.to_wkb(geometries), list(fields.values()), list(fields), geometry_type=kind, crs=crs
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        EUROPEAN.encode(),
        EUROPEAN.replace("1200,0", "1.200,0").encode(),
        CLEAN.replace("1200.0", '"1,200.0"').encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Zählung für Köln\n\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\n", "\r\n,,\r\n").encode(),
        CLEAN.replace("x,y,people", " X , Y ,PEOPLE").encode(),
        CLEAN.replace("x,y", "Easting,Northing").replace("\n", ",\n").encode(),
        ("sep=;\n" + EUROPEAN).encode(),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "points.csv").write_bytes(content)
    assert counts(load(tmp_path)) == EXPECTED


def test_a_number_that_could_be_read_two_ways_is_asked_about(tmp_path):
    (tmp_path / "points.csv").write_text("x;y;people\n500050;5499950;1.234\n")
    with pytest.raises(DataError, match=r"line 2, the people '1.234' could hold a decimal mark or a thousands"):
        load(tmp_path)
    assert counts(load(tmp_path, decimal=",")) == {(0, 0): 1234}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("500050,oops,1", "line 6, the y 'oops'"),
        ("500050,5499950,-1", "line 6 has a negative"),
        ("500050,5,5499950,5,1", "line 6 has more values"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    (tmp_path / "points.csv").write_text(CLEAN + row)
    with pytest.raises(DataError, match=message):
        load(tmp_path)


def test_degrees_are_projected_and_their_mistakes_named(tmp_path):
    rows = "".join(f"{lat},{lon},{weight}\n" for lon, lat, weight in zip(LON, LAT, WEIGHTS, strict=True))
    (tmp_path / "points.csv").write_text("Latitude,Longitude,people\n" + rows)
    assert counts(load(tmp_path, crs="EPSG:4326")) == EXPECTED
    with pytest.raises(DataError, match='CRS looks wrong; set crs = "EPSG:4326"'):
        load(tmp_path)
    with pytest.raises(DataError, match="axes look swapped"):
        load(tmp_path, x="latitude", y="longitude", crs=4326)
    with pytest.raises(DataError, match="not a coordinate system"):
        load(tmp_path, crs=str(tmp_path / "points.csv"))


@pytest.mark.parametrize("name", ["points.gpkg", "points.geojson", "points.zip"])
def test_vector_files(tmp_path, name):
    if name == "points.geojson":
        write_vector(tmp_path / name, shapely.points(LON, LAT), "EPSG:4326", people=WEIGHTS)
    else:
        write_vector(tmp_path / name.replace(".zip", ".shp"), shapely.points(X, Y), people=WEIGHTS)
    if name == "points.zip":
        parts = list(tmp_path.iterdir())
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for part in parts:
                archive.writestr(f"../../escape/{part.name}", part.read_bytes())
    assert counts(load(tmp_path, name)) == EXPECTED
    assert not (tmp_path.parents[1] / "escape").exists()


def test_vector_files_that_point_elsewhere_are_refused(tmp_path):
    (tmp_path / "other.csv").write_text(CLEAN)
    (tmp_path / "points.gpkg").write_text(
        "<OGRVRTDataSource><OGRVRTLayer "
        'name="other"><SrcDataSource>other.csv</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'
    )
    with pytest.raises(DataError, match="is not a GeoPackage"):
        load(tmp_path, "points.gpkg")
    linked = {"type": "link", "properties": {"href": str(tmp_path / "other.csv")}}
    (tmp_path / "points.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [], "crs": linked}))
    with pytest.raises(DataError, match="named CRS"):
        load(tmp_path, "points.geojson")


def test_polygons_and_all_that_is_dropped(tmp_path):
    (tmp_path / "points.csv").write_text(CLEAN + "400000,5499950,7\n,,9\n")
    write_vector(tmp_path / "region.gpkg", [shapely.box(ORIGIN[0], ORIGIN[1] - 1000, ORIGIN[0] + 2000, ORIGIN[1])])
    write_vector(tmp_path / "lake.geojson", [shapely.Point(LON[2], LAT[2]).buffer(0.0003)], "EPSG:4326")
    census = load(tmp_path, sections={"region": {"path": "region.gpkg"}, "forbidden": {"path": "lake.geojson"}}).census
    assert (census.valid_cells, census.target_total, census.on_forbidden) == (200, 1203.5, 1200)
    assert census.dropped == {"outside the region": 4, "outside the grid": 7, "with no coordinates": 9}


def test_categories_become_attributes_and_cell_size_sets_the_grid(tmp_path):
    uses = ["Shop", "home", "\uff53hop ", "home"]
    (tmp_path / "points.csv").write_text(
        "x,y,people,use\n" + "".join(f"{row},{use}\n" for row, use in zip(ROWS, uses, strict=True))
    )
    dataset = load(tmp_path, category="use", cell_size=250)
    assert dataset.bands == ("home", "shop")
    assert dataset.study.mosaic.target.shape == (2, 8, 12)
    assert dataset.study.mosaic.target.sum((1, 2)).tolist() == [6.5, 1201]


@pytest.mark.parametrize(
    "content",
    [
        "code,label\n1,Wälder\n20,lake\n".encode(),
        "Legende\r\n\r\nLabel;Code\r\nWälder;1\r\nlake;20,0\r\n".encode("cp1252"),
        "1\tWälder\n20\tlake".encode("utf-8-sig"),
        'Value,Count,Name\n1,5," Wälder"\n20,7,lake\n'.encode(),
    ],
)
def test_legends(tmp_path, content):
    (tmp_path / "legend.csv").write_bytes(content)
    assert read_legend(tmp_path / "legend.csv") == {1: "Wälder", 20: "lake"}


def test_a_dataset_file_as_windows_saves_it(tmp_path):
    (tmp_path / "sub").mkdir()
    write_raster(tmp_path / "sub" / "band.tif", np.ones((20, 30), "uint8"))
    text = "Name = 'Köln'\r\n[[Covariates]]\r\nname = 'a'\r\npath = 'sub\\band.tif'\r\nkind = 'Categorical'\r\n"
    (tmp_path / "d.toml").write_bytes(text.encode("utf-8-sig"))
    dataset = spatialgan.load_dataset(tmp_path / "d.toml")
    assert (dataset.name, dataset.covariates[0].kind) == ("Köln", "categorical")


def test_an_empty_coordinate_column_is_named_as_the_cause(tmp_path):
    (tmp_path / "points.csv").write_text("x,y,people\n1,,2\n3,,4\n")
    with pytest.raises(DataError, match="has both of its coordinates"):
        load(tmp_path)
