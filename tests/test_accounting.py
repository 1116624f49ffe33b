"""Every row, cell and scene that comes in is used or accounted for, and a sample stands for the whole."""

import csv

import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import spatialgan
from spatialgan.errors import DataError
from tests.making import ORIGIN, covariate, north_up, write_raster, write_toml
from tests.test_points import write_vector

NOTES = ["oak", "", "# 7", "#", '5" pipe', "a, b; c", "two\nlines", "12, High St,\nKöln", "NA", "x", '"']
SEEDS = st.integers(0, 9999)


def points_dataset(folder, name="points.csv", **target):
    write_raster(folder / "band.tif", np.ones((20, 30), "float32"))
    return spatialgan.load_dataset(
        write_toml(folder / "d.toml", target={"path": name} | target, covariates=[covariate("band")])
    )


def random_points(random, count):
    """Some lie off the grid and some have no coordinates. Also the total of each kind."""
    x, y = ORIGIN[0] + random.uniform(-300, 3000, count).round(2), ORIGIN[1] - random.uniform(1, 1999, count).round(2)
    x[0], weights = ORIGIN[0] + 0.25, random.integers(0, 9, count) + 0.5
    x[1:][random.random(count - 1) < 0.1] = np.nan
    dropped = {"with no coordinates": weights[np.isnan(x)].sum(), "outside the grid": weights[x < ORIGIN[0]].sum()}
    return x, y, weights, (weights[x >= ORIGIN[0]].sum(), {why: lost for why, lost in dropped.items() if lost})


@given(seed=SEEDS, delimiter=st.sampled_from(",;\t"), encoding=st.sampled_from(["utf-8-sig", "utf-16", "cp1252"]))
def test_every_row_of_a_table(tmp_path_factory, seed, delimiter, encoding):
    folder, random = tmp_path_factory.mktemp("rows"), np.random.default_rng(seed)
    *columns, right = random_points(random, int(random.choice([3, 40, 2300])))
    mark, order = "," if delimiter == ";" else ".", random.permutation(4)
    numbers = [["" if np.isnan(each) else str(each).replace(".", mark) for each in column] for column in columns]
    rows = [["note", "x", "y", "people"], *zip(random.choice(NOTES, len(numbers[0])), *numbers, strict=True)]
    with (folder / "points.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([row[at] for at in order] for row in rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spatialgan.data.readers.tables.PART_CELLS", 1)
        census = points_dataset(folder, weight="people").census
    assert (census.target_total, census.dropped) == right


