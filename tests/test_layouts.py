"""One planted stack, saved in every layout, must be read as the same cells."""

import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
import zarr
from PIL import Image

import spatialgan
from spatialgan.data.town import smooth_field
from spatialgan.errors import DataError, OpenQuestionError
from tests.making import covariate, north_up, write_raster, write_toml

RANDOM = np.random.default_rng(0)
TARGET = RANDOM.integers(0, 200, (6, 16, 24)).astype("float32")
COARSE = RANDOM.integers(0, 200, (6, 4, 6)).astype("float32")
TIMES = pd.date_range("2020-01-01", periods=6)
PALETTE = np.array([[230, 0, 77], [0, 166, 0], [128, 242, 230]], "uint8")
CLASSES = np.digitize([smooth_field(RANDOM, (16, 24), 3) for _ in TARGET], [-0.5, 0.5])
LEGEND = "code,label,colour\n0,town,#e6004d\n1,forest,#00a600\n2,water,#80f2e6\n"


def labelled(cells, name="t", times=TIMES):
    step = 4 / cells.shape[1]
    lat, lon = 54 - (np.arange(cells.shape[1]) + 0.5) * step, (np.arange(cells.shape[2]) + 0.5) * step - 3
    return xr.DataArray(cells, {"time": times, "lat": lat, "lon": lon}, name=name)


def load(folder, target, *covariates, **sections):
    named = [covariate(f"c{at}") | each for at, each in enumerate(covariates)]
    return spatialgan.load_dataset(write_toml(folder / "dataset.toml", target=target, covariates=named, **sections))


def everything(dataset):
    """The target and the covariates, each (scenes, bands, rows, columns)."""
    scenes = [dataset.read(dataset.grid.whole, at) for at in range(len(dataset.scenes))]
    return np.array([each.target for each in scenes]), np.array([each.covariates for each in scenes])


