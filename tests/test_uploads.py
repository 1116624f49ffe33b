"""From dropped files to a saved data set, without a browser."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
import rasterio
import xarray as xr
from PIL import Image

from spatialgan import dataset_from_arrays, load_dataset
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.model_upload import save_samples
from spatialgan.dashboard.staging import Draft, reopen
from spatialgan.dashboard.uploads import data_uploads, save_uploads
from spatialgan.dashboard.workspace import Workspace
from spatialgan.data.loading import build_dataset
from spatialgan.data.samples import open_samples
from spatialgan.errors import DataError, OpenQuestionError
from tests.making import north_up, read_raster, write_raster, write_town


@dataclass
class Upload:
    name: str
    content: bytes

    @property
    def size(self):
        return len(self.content)

    def getvalue(self):
        return self.content


@pytest.fixture
def home(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def draft(home):
    return Draft.of(home.add("staging", "My data"))


@pytest.fixture
def files(tmp_path):
    return write_town(tmp_path / "town").parent


def drop(draft, *dropped):
    uploads = [each if isinstance(each, Upload) else Upload(each.name, each.read_bytes()) for each in dropped]
    save_uploads(data_uploads(uploads)[0], draft.folder, Workspace(draft.folder).quota, skip=0)
    draft.follow_files()


def built(draft):
    return build_dataset(draft.spec(), draft.folder, confined=True)


def row_of(draft, path):
    return next(row for row in draft.rows if row["path"] == path)


def test_the_form_follows_files_that_are_added_replaced_and_removed(draft, home, files, town):
    drop(draft, files / "landuse.tif", files / "houses.tif")
    drop(draft, files / "road_distance.tif", files / "landuse_legend.csv")
    total = town.census.target_total
    assert (built(draft).names, built(draft).census.target_total) == (town.names, total)
    assert built(draft).covariates[0].label(5) == town.covariates[0].label(5)

    drop(draft, write_raster(files / "houses.tif", 2 * read_raster(files / "houses.tif"), town.grid.transform))
    draft.remove("road_distance.tif")
    row_of(draft, "landuse.tif").update(forbids=[1], name="cover")
    row_of(draft, "landuse_legend.csv")["role"] = "unused"
    saved = load_dataset(draft.save(home, None), confined=True)
    assert (saved.names, saved.census.target_total, saved.forbidden_classes) == (["cover"], 2 * total, (0, (1,)))
    assert saved.covariates[0].label(5) == "class 5"


def test_an_edited_data_set_keeps_its_place_and_its_earlier_version_is_in_the_bin(draft, home, files):
    drop(draft, *files.iterdir())
    file = draft.save(home, None)
    (entry,) = home.entries()
    again = Draft.of(reopen(home, entry, entry.key))
    again.remove("road_distance.tif")
    assert again.save(home, entry) == file and load_dataset(file).names == ["landuse"]
    assert load_dataset(home.entries("in the bin")[0].path / "dataset.toml").names == ["landuse", "road_distance"]


def test_points_with_unusual_columns_get_them_picked(draft, files, town):
    x, y = town.grid.coordinates(np.arange(50) + 0.5, np.arange(50) + 0.5)
    table = "gx,gy\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))
    drop(draft, files / "landuse.tif", Upload("trees.csv", table.encode()))
    assert built(draft).census.target_total == 50


@pytest.mark.parametrize(("words", "keeps_zeros"), [("real value", True), ("not observed", False)])
def test_nodata_0_is_settled_by_one_answer(draft, files, town, words, keeps_zeros):
    houses = read_raster(files / "houses.tif")
    drop(draft, files / "landuse.tif", write_raster(files / "houses.tif", houses, town.grid.transform, nodata=0))
    with pytest.raises(OpenQuestionError) as asked:
        built(draft)
    draft.answer(asked.value, next(value for label, value in asked.value.choices.items() if words in label))
    assert built(draft).census.valid_cells == (houses.size if keeps_zeros else np.count_nonzero(houses))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("order", [[(0, 1)], [(1, 0)], [(0,), (1,)], [(1,), (0,)]])
def test_an_aux_xml_gives_nodata_and_place_but_names_no_other_file(draft, tmp_path, order):
    cells = np.arange(1600, dtype="int16").reshape(40, 40) % 50
    raster = write_raster(tmp_path / "height.tif", cells, nodata=7, PROFILE="BASELINE")
    sidecar = tmp_path / "height.tif.aux.xml"
    link = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{tmp_path}/other.tif</MDI></Metadata>'
    sidecar.write_text(sidecar.read_text().replace("</PAMDataset>", f"{link}</PAMDataset>"))
    for batch in order:
        drop(draft, *((raster, sidecar)[at] for at in batch))
    row_of(draft, raster.name)["role"] = "covariate"
    dataset = built(draft)
    assert (dataset.grid.transform, dataset.grid.crs) == (north_up(), rasterio.CRS.from_epsg(32632))
    assert np.array_equal(dataset.study.mosaic.inside, cells != 7)
    assert "other.tif" not in (draft.folder / sidecar.name).read_text()
    with pytest.raises(DataError, match="not valid XML"):
        drop(draft, Upload(sidecar.name, b"<PAMDataset"))


def test_a_zipped_folder_of_paired_pictures_becomes_scenes(draft):
    pictures = np.random.default_rng(0).integers(0, 255, (5, 32, 64, 3), "uint8")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for number, pixels in enumerate(pictures):
            with zipped.open(f"train/{number}.png", "w") as file:
                Image.fromarray(pixels).save(file, "PNG")
    drop(draft, Upload("maps.zip", archive.getvalue()))
    row_of(draft, "train/*.png")["kind"] = "continuous"
    dataset = built(draft)
    assert np.array_equal(dataset.read(dataset.grid.whole, 3).target, pictures[3, :, 32:].transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["berlin", "berlin_tiles", "canopy", "fires", "uk_temperature"])
def test_an_uploaded_folder_with_its_dataset_file_reads_as_it_does_by_its_path(draft, home, shared, name):
    folder = shared / "data" / name
    given = next(folder / each for each in ("dataset.toml", "test.toml") if (folder / each).is_file())
    chosen = [path for path in folder.rglob("*.*") if path.suffix != ".toml" or path == given]
    drop(draft, *(Upload(path.relative_to(folder).as_posix(), path.read_bytes()) for path in chosen))
    saved, direct = load_dataset(draft.save(home, None), confined=True), load_dataset(given)
    assert (saved.names, saved.scenes, saved.target) == (direct.names, direct.scenes, direct.target)
    for ours, theirs in zip(*(each.read(each.grid.whole).arrays() for each in (saved, direct)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def uploaded(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [Upload(path.relative_to(folder.parent).as_posix(), path.read_bytes()) for path in files]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["pictures", "zarr"])
def test_a_folder_of_samples_is_one_ensemble(home, tmp_path, form):
    cause, truth, made = np.random.default_rng(0).integers(0, 255, (3, 4, 32, 32), "uint8")
    dataset = dataset_from_arrays({"cause": cause}, truth, kind="continuous")
    folder = tmp_path / f"results.{form}"
    if form == "zarr":
        xr.Dataset({"samples": (("member", "scene", "y", "x"), made[None])}).to_zarr(folder, zarr_format=2)
    else:
        folder.mkdir()
        for name, cells in {"real_A": cause, "real_B": truth, "fake_B": made}.items():
            for scene, pixels in zip(dataset.scenes, cells, strict=True):
                Image.fromarray(pixels).save(folder / f"{scene}_{name}.png")
    entry = save_samples(home, uploaded(folder), "Demo town", dataset)
    saved = open_samples(Catalogue.of(home).models[entry.key], dataset)
    assert np.array_equal(saved.read(dataset.grid.whole, 2)[0, 0], made[2])
