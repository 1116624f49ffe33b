"""The dashboard in Chromium, as its three kinds of user go through it."""

import contextlib
import io
import re
import shutil

import pandas as pd
import psutil
import pytest
import safetensors.numpy
import torch
from playwright.sync_api import expect

import spatialgan
from benchmarks.browser import chromium, chromium_path, dashboard, go_to, press, select, settle, upload
from benchmarks.pix2pix import ResNet
from spatialgan.gan.run import Run
from tests.making import (
    TOWN_CARD,
    export_town_process,
    north_up,
    read_raster,
    wait_for,
    write_raster,
    write_toml,
    write_town,
)

pytestmark = [
    pytest.mark.skipif(not chromium_path(), reason="Chromium is not on the PATH"),
    pytest.mark.xdist_group("browser"),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with dashboard(tmp_path_factory.mktemp("server")) as (url, server):
        assert {each.laddr.ip for each in server.net_connections() if each.status == psutil.CONN_LISTEN} == {
            "127.0.0.1"
        }
        yield url


@pytest.fixture
def visit(browser):
    """Open an address as a new visitor. No page may crash, or ask any other host for anything."""
    opened, outside = [], []

    def open_page(url):
        page = browser.new_context(viewport={"width": 1440, "height": 1100}).new_page()
        page.set_default_timeout(90_000)
        own = ("data:", "blob:", url if url.startswith("file:") else "http://127.0.0.1:")
        page.on("request", lambda request: request.url.startswith(own) or outside.append(request.url))
        opened.append(page)
        page.goto(url)
        return page

    yield open_page
    crashes = [text for page in opened for text in page.get_by_test_id("stException").all_inner_texts()]
    for page in opened:
        page.context.close()
    assert (outside, crashes) == ([], [])


def says(page, text):
    expect(page.get_by_role("heading", level=1)).to_contain_text(text)
    settle(page)


def download(page, button):
    with page.expect_download() as started:
        button.click()
    return started.value.path().read_bytes()


def add_data(page, files, name):
    go_to(page, "Data")
    page.get_by_text("Add your own data").click()
    upload(page, "Your files", files)
    page.get_by_role("textbox", name="Name", exact=True).fill(name)
    page.keyboard.press("Enter")
    settle(page)
    press(page, "Save this data set")
    expect(page).to_have_url(re.compile(f"data={name}"))


def add_model(page, *files):
    if not page.get_by_text("Model file and its card").is_visible():
        page.get_by_text("Add a model", exact=True).first.click()
    upload(page, "Model file and its card", files)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page).to_have_url(re.compile(re.escape(files[0].stem)))
    settle(page)


def share_link(page):
    page.get_by_text("Share this view").click()
    press(page, "Make a read-only link")
    return page.get_by_test_id("stCode").inner_text().strip()


def train(page, steps):
    go_to(page, "Train")
    page.get_by_role("spinbutton", name="Steps").fill(str(steps))
    page.keyboard.press("Enter")
    settle(page)
    press(page, "Start training")


