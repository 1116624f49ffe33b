"""The dashboard in Chromium, as its kinds of user go through it."""

import contextlib
import io
import re
import zipfile

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import spatialgan
from benchmarks.browser import dashboard, go_to, press, select, settle, upload
from spatialgan.gan.run import Run
from spatialgan.workflows.comparison import Comparison, Entry
from spatialgan.workflows.triage import Triage
from tests.browsing import (  # noqa: F401
    IN_BROWSER,
    add_model,
    browser,
    download,
    enter,
    numbers_of,
    says,
    share_link,
    shows,
    visit,
)
from tests.making import TOWN_CARD, export_town_process, wait_for, write_toml, write_town

# ruff: noqa: F811
pytestmark = IN_BROWSER


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with dashboard(tmp_path_factory.mktemp("server")) as (address, server):
        listening = {each.laddr.ip for each in server.net_connections() if each.status == psutil.CONN_LISTEN}
        assert listening == {"127.0.0.1"}
        yield address


def train(page, steps):
    go_to(page, "Train")
    enter(page, "Steps", steps)
    press(page, "Start training")


def draw_on_the_map(page, corners):
    box = page.locator(".nsewdrag").first.bounding_box()
    for step, (across, down) in enumerate(corners):
        page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=4)
        if step == 0:
            page.mouse.down()
    page.mouse.up()
    settle(page)


def test_explore(visit, url):
    page = visit(url)
    page.set_viewport_size({"width": 1366, "height": 768})
    says(page, "The output ignores landuse.")
    expect(page.locator(".st-key-chart-finding-map .scatterlayer .point").first).to_be_in_viewport()
    page.set_viewport_size({"width": 1440, "height": 1100})
    expect(page.locator("tr[aria-current]")).to_contain_text("never saw the condition")
    page.get_by_text("shifted", exact=True).first.click()
    says(page, "displaced 2 cells south")
    assert page.get_by_text("Nothing to change").count() == 0

    page.goto(f"{url}/sweep?model=demo: healthy&covariate=landuse")
    says(page, "from forest to centre, the output rises")
    totals = []
    for key in ("End", "Home"):
        page.get_by_role("slider").press(key)
        settle(page)
        totals.append(numbers_of(page, "tile").query("series == 'output after the edit'").value.sum())
    assert totals[1] < 0.7 * totals[0]

    page.get_by_role("tab", name="Paint on the map").click()
    settle(page)
    select(page, "Paint with", "forest")
    draw_on_the_map(page, [(0.5, 0.1), (0.95, 0.1), (0.95, 0.6), (0.5, 0.6), (0.5, 0.15)])
    caption = page.get_by_text("The painted area's mean")
    first = caption.inner_text()
    before, after = map(float, re.findall(r"\d+\.?\d*", first))
    assert after < 0.3 * before
    draw_on_the_map(page, [(0.1, 0.6), (0.4, 0.6), (0.4, 0.9), (0.1, 0.9)])
    expect(caption).not_to_have_text(first)
    page.reload()
    press(page, "Undo")
    expect(caption).to_have_text(first)
    expect(visit(share_link(page)).get_by_text("The painted area's mean")).to_have_text(first)


def test_present(visit, url):
    page = visit(f"{url}/compare?model=demo: weak&comparing=My own pick")
    select(page, "Models", "demo: healthy")
    page.keyboard.press("Escape")
    page.reload()
    says(page, "Only demo: healthy is healthy.")
    curves = numbers_of(page, "comparison")
    assert curves[curves.series == "demo: healthy"].set_index("x").y.idxmax() == "centre"

    select(page, "Model", "demo: blurred")
    reviewer = visit(share_link(page, lists="2 models: demo: weak; demo: healthy."))
    says(reviewer, "Only demo: healthy is healthy.")
    assert "observed" not in set(numbers_of(reviewer, "comparison-maps").series)
    go_to(reviewer, "Diagnosis")
    shows(reviewer, "demo: weak", "Demo town")
    assert "blurred" not in reviewer.get_by_test_id("stSidebar").inner_text()
    assert reviewer.get_by_role("button", name=re.compile("remedy|Add a model")).count() == 0