def write_grib(path, cells, steps=1):
    import eccodes

    array = labelled(cells)
    step = float(array.lon[1] - array.lon[0])
    with path.open("wb") as file:
        for at, scene in enumerate(array):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            keys = {"Nj": len(array.lat), "Ni": len(array.lon), "dataTime": 0}
            keys["dataDate"] = int(TIMES[at - at % steps].strftime("%Y%m%d"))
            keys["step"] = 24 * (at % steps)
            for end, index in (("First", 0), ("Last", -1)):
                keys[f"latitudeOf{end}GridPointInDegrees"] = float(array.lat[index])
                keys[f"longitudeOf{end}GridPointInDegrees"] = float(array.lon[index]) % 360
            eccodes.codes_set_key_vals(message, keys | {f"{axis}DirectionIncrementInDegrees": step for axis in "ij"})
            eccodes.codes_set_values(message, scene.values.ravel().astype(float))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def saved(way, folder, name, cells):
    """Writes `cells`, and returns their part of the dataset file."""
    path, array, keys = folder / f"{name}.{way.split()[0]}", labelled(cells), {}
    match way:
        case "nc":
            array.to_netcdf(path)
        case "nc 3, packed":
            packing = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 100, "_FillValue": -32767}
            array.to_netcdf(path, format="NETCDF3_CLASSIC", encoding={"t": packing})
        case "nc in another order":
            array.transpose("lon", "time", "lat")[:, ::-1, ::-1].expand_dims(height=[2.0]).to_netcdf(path)
        case "nc with 2-D coordinates":
            lon, lat = np.meshgrid(array.lon, array.lat[::-1])
            places = {"XLAT": (("j", "i"), lat), "XLONG": (("j", "i"), lon)}
            xr.Dataset({"t": (("time", "j", "i"), cells[:, ::-1])} | places, {"time": TIMES}).to_netcdf(path)
        case "nc by months":
            months = ("time", np.arange(6) + 0.5, {"units": "months since 1960-01-01"})
            array.assign_coords(time=months).to_netcdf(path)
        case "nc with a 360-day calendar":
            array.assign_coords(time=xr.date_range("2020-02-27", periods=6, calendar="360_day")).to_netcdf(path)
        case "nc in parts":
            for at in (0, 2):
                array[at : 2 + 2 * at].to_netcdf(folder / f"{name}_{at}.nc")
            path = folder / f"{name}_*.nc"
        case "zarr" | "zarr 2":
            array.to_zarr(path, consolidated=False, zarr_format=2 if "2" in way else 3)
        case "zarr array":
            zarr.save_array(path, cells)
        case "zarr group":
            zarr.save_group(path, fields=cells, zarr_format=2)
        case "nc numbered from 1":
            array.assign_coords(lat=np.arange(len(array.lat)) + 1, lon=np.arange(len(array.lon)) + 1).to_netcdf(path)
        case "grib" | "grib of forecasts":
            write_grib(path, cells, 3 if " " in way else 1)
        case "h5":
            with h5py.File(path, "w") as file:
                file["train/fields"], file["train/other"] = cells, cells * 0
            keys = {"variable": "train/fields"}
        case "npy":
            np.save(path, cells)
        case "npy with bands last":
            np.save(path, np.asfortranarray(cells[..., None]))
            keys = {} if cells.shape[1] >= 8 else {"axes": ["scene", "row", "column", "band"]}
        case "npz" | "npz compressed":
            (np.savez_compressed if " " in way else np.savez)(path, other=cells * 0, fields=cells[:, None])
            keys = {"variable": "fields"}
        case "pt":
            torch.save({"fields": torch.tensor(cells).half(), "epoch": 3}, path)
        case "tif with a band a scene":
            write_raster(path, cells, north_up(1600 / cells.shape[1]))
            keys = {"axes": ["scene", "row", "column"]}
        case "tif tiles" | "png tiles":
            (folder / name).mkdir()
            for at, tile in enumerate(cells):
                file = folder / name / f"{name}_{at + 8}{path.suffix}"
                if "png" in way:
                    Image.fromarray(tile.astype("uint8")).save(file)
                else:
                    write_raster(file, tile, north_up(1600 / len(tile), (500_000 + 9000 * at, 5_500_000)))
            path = folder / name / f"*{path.suffix}"
    return {"path": path.relative_to(folder).as_posix()} | keys


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "way",
    [
        *("nc", "nc 3, packed", "nc in another order", "nc with 2-D coordinates", "nc by months", "nc in parts"),
        *("nc with a 360-day calendar", "zarr", "zarr 2", "grib", "h5", "npy", "npy with bands last", "npz"),
        *("zarr array", "zarr group", "nc numbered from 1", "grib of forecasts"),
        *("npz compressed", "pt", "tif with a band a scene", "tif tiles", "png tiles"),
    ],
)
def test_every_layout_gives_the_same_cells(tmp_path, way):
    target = saved(way, tmp_path, "fine", TARGET) | {"kind": "continuous"}
    dataset = load(tmp_path, target, saved(way, tmp_path, "coarse", COARSE))
    files = sorted(tmp_path.rglob("*"))
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        observed, covariates = everything(each)
        np.testing.assert_allclose(observed[:, 0], TARGET, atol=0.01)
        np.testing.assert_allclose(covariates[:, 0], COARSE.repeat(4, 1).repeat(4, 2), atol=0.01)
    assert (dataset.covariates[0].source_cells, dataset.covariates[0].static) == (4, False)
    assert dataset.census.target_total == pytest.approx(TARGET.sum())
    assert sorted(tmp_path.rglob("*")) == files