def test_explore(visit, address, tmp_path):
    page = visit(address)
    says(page, "This model ignores its condition.")
    expect(page.locator("tr[aria-current]")).to_contain_text("flat")
    press(page, "collapsed")
    says(page, "its samples are all nearly the same")
    go_to(page, "Collapse")
    says(page, "The noise has stopped mattering")
    page.get_by_text("Mismatch sweep", exact=True).click()
    expect(page.get_by_text("rising mismatch weight")).to_be_visible()

    add_data(page, [path for path in write_town(tmp_path).parent.iterdir() if path.suffix != ".toml"], "Mine")
    says(page, "There is signal to learn in landuse, road_distance.")
    train(page, 100_000)
    expect(page.get_by_text(re.compile(r"^step \d+$"))).to_be_visible()
    go_to(page, "Data")
    go_to(page, "Train")
    page.reload()
    says(page, "The run 'Mine' is training.")
    expect(page.get_by_text("mismatched", exact=True)).to_be_visible()
    press(page, "Stop")
    says(page, "was stopped")
    press(page, "Open its diagnosis")
    says(page, "This model follows its condition, and its noise matters")
    (tmp_path / "m.safetensors").write_bytes(download(page, page.get_by_role("button", name="Model").last))
    assert spatialgan.load_model(tmp_path / "m.safetensors").record.dataset == "Mine"

    go_to(page, "Response sweep")
    select(page, "Covariate", "landuse")

    def edited_total():
        table = pd.read_csv(io.BytesIO(download(page, page.locator(".st-key-csv-tile button").first)))
        return table[table.series == "output after the edit"].value.sum()

    page.get_by_role("slider").press("End")
    settle(page)
    as_centre = edited_total()
    page.get_by_role("slider").press("Home")
    settle(page)
    assert edited_total() < 0.7 * as_centre

    page.get_by_role("tab", name="Paint on the map").click()
    settle(page)
    select(page, "Paint with", "lake")
    box = page.locator(".nsewdrag").first.bounding_box()
    for step, (across, down) in enumerate([(0.5, 0.1), (0.95, 0.1), (0.95, 0.6), (0.5, 0.6), (0.5, 0.15)]):
        page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=4)
        if step == 0:
            page.mouse.down()
    page.mouse.up()
    caption = page.get_by_text("The painted area held")
    before, after = map(int, re.findall(r"\d+", caption.inner_text().replace(",", "")))
    assert before > 500 and after < 0.1 * before
    expect(visit(share_link(page)).get_by_text("The painted area held")).to_have_text(caption.inner_text())

    go_to(page, "Generate")
    select(page, "Points", "CSV")
    page.get_by_role("button", name="Generate", exact=True).click()
    (tmp_path / "s.tif").write_bytes(download(page, page.get_by_role("button", name="GeoTIFF")))
    points = pd.read_csv(io.BytesIO(download(page, page.get_by_test_id("stDownloadButton").get_by_text("Points"))))
    assert read_raster(tmp_path / "s.tif").sum() == len(points) > 40_000


def test_present(visit, address, tmp_path):
    page = visit(f"{address}/compare")
    says(page, "Healthy on every seed")
    page.get_by_text("My own pick").click()
    settle(page)
    select(page, "Models", "demo: healthy")
    page.keyboard.press("Escape")
    says(page, "Healthy: demo: healthy.")
    expect(page.get_by_role("row", name="arrangement")).to_contain_text("generator-only")

    numbers = pd.read_csv(io.BytesIO(download(page, page.locator(".st-key-csv-comparison button").first)))
    assert numbers[numbers.series == "demo: healthy"].set_index("x").y.idxmax() == "centre"
    chart = page.locator(".st-key-chart-comparison")
    chart.hover()
    assert b"demo: healthy" in download(page, chart.locator('.modebar-btn[data-title^="Download"]'))

    press(page, "Report")
    (tmp_path / "report.html").write_bytes(download(page, page.get_by_role("button", name="Download the report")))
    says_offline(visit, tmp_path / "report.html", "demo: flat is flat")
    page.keyboard.press("Escape")

    link = share_link(page)
    reviewer = visit(link)
    says(reviewer, "Healthy: demo: healthy.")
    go_to(reviewer, "Diagnosis")
    says(reviewer, "ignores its condition")
    expect(reviewer.get_by_text("read-only view")).to_be_visible()
    assert (
        reviewer.get_by_test_id("stFileUploader").count() == reviewer.get_by_role("button", name="remedy").count() == 0
    )
    expect(visit(link[:-4] + "AAAA").get_by_text("share link is not known")).to_be_visible()


def says_offline(visit, path, text):
    page = visit(path.as_uri())
    expect(page.get_by_role("heading", level=1)).to_contain_text(text)
    assert page.locator(".chart").count() >= 3
    expect(page.locator(".chart:has(.main-svg :is(.trace, .hm))")).to_have_count(page.locator(".chart").count())
    return page


