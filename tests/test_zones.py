"""Known totals by district, and points that keep to their district and out of a fine forbidden layer."""

import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import features

import spatialgan
from spatialgan.data.windows import Window
from spatialgan.errors import DataError, OutputError
from spatialgan.generation.totals import deal_out, meet_shares, tally
from tests.making import covariate, north_up, read_raster, write_raster, write_toml

CARD = {"tile": 32, "inputs": [{"covariate": "density"}]}
SHAPES = {  # in cells from the north-west corner
    "Altstadt": shapely.Polygon([(0, 0), (280.3, 0), (0, 30.2)]),
    "Hafen": shapely.Polygon([(280.3, 0), (0, 30.2), (280.3, 30.2)]),
    "Heide": shapely.box(290, 0, 300, 20),
    "Elsewhere": shapely.box(900, 0, 910, 10),
}


def on_grid(shape):
    return shapely.transform(shape, lambda cells: np.column_stack(north_up() @ tuple(cells.T)))


def write_zones(path, totals, shapes=SHAPES):
    rows = [
        {"type": "Feature", "properties": {"name": name, "people": total}, "geometry": on_grid(shape).__geo_interface__}
        for (name, shape), total in zip(shapes.items(), totals, strict=True)
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32632"}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": rows}))
    return path


@pytest.fixture(scope="module")
def coast(tmp_path_factory):
    """Fractions in the west and nothing in the east, with a sea of pixels a tenth of a cell wide."""
    folder, random = tmp_path_factory.mktemp("coast"), np.random.default_rng(0)
    write_raster(folder / "density.tif", (random.random((40, 300)) * (np.arange(300) < 288)).astype("float32"))
    sea = np.sin(np.arange(3000) / 37) * 60 + 80 > np.arange(400)[:, None]
    write_raster(folder / "sea.tif", sea.astype("uint8"), north_up(10))
    return write_toml(folder / "dataset.toml", covariates=[covariate("density")], forbidden={"path": "sea.tif"}), sea


def generated(coast, folder, **options):
    return spatialgan.generate(
        lambda density: density, coast[0], folder / "out.tif", card=CARD, overwrite=True, **options
    )


def test_samples_and_points_meet_each_zones_total_and_stay_out_of_the_sea(coast, tmp_path):
    totals = [5000, 1234.4, 77, 10]
    options = {"zones": write_zones(tmp_path / "zones.geojson", totals), "zone_totals": "People", "samples": 2}
    made = generated(coast, tmp_path, points=tmp_path / "points.csv", **options)
    counts, points = read_raster(made.path), pd.read_csv(made.points)
    assert counts.dtype.kind == "i" and not counts[:, spatialgan.load_dataset(coast[0]).study.mosaic.forbidden].any()
    for shape, total in zip(list(SHAPES.values())[:3], totals, strict=False):
        within = features.rasterize([shape], (40, 300)) == 1
        assert counts[:, within].sum(1).tolist() == [round(total)] * 2
        assert shapely.contains_xy(on_grid(shape), points.x, points.y).sum() == 2 * round(total)
    columns, rows = np.array(~north_up(10) @ (points.x, points.y), int)
    assert not coast[1][rows, columns].any()
    assert counts[:, 31:, :288].mean() == pytest.approx(0.5, abs=0.03)
    for words in ("left out: Elsewhere", "rounded to whole numbers: Hafen", "nothing in Heide"):
        assert words in " ".join(made.notes)
    np.testing.assert_array_equal(counts, read_raster(generated(coast, tmp_path, window=256, **options).path))


@pytest.mark.parametrize(
    ("shapes", "totals", "error", "message"),
    [
        ({"Sea": shapely.box(0, 0, 20, 1)}, [5], OutputError, "centre in Sea"),
        ({"City": shapely.box(0, 0, 40, 40), "Ward": shapely.box(5, 20, 9, 30)}, [9, 5], DataError, "City and Ward"),
        ({"City": shapely.box(0, 0, 40, 40)}, [-9999], DataError, "people of City is -9999"),
        ({"Far": shapely.box(900, 0, 940, 40)}, [5], DataError, "check their CRS"),
    ],
)
def test_totals_that_cannot_be_met_are_refused(coast, tmp_path, shapes, totals, error, message):
    with pytest.raises(error, match=message):
        generated(coast, tmp_path, zones=write_zones(tmp_path / "zones.json", totals, shapes), zone_totals="people")
    assert [path.name for path in tmp_path.iterdir()] == ["zones.json"]


def write_layer(path, shapes, layer="zones", **fields):
    shapes, columns = shapely.to_wkb(on_grid(np.array(shapes))), [np.array(each) for each in fields.values()]
    pyogrio.raw.write(path, shapes, columns, list(fields), layer=layer, crs="EPSG:32632", geometry_type="Unknown")
    return path


def sums_in(shapes, made):
    counts = read_raster(made.path)[0]
    return [counts[features.rasterize([shape], counts.shape) == 1].sum() for shape in shapes]


WEST, EAST = shapely.box(0, 20, 30, 40), shapely.box(30, 20, 60, 40)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["23.799", "850"], [23_799, 850]),
        (["1,023,799", " 850 "], [1_023_799, 850]),
        (["23 799", "850"], [23_799, 850]),
        (["23,8", "850"], [24, 850]),
        ([23.799, 850], [24, 850]),
    ],
)
def test_totals_are_read_as_they_were_meant(coast, tmp_path, written, meant):
    zones = write_zones(tmp_path / "zones.json", written, {"West": WEST, "East": EAST})
    assert sums_in([WEST, EAST], generated(coast, tmp_path, zones=zones, zone_totals="people")) == meant