def test_static_and_scalar_covariates(tmp_path):
    write_raster(tmp_path / "height.tif", TARGET[0], north_up(0.25, (-3, 54)), "EPSG:4326")
    labelled(TARGET[1:2], times=[np.datetime64("1990-01-01")]).to_netcdf(tmp_path / "orography.nc")
    numbers = np.arange(6.0) + 400
    np.save(tmp_path / "co2.npy", numbers)
    np.save(tmp_path / "table.npy", np.column_stack([numbers * 0, numbers]))
    xr.DataArray(numbers, {"time": TIMES}, name="co2")[::-1].to_netcdf(tmp_path / "co2.nc")
    rows = "".join(
        f"{time:%Y-%m-%d};0;{number},0\n" for time, number in zip(TIMES[::-1], range(405, 0, -1), strict=False)
    )
    (tmp_path / "co2.csv").write_text("Date;other;CO2\n" + rows)
    target = saved("nc", tmp_path, "fine", TARGET)
    scalars = [{"path": "co2.npy"}, {"path": "co2.nc"}, {"path": "co2.csv", "variable": "co2"}]
    scalars.append({"path": "table.npy", "band": 2, "axes": ["scene", "band"]})
    dataset = load(tmp_path, target, {"path": "height.tif"}, {"path": "orography.nc"}, *scalars)
    covariates = everything(dataset)[1]
    assert (covariates[:, :2] == TARGET[:2]).all() and (covariates[:, 2:] == numbers[:, None, None, None]).all()
    assert [(each.static, each.scalar) for each in dataset.covariates] == [(True, False)] * 2 + [(False, True)] * 4
    with pytest.raises(OpenQuestionError, match='axes = \\["scene", "band"\\]'):
        load(tmp_path, target, {"path": "table.npy"})


def test_scenes_with_no_partner_are_named(tmp_path):
    labelled(TARGET)[:5].to_netcdf(tmp_path / "fine.nc")
    labelled(COARSE, times=TIMES + pd.Timedelta(hours=12))[[5, 3, 2, 1]].to_netcdf(tmp_path / "coarse.nc")
    readiness = spatialgan.check(load(tmp_path, {"path": "fine.nc"}, {"path": "coarse.nc"}))
    assert (readiness.scenes, readiness.target_total) == (3, TARGET[1:4].sum())
    assert readiness.unpaired_scenes == {"fine.nc": ("2020-01-01", "2020-01-05"), "coarse.nc": ("2020-01-06T12:00",)}
    assert any("2020-01-01, 2020-01-05" in warning for warning in readiness.warnings)


def test_the_only_tile_of_a_folder_does_not_serve_all(tmp_path):
    target = saved("png tiles", tmp_path, "fine", TARGET)
    (tmp_path / "a").mkdir()
    Image.fromarray(TARGET[0].astype("uint8")).save(tmp_path / "a" / "fine_9.png")
    dataset = load(tmp_path, target, {"path": "a/*.png"})
    assert (dataset.census.target_total, len(dataset.unpaired["fine/*.png"])) == (TARGET[1].sum(), 5)


def test_what_cannot_be_paired_or_read_one_way_is_refused(tmp_path):
    for name, cells in {"fine": TARGET, "short": COARSE[:5], "map": COARSE[0], "turned": TARGET.mT}.items():
        np.save(tmp_path / f"{name}.npy", cells)
    for other, message in {"short": "6 scenes and short.npy has 5", "map": "several ways", "turned": "'axes'"}.items():
        with pytest.raises(DataError, match=message):
            load(tmp_path, {"path": "fine.npy"}, {"path": f"{other}.npy"})
    for axis, sizes in {"scene": (6, 1), "band": (1, 6)}.items():
        dataset = load(tmp_path, {"path": "fine.npy", "axes": [axis, "row", "column"]}, {"path": "map.npy"})
        assert (len(dataset.scenes), len(dataset.bands)) == sizes


