import os
import signal

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine

import spatialgan
from benchmarks.common import write_country
from spatialgan import Workers
from spatialgan.data.windows import Window
from spatialgan.errors import OutputError
from spatialgan.models.encoding import encode
from tests.making import export_town_process, made_counts, read_raster, write_raster, write_town


@pytest.fixture(scope="module")
def country(tmp_path_factory):
    return spatialgan.load_dataset(write_country(tmp_path_factory.mktemp("country"), 600))


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield Workers(scheduler=local.scheduler_address)


def made(model, dataset, folder, name="out.tif", **options):
    return read_raster(spatialgan.generate(model, dataset, folder / name, **options).path)


def test_no_seams_and_no_dependence_on_windows_or_workers(examples, country, tmp_path):
    model = spatialgan.load_model(examples["healthy"])
    first = made(model, country, tmp_path, samples=2, seed=5)
    np.testing.assert_array_equal(
        first, made(model, country, tmp_path, "b.tif", samples=2, seed=5, window=256, workers=Workers(2))
    )
    assert (first != made(model, country, tmp_path, "c.tif", samples=2, seed=6)).mean() > 0.2

    # One pass over a window that straddles the squares must agree, but for counts that sit on a rounding edge.
    across = Window(128, 128, 320, 320)
    scene = country.read(across.grown(16)).tiles([Window(0, 0, 352, 352)])
    whole = model.network.inference.run_placed(encode(model.card, scene, country.names), across, 5, 2)[:, 0]
    assert (whole * ~country.read(across).forbidden != first[:, 128:448, 128:448]).mean() < 1e-4


def test_the_file_is_georeferenced_and_covers_cells_with_no_target(examples, tmp_path):
    file = write_town(tmp_path / "town")
    grid = spatialgan.load_dataset(file).grid
    south_up = grid.transform @ Affine.translation(0, 256) @ Affine.scale(1, -1)
    north = made(examples["healthy"], file, tmp_path, "north.tif")
    write_raster(file.with_name("houses.tif"), np.full((256, 256), -1, "int16"), south_up, nodata=-1)
    np.testing.assert_array_equal(made(examples["healthy"], file, tmp_path)[:, ::-1], north)
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert (raster.crs, raster.transform, raster.block_shapes[0], raster.profile["compress"]) == (
            grid.crs,
            south_up,
            (256, 256),
            "deflate",
        )
    with pytest.raises(OutputError, match="already exists"):
        made(examples["healthy"], file, tmp_path)


@pytest.mark.parametrize("name", ["points.csv", "points.gpkg"])
def test_points_agree_with_the_raster_and_the_total(examples, country, tmp_path, name):
    counts = made(examples["flat"], country, tmp_path, samples=2, points=tmp_path / name, total=12_345, window=256)
    assert counts.sum((1, 2)).tolist() == [12_345] * 2
    assert not counts[:, country.study.mosaic.forbidden].any()
    np.testing.assert_array_equal(counts, made(examples["flat"], country, tmp_path, "b.tif", samples=2, total=12_345))
    if name.endswith("csv"):
        x, y, sample = pd.read_csv(tmp_path / name).to_numpy().T
    else:
        _, _, geometries, (sample,) = pyogrio.raw.read(tmp_path / name)
        x, y = shapely.get_coordinates(shapely.from_wkb(geometries)).T
    binned = np.zeros_like(counts)
    np.add.at(binned, (sample.astype(int) - 1, *(place.astype(int) for place in country.grid.position(x, y))), 1)
    np.testing.assert_array_equal(binned, counts)


def test_mean_and_quantiles_are_those_of_the_samples(examples, town, tmp_path):
    samples = made(examples["healthy"], town, tmp_path, samples=9)
    summary = made(examples["healthy"], town, tmp_path, "b.tif", samples=9, quantiles=[0.5])
    np.testing.assert_allclose(summary, [samples.mean(0), np.median(samples, 0)], rtol=1e-6)


def test_unfamiliar_covariates_are_reported_with_its_area(examples, town, tmp_path):
    landuse, distance = town.study.mosaic.covariates.copy()
    landuse[:10, :100], distance[-20:, :100] = 9, distance[-20:, :100] + 5000
    distance[100:110, :50] = -9999
    other = spatialgan.dataset_from_arrays(
        {"landuse": landuse, "road_distance": distance},
        legends={"landuse": {9: "airport"}},
        transform=Affine(100, 0, 0, 0, -100, 0),
        crs=town.grid.crs,
    )
    classes, values, size, left_out = spatialgan.generate(examples["healthy"], other, tmp_path / "out.tif").notes
    assert "1.54% of the area (10 km²): airport" in classes and "9999" in left_out.replace(",", "")
    assert "road_distance lies outside the training range" in values
    assert "cells 50 wide, and all of these are 100 m" in size