def test_islands_crossed_rings_and_other_layers_leave_the_totals_right(coast, tmp_path):
    bow = shapely.Polygon([(100, 20), (130.1, 40), (130.1, 20), (100, 40)])
    clipped = shapely.GeometryCollection([EAST, shapely.LineString([(60, 30), (90, 30)])])
    island = shapely.box(70, 35, 75, 40)
    zones = write_layer(tmp_path / "zones.gpkg", [shapely.box(0, 0, 300, 40)], "outline", area=[1.2])
    write_layer(zones, [WEST, clipped, bow, island], district=["W", "E", "B", "W"], people=[900, 70, 500, 900])
    made = generated(coast, tmp_path, zones=zones, zone_totals="people")
    assert sums_in([WEST | island, EAST, shapely.make_valid(bow)], made) == [900, 70, 500]
    assert "parts of one zone: W" in " ".join(made.notes)
    write_layer(zones, [WEST], "wards", people=[5])
    with pytest.raises(DataError, match="several layers of polygons: zones, wards"):
        generated(coast, tmp_path, zones=zones, zone_totals="people")


def test_zones_that_follow_the_coast_or_overlap_a_little_hold_their_own_points_only(coast, tmp_path):
    # A channel takes the centres of row 30, but too little of those cells to forbid them.
    sea = np.zeros((400, 3000), "uint8")
    sea[303:307] = 1
    write_raster(tmp_path / "sea.tif", sea, north_up(10))
    density = covariate("density", path=str(coast[0].with_name("density.tif")))
    file = write_toml(tmp_path / "dataset.toml", covariates=[density], forbidden={"path": "sea.tif"})
    shapes = [shape - shapely.box(0, 30.3, 300, 30.7) for shape in (shapely.box(0, 20, 30.8, 40), EAST)]
    options = {"zones": write_layer(tmp_path / "zones.gpkg", shapes, people=[900, 700]), "zone_totals": "people"}
    made = generated([file], tmp_path, points=tmp_path / "points.csv", **options)
    points = pd.read_csv(made.points)
    held = [shapely.contains_xy(on_grid(shape), points.x, points.y) for shape in shapes]
    assert sums_in(shapes, made) == [each.sum() for each in held] == [900, 700]
    assert not spatialgan.audit(made.path, file, points=made.points, **options).faults

    points.loc[held[0].argmax(), ["x", "y"]] = north_up() @ (45, 25)
    points.to_csv(made.points, index=False)
    (fault,) = spatialgan.audit(made.path, file, points=made.points, **options).faults
    assert "by 2, zone by zone" in fault.summary


def test_a_total_is_met_over_all_bands(coast, tmp_path):
    zones = write_zones(tmp_path / "zones.json", [4000], {"West": WEST})
    made = spatialgan.generate(
        lambda density: density * density.new_tensor([1, 3])[:, None, None],
        coast[0],
        tmp_path / "out.tif",
        card=CARD,
        zones=zones,
        zone_totals="people",
    )
    first, second = read_raster(made.path)[:, 20:, :30].sum((1, 2))
    assert first + second == 4000 and first == pytest.approx(1000, abs=10)


@given(seed=st.integers(0, 1000), totals=st.lists(st.integers(0, 2**31 - 1), min_size=3, max_size=3))
def test_any_totals_are_met_exactly(seed, totals):
    random = np.random.default_rng(seed)
    values = random.random((4, 2, 30)) * (random.random((4, 2, 30)) < 0.05)
    zones = random.permuted(np.tile(np.arange(30) % 4 - 1, (4, 1)), axis=1)
    squares = [Window(0, index, 1, 1) for index in range(4)]
    shares, _ = deal_out(dict(zip(squares, map(tally, values, zones), strict=True)), np.array(totals), "abc", True)
    met = np.hstack([meet_shares(*parts, True, random) for parts in zip(values, zones, shares.values(), strict=True)])
    assert (met == met.round()).all() and met.min() >= 0
    assert [met[:, zones.ravel() == zone].sum(1).tolist() for zone in range(3)] == [[total] * 2 for total in totals]


def test_nobody_on_sao_miguel_stands_in_the_sea(shared, tmp_path):
    folder = shared / "data" / "sao_miguel"
    landuse = folder / "clc2018_v2020_20u1.tif"
    file = write_toml(
        tmp_path / "dataset.toml",
        target={"path": str(folder / "gpw_v411_2020_count_2020.tif")},
        covariates=[covariate("landuse", "categorical", path=str(landuse))],
        forbidden={"covariate": "landuse", "classes": [41, 44]},
    )
    card = {"tile": 32, "inputs": [{"covariate": "landuse"}]}
    made = spatialgan.generate(
        lambda codes: 1 / (1 + codes), file, tmp_path / "out.tif", card=card, total=145_603, points=tmp_path / "p.csv"
    )
    points = pd.read_csv(made.points)
    rows, columns = ((38 - points.y) * 4800).astype(int), ((points.x + 25.9) * 4800).astype(int)
    assert (len(points), np.isin(read_raster(landuse)[0, rows, columns], [41, 44]).sum()) == (145_603, 0)
