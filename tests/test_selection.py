"""A workspace with several data sets and runs, in Chromium: the page always shows what the address names."""

import re
import shutil

import pytest
from playwright.sync_api import expect

import spatialgan
from benchmarks.browser import dashboard, go_to, press, select, upload
from spatialgan.dashboard.workspace import Workspace
from tests.browsing import IN_BROWSER, add_model, browser, download, enter, says, shows, visit  # noqa: F401
from tests.making import export_town_process, read_raster, write_raster, write_town

pytestmark = IN_BROWSER


@pytest.fixture(scope="module")
def home(tmp_path_factory, town):
    """Two data sets with a run each. The city has ten times the town's houses, and calls its land use 'landuse_v2'."""
    workspace = Workspace(tmp_path_factory.mktemp("server"))
    for name in ("Village", "City"):
        file = write_town(workspace.add("data", name).path)
        if name == "City":
            write_raster(houses := file.with_name("houses.tif"), 10 * read_raster(houses), town.grid.transform)
            file.write_text(file.read_text().replace('name = "landuse"', 'name = "landuse_v2"'))
        spatialgan.train(file, workspace.add("runs", f"{name} run", name).path, steps=60)
    return workspace


@pytest.fixture(scope="module")
def url(home):
    with dashboard(home.folder) as (address, _):
        yield address


def test_the_selection_holds_through_a_reload_back_and_a_second_tab(visit, url, home, tmp_path):  # noqa: F811
    page = visit(f"{url}/generate?data=Village")
    shows(page, "run: Village run", "Village")
    second = visit(page.url)
    shows(second, "run: Village run", "Village")
    shutil.copy(export_town_process(tmp_path / "newer.onnx"), tmp_path / "bare.onnx")
    add_model(second, tmp_path / "newer.onnx", tmp_path / "bare.onnx", tmp_path / "newer.toml")
    assert [card.name for card in home.folder.glob("uploads/*.onnx/*.toml")] == ["newer.toml"]  # not one each
    shows(second, "upload: newer.onnx", "Village")
    page.reload()
    shows(page, "run: Village run", "Village")

    select(page, "Model", "run: City run (City)")
    shows(page, "run: City run", "City")
    enter(page, "Samples", 2)
    page.get_by_role("button", name="Generate", exact=True).click()
    expect(page.get_by_role("button", name="samples.tif")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Samples", exact=True).last).to_have_value("2")
    (tmp_path / "s.tif").write_bytes(download(page, page.get_by_role("button", name="samples.tif")))
    assert read_raster(tmp_path / "s.tif").sum((1, 2)) == pytest.approx([560_000] * 2, rel=0.25)

    go_to(page, "Data")
    select(page, "Data set", "Village")
    page.go_back()
    expect(page.get_by_role("combobox", name="Data set")).to_have_value("City")
    page.goto(f"{url}/?data=City&model=gone")
    says(page, "There is no model 'gone' here.")


def test_models_that_do_not_fit_are_offered_their_data_set_or_other_names(visit, url, home, tmp_path):  # noqa: F811
    folder = home.add("uploads", "checkpoints", "City").path
    for name in ("a", "b"):
        export_town_process(folder / f"{name}.onnx")
    page = visit(f"{url}/triage?data=City&folder=upload: checkpoints")
    says(page, "These checkpoints do not fit City.")
    press(page, "Use Village")
    says(page, "2 checkpoints")
    assert page.get_by_text("Passed over").count() == 0

    page.goto(f"{url}/generate?data=City&model=run: Village run")
    says(page, "This model does not fit City.")
    press(page, "Add a copy of the model with these names")
    shows(page, "Village run for City", "City")
    says(page, "what this model was trained for")


def test_uploads_in_batches_then_renaming_removing_and_undoing(visit, url, tmp_path, town):  # noqa: F811
    files = write_town(tmp_path).parent
    write_raster(files / "houses.tif", read_raster(files / "houses.tif"), town.grid.transform, nodata=0)
    page = visit(f"{url}/data")
    page.get_by_text("Add your own data").click()
    upload(page, "Your files", [files / "landuse.tif", files / "landuse_legend.csv"])
    expect(page.get_by_text("No file is the target")).to_be_visible()
    select(page, "Forbidden classes", "lake")
    page.keyboard.press("Escape")
    enter(page, "Covariate name", "cover")
    upload(page, "Your files", [files / "houses.tif"])
    page.reload()
    press(page, "0 is a real value")
    enter(page, "Name", "Hamlet")
    press(page, "Save this data set")
    says(page, "There is signal to learn in cover.")
    expect(page.get_by_text("over 65,536 cells")).to_be_visible()
    expect(page.get_by_text("forbidden cells", exact=True)).to_be_visible()

    go_to(page, "Workspace")
    row = page.locator(".st-key-entry-Hamlet")
    expect(row).to_contain_text(re.compile(r"\d MB"))
    row.get_by_role("button", name="Rename or edit").click()
    enter(page, "Name", "Old hamlet")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("combobox", name="Data set")).to_have_value("Old hamlet")
    row.get_by_role("button", name="Remove").click()
    press(page, "Move to the bin")
    expect(row).to_have_count(0)
    press(page, "Undo")
    row.get_by_role("button", name="Open").click()
    says(page, "There is signal to learn in cover.")