def test_triage(visit, address, tmp_path):
    folder = tmp_path / "checkpoints"
    folder.mkdir()
    for step, use in ((100, 0.3), (200, 1.0), (300, 1.0)):
        export_town_process(folder / f"{step}_net_G.onnx", use=use)
    backwards = [TOWN_CARD["inputs"][0] | {"classes": [5, 4, 3, 2, 1]}, TOWN_CARD["inputs"][1]]
    write_toml(folder / "300_net_G.toml", **TOWN_CARD | {"inputs": backwards})

    page = visit(f"{address}/triage")
    page.get_by_text("Add a folder").click()
    upload(page, "A folder of checkpoints", folder)
    press(page, "Triage these 6 files")
    says(page, "2 of 3 checkpoints are not healthy")
    expect(page.get_by_text("It went wrong at step 300, where it turned inverted. Keep step 200")).to_be_visible()
    table = pd.read_csv(io.BytesIO(download(page, page.get_by_role("button", name="Table as CSV"))))
    assert table.verdict.tolist() == ["inverted", "weak", "healthy"]
    page.locator(".dvn-scroller").click(position={"x": 57, "y": 95})  # the second row's 'open'
    says(page, "follows its condition, but too little")
    go_to(page, "Triage")
    press(page, "Apply the fix")
    says(page, "This model follows its condition, and its noise matters")
    expect(page.get_by_text("before: ↘ inverted")).to_be_visible()

    press(page, "collapsed")
    press(page, "Set up a run with this remedy")
    expect(page.get_by_text("These settings are the remedy for")).to_be_visible()
    train(page, 220)
    says(page, "The run 'remedy' has finished.")
    press(page, "Open its diagnosis")
    expect(page.get_by_text("before: ≡ collapsed")).to_be_visible()
    expect(page.get_by_text("after: ✔ healthy")).to_be_visible()


def test_a_new_comparison_fills_in(visit, address):
    page = visit(f"{address}/compare")
    press(page, "New comparison")
    page.get_by_role("spinbutton", name="Steps per run").fill("20")
    page.keyboard.press("Enter")
    settle(page)
    press(page, "Train the arrangements")
    says(page, "The comparison is filling in.")
    expect(page.get_by_text("Filtering an unconditional model")).to_be_visible(timeout=120_000)
    expect(page.get_by_text(re.compile("generator only is .* of 3"))).to_be_visible()


def test_a_model_with_no_card_gets_a_form(visit, address, tmp_path):
    page = visit(address)
    says(page, "This model")
    add_model(page, export_town_process(tmp_path / "cardless.onnx"))
    says(page, "needs a card")
    expect(page.get_by_role("textbox", name="Classes, in order")).to_have_value("1, 2, 3, 4, 5")
    for label, value in (("Mean", "700"), ("Std", "600")):
        page.get_by_role("spinbutton", name=label).fill(value)
        page.keyboard.press("Enter")
        settle(page)
    select(page, "Output", "rate")
    press(page, "Save the card and diagnose")
    says(page, "This model follows its condition, and its noise matters")


def test_bad_uploads_get_a_message(visit, address, tmp_path):
    page = visit(f"{address}/data")
    page.get_by_text("Add your own data").click()
    write_town(tmp_path)
    write_raster(tmp_path / "landuse.tif", read_raster(tmp_path / "landuse.tif"), north_up(50, (100_000, 4_000_000)))
    upload(page, "Your files", [tmp_path / "landuse.tif", tmp_path / "houses.tif"])
    expect(page.get_by_text("does not overlap")).to_be_visible()


def test_users_text_stays_text(visit, address, tmp_path, examples):
    nasty = "![x](http://127.0.0.1:9/x) <a href='http://127.0.0.1:9/y'><b>z</b></a></script> :red[r]"
    file = write_town(tmp_path)
    file.write_text(f'name = "{nasty}"\n' + file.read_text().replace('name = "road_distance"', f'name = "{nasty}"'))
    (tmp_path / "landuse_legend.csv").write_text(f"code,label\n4,{nasty}\n5,=1+1\n")
    page = visit(f"{address}/data")
    page.get_by_text("Add your own data").click()
    upload(page, "Your files", list(tmp_path.iterdir()))
    press(page, "Save this data set")
    says(page, "<b>z</b></a></script>")
    assert page.locator("[href*=':9/'], [src*=':9/'], [*|href*=':9/']").count() == 0
    assert "'=1+1" in download(page, page.locator(".st-key-csv-balance button").first).decode()

    run = spatialgan.train(file, tmp_path / "run", steps=30)
    report = says_offline(
        visit, spatialgan.write_report(spatialgan.diagnose(run.folder, file), file, tmp_path / "r.html"), "This model"
    )
    assert report.locator("a[*|href*=':9/'], img[src*=':9/']").count() == 0
    expect(report.get_by_text("Diagnosis of")).to_contain_text(nasty)