def test_triage_to_a_fixed_model(visit, url, tmp_path, town):
    folder = tmp_path / "checkpoints"
    folder.mkdir()
    for step, use in ((100, 0.3), (200, 1.0), (300, 1.0)):
        export_town_process(folder / f"{step}_net_G.onnx", use=use)
    backwards = [TOWN_CARD["inputs"][0] | {"classes": [5, 4, 3, 2, 1]}, TOWN_CARD["inputs"][1]]
    write_toml(folder / "300_net_G.toml", **TOWN_CARD | {"inputs": backwards})

    page = visit(f"{url}/triage?search=none&folder=none")
    press(page, "Add a folder")
    upload(page, "A folder of checkpoints", folder)
    press(page, "Triage these 6 files")
    says(page, "The best is '200_net_G.onnx'")
    table = pd.read_csv(io.BytesIO(download(page, page.get_by_role("button", name="Table as CSV"))))
    assert table.sort_values("step").verdict.tolist() == ["weak", "healthy", "inverted"]
    assert numbers_of(page, "history-0").set_index("x").y.idxmax() == 200
    assert page.locator(".dvn-scroller").evaluate("table => table.scrollWidth <= table.clientWidth")

    press(page, "Apply the fix")
    shows(page, "300_net_G corrected", "Demo town")
    expect(page.get_by_role("row", name="before")).to_contain_text("inverted")
    zipfile.ZipFile(io.BytesIO(download(page, page.get_by_role("button", name="Model with its card")))).extractall(
        tmp_path
    )
    assert spatialgan.load_model(tmp_path / "300_net_G.onnx").card.inputs[0].classes == (1, 2, 3, 4, 5)

    select(page, "Model", "upload: checkpoints/100_net_G.onnx")
    page.get_by_text("It never saw the condition").click()
    expect(page.get_by_text("Its discriminator never saw the condition").first).to_be_visible()


def test_a_model_with_no_card_and_saved_samples(visit, url, tmp_path):
    page = visit(f"{url}/workspace")
    add_model(page, export_town_process(tmp_path / "cardless.onnx"))
    expect(page.get_by_text("under a guessed card").first).to_be_visible()
    page.get_by_text("Edit the card", exact=True).last.click()
    expect(page.get_by_role("textbox", name="Classes, in order")).to_have_value("1, 2, 3, 4, 5")
    page.get_by_text("I have checked this").click()
    settle(page)
    press(page, "Save the card and diagnose")
    expect(page.get_by_text("guessed card")).to_have_count(0)

    model = spatialgan.example("collapsed", "demo-downscaling")
    spatialgan.generate(model, "demo-downscaling", tmp_path / "members.nc", samples=4)
    page.goto(f"{url}/workspace?data=Demo valley")
    press(page, "Add a model")
    page.get_by_text("Saved samples").click()
    upload(page, "Files of samples", [tmp_path / "members.nc"])
    page.get_by_role("button", name="Add", exact=True).click()
    says(page, "The samples are all nearly the same.")
    first = numbers_of(page, "maps").groupby("series").value.mean()
    select(page, "Scene", "2020-03-09")
    later = numbers_of(page, "maps").groupby("series").value.mean()
    assert abs(later.observed - first.observed) > 1 > 10 * abs(later.observed - later.generated)