def test_tiles_of_many_bands_and_sizes_pair_by_the_words_that_differ(tmp_path):
    random, names = np.random.default_rng(0), [f"{city}_{number}" for city in ("bonn", "ulm") for number in range(30)]
    tiles = {name: random.random((32 + at % 3 + 9 * (at == 1), 32, 6)) for at, name in enumerate(names)}
    for folder, kept in (("images", names), ("labels", names[1:])):
        (tmp_path / folder).mkdir()
        for name in kept:
            np.save(
                tmp_path / folder / f"{name}_{folder}.npy", tiles[name] if folder == "images" else tiles[name][..., 4]
            )
    dataset = load(tmp_path, {"path": "labels/*.npy"}, {"path": "images/*.npy", "band": 5})
    scene = dataset.study.mosaic
    np.testing.assert_array_equal(scene.covariates[:, scene.valid], scene.target[:, scene.valid])
    assert scene.valid.sum() == dataset.census.valid_cells == sum(tiles[name][..., 0].size for name in names[1:])
    assert dataset.unpaired == {"images/*.npy": ("bonn_0_images",)}


def test_a_band_for_each_class_is_read_as_codes():
    dataset = spatialgan.dataset_from_arrays({"a": COARSE}, np.moveaxis(np.eye(3)[CLASSES], -1, 1), kind="categorical")
    np.testing.assert_array_equal(everything(dataset)[0][:, 0], CLASSES)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_no_pickle_is_run(tmp_path, name):
    content = np.array([Touch(tmp_path / "ran")])
    {"a.npy": np.save, "a.npz": np.savez, "a.pt": lambda path, each: torch.save(each, path)}[name](
        tmp_path / name, content
    )
    with pytest.raises(DataError, match="no pickle is run"):
        load(tmp_path, {"path": name}, {"path": name})
    assert not (tmp_path / "ran").exists()


def test_no_pickle_in_a_zarr_store_is_run(tmp_path):
    store = tmp_path / "a.zarr"
    labelled(TARGET).to_zarr(store, consolidated=False, zarr_format=2, encoding={"t": {"compressors": None}})
    described = json.loads((store / "t" / ".zarray").read_text())
    (store / "t" / ".zarray").write_text(json.dumps(described | {"filters": [{"id": "pickle"}]}))
    (store / "t" / "0.0.0").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(DataError, match="no pickle is run"):
        load(tmp_path, {"path": "a.zarr"}, {"path": "a.zarr"})
    assert not (tmp_path / "ran").exists()


def test_time_steps_can_still_be_bands(tmp_path):
    target = saved("nc", tmp_path, "fine", TARGET) | {"axes": ["band", "row", "column"]}
    dataset = load(tmp_path, target, {"path": "fine.nc", "band": 2})
    np.testing.assert_array_equal(everything(dataset)[0], TARGET[None])


@pytest.mark.parametrize("way", ["legend", "no legend", "jpeg", "own palettes", "one palette"])
def test_classes_in_one_half_of_a_picture(tmp_path, way):
    (tmp_path / "legend.csv").write_text(LEGEND)
    for at, (classes, values) in enumerate(zip(CLASSES, TARGET, strict=True)):
        picture = Image.fromarray(np.hstack([PALETTE[classes], np.dstack([values.astype("uint8")] * 3)]))
        if "palette" in way:
            order = np.roll(np.arange(3), at if way == "own palettes" else 0)
            picture = Image.fromarray(np.tile(np.argsort(order)[classes], 2).astype("uint8"))
            picture.putpalette(PALETTE[order].tobytes())
        picture.save(tmp_path / f"{at}.{'JPG' if way == 'jpeg' else 'png'}", quality=98, subsampling=0)
    path = "*.jpg" if way == "jpeg" else "*.png"
    legend = {"legend": "legend.csv"} if way in ("legend", "jpeg") else {}
    dataset = load(
        tmp_path, {"path": path, "half": "left", "kind": "categorical"} | legend, {"path": path, "half": "right"}
    )
    observed, covariates = everything(dataset)
    by_colour = np.dot(PALETTE, [65536, 256, 1])
    np.testing.assert_array_equal(
        observed[:, 0], by_colour[CLASSES] if way in ("no legend", "own palettes") else CLASSES
    )
    names = {"legend": "forest", "jpeg": "forest", "one palette": "class 1"}
    assert names.get(way, "#00a600") in dataset.target.legend.values()
    assert dataset.names == ["c0_red", "c0_green", "c0_blue"]
    if "palette" not in way:
        np.testing.assert_allclose(covariates[:, 1], TARGET, atol=8 * (way == "jpeg"))