def test_reports_leave_the_observed_map_out_unless_asked(visit, tmp_path, town, examples):
    found = spatialgan.diagnose(examples["flat"], town)
    for observed_maps in (False, True):
        path = spatialgan.write_report(found, town, tmp_path / f"{observed_maps}.html", observed_maps=observed_maps)
        page = says_offline(visit, path, "ignores its condition")
        maps = page.evaluate(
            "[...document.querySelectorAll('.chart')].flatMap(c => "
            "c.data).filter(t => t.type == 'heatmap').map(t => t.name)"
        )
        assert ("observed" in maps, "after the mask" in maps) == (observed_maps, True)
    expect(page.get_by_text(found.model_hash)).to_be_visible()
    triaged = spatialgan.triage(examples["unstable"].parent, town)
    says_offline(visit, spatialgan.write_report(triaged, town, tmp_path / "triage.html"), "checkpoints")


def test_visitors_to_a_shared_server_are_kept_apart(visit, tmp_path):
    torch.save(ResNet(6, 4, 1).state_dict(), tmp_path / "private.pth")
    with dashboard(tmp_path / "workspace", "--serve", "127.0.0.1", "--address", "127.0.0.1") as (url, _):
        owner = visit(url)
        says(owner, "This model")
        add_model(owner, tmp_path / "private.pth", write_toml(tmp_path / "private.toml", **TOWN_CARD))
        assert owner.get_by_text("path on this machine").count() == 0
        owner.reload()
        expect(owner.get_by_text("run as a pix2pix ResNet")).to_be_visible()
        stranger = visit(owner.url)
        says(stranger, "ignores its condition")
        stranger.get_by_role("combobox", name="Model").click()
        assert "demo: healthy" in (offered := stranger.get_by_role("option").all_inner_texts())
        assert "private" not in " ".join(offered)

        owner.get_by_text("Workspace", exact=True).click()
        owner.get_by_text("Delete them all for good").click()
        settle(owner)
        press(owner, "Clear the workspace")
        assert not list((tmp_path / "workspace").rglob("private.pth"))


def test_a_run_outlives_the_server_and_shows_its_true_state(visit, tmp_path):
    run = Run(tmp_path / "runs" / "Demo town")
    with dashboard(tmp_path, keep_jobs=True) as (url, server):
        page = visit(url)
        says(page, "This model")
        train(page, 100_000)
        (job,) = (child for child in server.children() if str(run.folder) in child.cmdline())
    try:
        wait_for(run.snapshots)
        with dashboard(tmp_path) as (url, _):
            page = visit(f"{url}/train")
            says(page, "is training")
            job.kill()
            says(page, "was interrupted")
            press(page, "Resume")
            says(page, "is training")
    finally:
        with contextlib.suppress(psutil.Error):
            job.kill()


def test_berlin_from_upload_to_verdict(visit, address, shared, tmp_path):
    page = visit(address)
    says(page, "This model")
    add_data(page, [path for path in (shared / "data/berlin").iterdir() if path.suffix in (".tif", ".csv")], "Berlin")
    expect(page.get_by_text("adds up to 273,158 over 89,113 cells")).to_be_visible()
    train(page, 250)
    says(page, "has finished")
    press(page, "Open its diagnosis")
    says(page, "This model follows its condition, and its noise matters")
    expect(page.get_by_text("Forbidden cells get 0 each").first).to_be_visible()

    weights = torch.load(shared / "checkpoints/pix2pix_resnet.pth")
    safetensors.numpy.save_file(
        {key: value.numpy() for key, value in weights.items()}, tmp_path / "as_safe.safetensors"
    )
    shutil.copy(shared / "checkpoints/pix2pix_unet.pth", tmp_path / "as_pt.pt")
    answers = {
        shared / "checkpoints/weak.onnx": "weak",
        shared / "checkpoints/pix2pix_unet.pth": "collapsed",
        shared / "checkpoints/lightning_resnet.ckpt": "collapsed|weak",
        tmp_path / "as_safe.safetensors": "collapsed|weak",
        tmp_path / "as_pt.pt": "collapsed",
    }
    for path, verdict in answers.items():
        add_model(page, path, shared / "checkpoints" / ("weak.toml" if path.suffix == ".onnx" else "pix2pix_unet.toml"))
        expect(page.get_by_text(re.compile(f"verdict: . ({verdict})"))).to_be_visible()