def test_users_text_stays_text(visit, url, tmp_path):
    nasty = "![x](http://127.0.0.1:9/x) <a href='http://127.0.0.1:9/y'><b>z</b></a></script> :red[r]"
    file = write_town(tmp_path)
    file.write_text(f'name = "{nasty}"\n' + file.read_text().replace('name = "road_distance"', f'name = "{nasty}"'))
    (tmp_path / "landuse_legend.csv").write_text(f"code,label\n4,{nasty}\n5,=1+1\n")
    page = visit(f"{url}/data")
    page.get_by_text("Add your own data").click()
    upload(page, "Your files", list(tmp_path.iterdir()))
    press(page, "Save this data set")
    says(page, "<b>z</b></a></script>")
    assert "'=1+1" in set(numbers_of(page, "balance").x)
    train(page, 10)
    says(page, "has finished")
    press(page, "Open its diagnosis")
    press(page, "Report")
    (tmp_path / "r.html").write_bytes(download(page, page.get_by_role("button", name="Download the report")))
    report = visit((tmp_path / "r.html").as_uri())
    expect(report.get_by_text("Diagnosis of")).to_contain_text(nasty)
    assert [each.locator("a[*|href*=':9/'], img[src*=':9/']").count() for each in (page, report)] == [0, 0]


def test_a_printed_report_is_whole_and_leaves_the_observed_map_out(visit, tmp_path, town, examples):
    diagnoses = {name: spatialgan.diagnose(examples[name], town) for name in ("flat", "inverted")}
    six = [
        Entry(group=f"a model with a long name, {n}", diagnosis=each)
        for n, each in enumerate([*diagnoses.values()] * 3)
    ]
    reports = {
        "Diagnosis of flat on": (diagnoses["flat"], False, "output on them"),
        "Diagnosis of inverted on": (diagnoses["inverted"], True, "after"),
        "Triage of": (Triage.of([*diagnoses.values()]), False, "generated, at the observed overall level"),
        "Comparison": (Comparison(entries=tuple(six)), False, six[-1].group),
    }
    for title, (result, observed, series) in reports.items():
        page = visit(spatialgan.write_report(result, town, tmp_path / f"{title}.html", observed_maps=observed).as_uri())
        page.set_viewport_size({"width": 718, "height": 1000})  # A4 within its margins
        page.emulate_media(media="print")
        expect(page).to_have_title(re.compile(title))
        expect(page.locator(".chart:has(.main-svg :is(.trace, .hm, image))")).to_have_count(
            page.locator(".chart").count()
        )
        traces = page.evaluate("figures.flatMap(figure => figure.data).map(trace => [trace.type, trace.name])")
        assert series in [name for _, name in traces]
        assert any([kind, "observed"] in traces for kind in ("heatmap", "image")) == observed
        assert page.evaluate("[...document.querySelectorAll('table')].every(table => table.offsetWidth <= 700)")


def test_a_run_outlives_the_server_and_shows_its_true_state(visit, tmp_path):
    run = Run(tmp_path / "runs" / "Demo town")
    with dashboard(tmp_path, keep_jobs=True) as (address, server):
        page = visit(f"{address}/workspace")
        says(page, "Your workspace")
        train(page, 100_000)
        wait_for(lambda: any(str(run.folder) in child.cmdline() for child in server.children()))
        (job,) = (child for child in server.children() if str(run.folder) in child.cmdline())
    try:
        wait_for(run.snapshots)
        with dashboard(tmp_path) as (address, _):
            page = visit(f"{address}/train?model=run: Demo town")
            says(page, "is training")
            job.kill()
            says(page, "was interrupted")
            press(page, "Resume")
            says(page, "is training")
    finally:
        with contextlib.suppress(psutil.Error):
            job.kill()


def test_berlin_from_upload_to_verdict(visit, url, shared):
    page = visit(f"{url}/data")
    page.get_by_text("Add your own data").click()
    upload(page, "Your files", [path for path in (shared / "data/berlin").iterdir() if path.suffix in (".tif", ".csv")])
    press(page, "Save this data set")
    expect(page.get_by_text("adds up to 273,158 over 89,113 cells")).to_be_visible()
    add_model(page, *(shared / "checkpoints").glob("builds_on_water.*"))
    says(page, "forbidden cells")
    expect(page.locator(".st-key-chart-finding .scatterlayer .point").first).to_be_in_viewport()