def test_a_colour_that_the_legend_lacks_is_named(tmp_path):
    (tmp_path / "legend.csv").write_text(LEGEND.rpartition("2,water")[0])
    Image.fromarray(PALETTE[np.vstack(CLASSES)]).save(tmp_path / "a.png")
    with pytest.raises(DataError, match="#80f2e6, which its legend lacks"):
        spatialgan.check(load(tmp_path, {"path": "a.png", "legend": "legend.csv"}, {"path": "a.png"}))


class Crops(torch.utils.data.Dataset):
    """Flips at random, as training code does."""

    def __len__(self):
        return len(TARGET)

    def __getitem__(self, index):
        cells = torch.tensor(TARGET[index]).flip(int(torch.randint(2, ())))
        return {"twice": 2 * cells[None], "day": index}, cells[None]


def test_objects_in_memory():
    expected = TARGET[:, None], COARSE.repeat(4, 1).repeat(4, 2)[:, None]
    for dataset in (
        spatialgan.dataset_from_arrays({"a": COARSE}, TARGET),
        spatialgan.dataset_from_arrays({"a": torch.tensor(COARSE)[:, None]}, torch.tensor(TARGET, requires_grad=True)),
        spatialgan.dataset_from_arrays({"a": labelled(COARSE)[::-1]}, labelled(TARGET).chunk(time=2)),
        spatialgan.dataset_from_arrays(xr.Dataset({"a": labelled(expected[1][:, 0]), "t": labelled(TARGET)}), "t"),
        spatialgan.load_dataset(list(zip(COARSE, TARGET, strict=True))),
    ):
        np.testing.assert_array_equal(everything(dataset), expected)


def test_a_torch_dataset_gives_each_item_the_same_way_and_keeps_the_random_state():
    state = torch.get_rng_state()
    dataset = spatialgan.load_dataset(torch.utils.data.DataLoader(Crops(), batch_size=2))
    observed, covariates = everything(dataset)
    assert dataset.names == ["twice", "day"] and covariates[:, 1, 0, 0].tolist() == list(range(6))
    np.testing.assert_array_equal(covariates[:, :1], 2 * observed)
    np.testing.assert_array_equal(everything(dataset)[0], observed)
    assert torch.equal(state, torch.get_rng_state())


def test_a_stack_is_not_read_whole(tmp_path):
    """Sparse files of 40 GB: reading or hashing either would not end in time."""
    for name in ("a.npy", "b.npy"):
        cells = np.lib.format.open_memmap(tmp_path / name, "w+", "float32", (10_000, 1024, 1024))
        cells[::997, 0, 0] = 1
    dataset = load(tmp_path, {"path": "a.npy", "kind": "continuous"}, {"path": "b.npy"})
    assert dataset.read(dataset.grid.whole, 997 * 6).total.sum() == 1


@pytest.mark.parametrize(
    ("limit", "way", "message"),
    [
        ("SCENES", "nc", "scenes in fine.nc"),
        ("SCENES", "npy", "scenes in fine.npy"),
        ("SCENES", "nc in parts", r"scenes in fine_\*.nc"),
        ("STACK_VALUES", "zarr", "values in fine.zarr"),
        ("FOLDER_FILES", "png tiles", "files that fine/"),
        ("STACK_FILES", "nc in parts", "stacks that"),
        ("COMPRESSED_ARRAY_BYTES", "npz compressed", "numpy.save"),
    ],
)
def test_stacks_and_folders_past_a_limit_are_refused_on_opening(tmp_path, monkeypatch, limit, way, message):
    part = saved(way, tmp_path, "fine", TARGET)
    monkeypatch.setattr(f"spatialgan.limits.{limit}", 1 if limit == "STACK_FILES" else 5)
    with pytest.raises(DataError, match=f"{message}.*past the limit"):
        load(tmp_path, part, part)