def test_external_models_generate_too(town, tmp_path):
    model = export_town_process(tmp_path / "g.onnx", use=0.9)
    counts = made(model, town, tmp_path, window=64, workers=Workers(2))
    assert counts.sum() == pytest.approx(town.census.target_total, rel=0.1)
    assert not counts[0][town.study.mosaic.forbidden].any()
    np.testing.assert_array_equal(counts, made(model, town, tmp_path, "b.tif"))


def test_each_band_gets_its_layers_and_its_points(tmp_path):
    dataset = made_counts("two bands")
    run = spatialgan.train(dataset, tmp_path / "run", steps=40)
    counts = made(run.folder, dataset, tmp_path, points=tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").category.value_counts().sort_index().tolist() == counts.sum((1, 2)).tolist()


@pytest.mark.parametrize(("out", "points"), [("out.tif", None), ("out.nc", None), ("out.tif", "points.gpkg")])
def test_a_full_disk_is_named_and_leaves_no_output(examples, town, tmp_path, out, points):
    resource = pytest.importorskip("resource")
    model, before = spatialgan.load_model(examples["healthy"]), resource.getrlimit(resource.RLIMIT_FSIZE)
    made(model, town, tmp_path, out, points=points and tmp_path / points)  # so that nothing is left to import
    kept = {path: path.read_bytes() for path in tmp_path.iterdir()}
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000 if points else 60_000, before[1]))
    try:
        with pytest.raises(OutputError, match=f"Cannot write .*{points or out}: File too large"):
            made(model, town, tmp_path, out, samples=4, points=points and tmp_path / points, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == kept


def test_inputs_are_never_outputs_and_leftovers_go(examples, tmp_path, monkeypatch):
    file = write_town(tmp_path)
    houses = (tmp_path / "houses.tif").read_bytes()
    for out, points in (("houses.tif", None), ("landuse.tif", None), ("new.tif", tmp_path / "landuse_legend.csv")):
        with pytest.raises(OutputError, match="is an input"):
            made(examples["healthy"], file, tmp_path, out, points=points, overwrite=True)
    assert (tmp_path / "houses.tif").read_bytes() == houses
    stale = [tmp_path / name for name in ("out.tif.ovr", "out.tif.aux.xml", ".partial-0123abcd.tif")]
    for path in stale:
        path.touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    assert spatialgan.generate(examples["healthy"], file, "~/out.tif").path == str(tmp_path / "out.tif")
    assert not any(path.exists() for path in stale)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "'seed' must be at least 0, not -1"),
        ({"samples": 0}, "'samples' must be at least 1"),
        ({"name": "out.png"}, "must end in .tif or .tiff or .nc, unlike out.png"),
        ({"quantiles": [0.5]}, "needs several samples"),
        ({"zone_totals": "people"}, "--zones"),
    ],
)
def test_impossible_requests_are_refused_plainly(examples, town, tmp_path, options, message):
    with pytest.raises(OutputError, match=message):
        made(examples["healthy"], town, tmp_path, **options)


def square_but_die_once(number, mark):
    if number == 3 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


@pytest.mark.parametrize("on_cluster", [False, True])
def test_jobs_outlive_a_dying_worker(request, tmp_path, on_cluster):
    workers = request.getfixturevalue("cluster") if on_cluster else Workers(2)
    results = dict(workers.run(square_but_die_once, [(number, tmp_path / "died") for number in range(8)]))
    assert (tmp_path / "died").exists()
    assert results == {number: number**2 for number in range(8)}


def test_a_cluster_gives_equal_results(cluster, examples, country, town, tmp_path, monkeypatch):
    np.testing.assert_array_equal(
        made(examples["healthy"], country, tmp_path),
        made(examples["healthy"], country, tmp_path, "b.tif", window=256, workers=cluster),
    )
    results = []
    for name, workers in (("here", Workers(1)), ("there", cluster)):
        monkeypatch.setenv("SPATIALGAN_WORKSPACE", str(tmp_path / name))
        found = spatialgan.triage([examples["weak"], examples["inverted"]], town, workers=workers)
        results.append(found.model_dump_json())
    assert results[0] == results[1]