@given(seed=SEEDS, column=st.integers(0, 2), strays=st.integers(1, 4), text=st.sampled_from(['"', '"big oak']))
def test_a_stray_quote_never_swallows_rows(tmp_path_factory, seed, column, strays, text):
    folder, random = tmp_path_factory.mktemp("quotes"), np.random.default_rng(seed)
    lines = np.sort(random.choice(np.arange(1, 12), strays, replace=False))
    rows = [["x", "y"], *([str(ORIGIN[0] + 9 * at), str(ORIGIN[1] - 5)] for at in range(11))]
    for at, row in enumerate(rows):
        row.insert(column, text if at in lines else "note")
    (folder / "points.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    with pytest.raises(DataError, match=f"line ({'|'.join(map(str, lines + 1))}) opens a quotation mark"):
        points_dataset(folder)


def test_ids_with_a_hash_are_rows_and_comments_are_counted(tmp_path):
    rows = [f"# {at},{ORIGIN[0] + at},{ORIGIN[1] - 5}\n" for at in range(5)]
    (tmp_path / "points.csv").write_text(
        "".join(["id,x,y\n", *rows[:3], "# second day, by bike, in rain, cold\n", *rows[3:]])
    )
    dataset = points_dataset(tmp_path)
    assert dataset.census.target_total == 5 and "1 line(s) of points.csv start with #" in dataset.notes[0]


def test_a_late_row_can_settle_the_decimal_mark(tmp_path, monkeypatch):
    monkeypatch.setattr("spatialgan.data.readers.tables.PART_CELLS", 1)
    early = "x;y;people\n" + "500050;5499950;1.000\n" * 1500
    for late, total in (("0,5", 1_500_000.5), ("0.5", 1500.5)):
        (tmp_path / "points.csv").write_text(f"{early}500050;5499950;{late}\n")
        assert points_dataset(tmp_path, weight="people").census.target_total == total


@pytest.mark.parametrize("name", ["points.gpkg", "points.shp", "points.geojson"])
def test_every_feature_of_a_vector_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr("spatialgan.data.readers.vectors.PART_CELLS", 1)
    x, y, weights, right = random_points(np.random.default_rng(0), 2000)
    shapes = np.where(np.isnan(x), None, shapely.points(x, y))
    write_vector(tmp_path / name, shapes, people=weights)
    census = points_dataset(tmp_path, name, weight="people").census
    assert (census.target_total, census.dropped) == right
    write_vector(tmp_path / f"bare_{name}", shapes)
    assert points_dataset(tmp_path, f"bare_{name}").census.target_total == (x >= ORIGIN[0]).sum()


def test_a_long_table_is_read_once_and_again_when_it_changes(tmp_path, monkeypatch):
    from spatialgan.data.readers import counted_points

    reads, read_points = [], counted_points.read_points
    monkeypatch.setattr(counted_points, "read_points", lambda *given: reads.append(1) or read_points(*given))
    monkeypatch.setattr(counted_points, "LONG_TABLE_BYTES", 0)
    monkeypatch.setenv("SPATIALGAN_WORKSPACE", str(tmp_path / "workspace"))
    for rows in (3, 3, 4):
        (tmp_path / "points.csv").write_text("x,y,use\n,,a\n" + "500050,5499950,-5 to 0\n" * rows)
        dataset = points_dataset(tmp_path, category="use")
        assert (dataset.census.target_total, dataset.bands) == (rows, ("-5 to 0",))
        assert dataset.census.dropped == {"with no coordinates": 1}
    assert len(reads) == 2
    monkeypatch.delenv("SPATIALGAN_WORKSPACE")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    points_dataset(tmp_path)
    assert not (tmp_path / "home").exists()
    monkeypatch.setattr("spatialgan.limits.POINTS", 4)
    with pytest.raises(DataError, match="past the limit of 4"):
        points_dataset(tmp_path)


@given(seed=SEEDS, layout=st.sampled_from(["nc", "tif"]), factor=st.sampled_from([1, 2, 4]))
def test_every_cell_and_scene(tmp_path_factory, seed, layout, factor):
    folder, random = tmp_path_factory.mktemp("cells"), np.random.default_rng(seed)
    days, shape = np.arange("2020-02-26", "2020-03-04", dtype="M8[D]"), (7, 12, 16)
    counts = np.where(random.random(shape) < 0.1, np.nan, random.poisson(3, shape)).astype("float32")
    band = np.where(random.random(shape) < 0.1, np.nan, random.random(shape))[:, ::factor, ::factor]
    region = random.random(shape[1:]) < 0.8
    has = {name: (random.random(7) < 0.7) | (np.arange(7) % 3 == 2) for name in ("counts", "band")}
    for name, cells, size in (("counts", counts, 100), ("band", band, 100 * factor)):
        y, x = (
            start + sign * size * (np.arange(count) + 0.5)
            for start, sign, count in zip(ORIGIN[::-1], (-1, 1), cells.shape[1:], strict=True)
        )
        for at in np.flatnonzero(has[name]):
            path = folder / f"{name}_{days[at]}.{layout}"
            if layout == "tif":
                write_raster(path, cells[at], north_up(size))
            else:
                xr.DataArray(cells[[at]], {"time": days[[at]], "y": y, "x": x}, name=name).to_netcdf(path)
    write_raster(folder / "region.tif", region.astype("uint8"))
    parts = {"target": {"path": f"counts_*.{layout}", "kind": "count"}, "region": {"path": "region.tif"}}
    file = write_toml(folder / "d.toml", covariates=[covariate("band", path=f"band_*.{layout}")], **parts)
    dataset, both = spatialgan.load_dataset(file), has["counts"] & has["band"]
    census = dataset.census
    assert dataset.scenes == tuple(map(str, days[both]))
    for name, own in has.items():
        assert dataset.unpaired.get(f"{name}_*.{layout}", ()) == tuple(map(str, days[own & ~both]))
    valid = (region & np.isfinite(counts + band.repeat(factor, 1).repeat(factor, 2)))[both]
    assert (census.valid_cells, census.target_total) == (valid.sum(), counts[both][valid].sum())
    assert census.valid_cells + sum(census.cells_left_out.values()) == valid.size
    assert census.target_total + sum(census.dropped.values()) == np.nansum(counts[both])


def estimates(dataset):
    """The whole data set's total, cells, and cells of class 2, as its study has them."""
    study = dataset.study
    assert study.sampled and "weighted sample" in dataset.sampling_note
    scene = study.mosaic
    return [(each * study.weights)[scene.valid].sum(dtype=float) for each in (scene.total, 1, scene.covariates[0] == 2)]


@pytest.mark.parametrize("background", [0, 0.01])
def test_the_one_city_of_a_large_grid_is_in_the_study(monkeypatch, background):
    monkeypatch.setattr("spatialgan.data.study.WHOLE_CELLS", 700_000)
    random, classes = np.random.default_rng(0), np.ones((2000, 2000), "uint8")
    classes[1330:1390, 170:230] = 2
    counts = random.poisson(np.where(classes == 2, 10, background))
    dataset = spatialgan.dataset_from_arrays({"use": classes}, counts, legends={"use": {}}, kind="count")
    assert estimates(dataset) == pytest.approx([counts.sum(), counts.size, 3600], rel=0.08)


@pytest.mark.parametrize(("layout", "background", "budget"), [("npy", 0.02, 1e9), ("npy", 0, 0), ("png", 0.02, 0)])
def test_the_one_busy_scene_of_many_is_in_the_study(tmp_path, monkeypatch, layout, background, budget):
    """With no budget to survey every scene, file sizes point to it, or else an empty sample starts the survey."""
    monkeypatch.setattr("spatialgan.data.study.WHOLE_CELLS", 48 * 40**2)
    monkeypatch.setattr("spatialgan.data.studying.SURVEYED_VALUES", budget)
    random, classes = np.random.default_rng(0), np.ones((400, 32, 32), "uint8")
    classes[277] = 2
    counts = random.poisson(np.where(classes == 2, 10, background)).astype("uint8")
    for name, cells in (("counts", counts), ("use", classes)):
        np.save(tmp_path / f"{name}.npy", cells)
        for at, tile in enumerate(cells if layout == "png" else ()):
            Image.fromarray(tile).save(tmp_path / f"{name}{at}.png")
    end = ".npy" if layout == "npy" else "*.png"
    parts = {
        "target": {"path": f"counts{end}", "kind": "count"},
        "covariates": [covariate("use", "categorical", path=f"use{end}")],
    }
    dataset = spatialgan.load_dataset(write_toml(tmp_path / "d.toml", **parts))
    assert estimates(dataset) == pytest.approx([counts.sum(), counts.size, 1024], rel=0.08)
