"""The pages without a browser, the workspace, and the figures."""

import ast
import base64
import io
import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import pyogrio.raw
import pytest
import shapely
from PIL import Image, ImageColor
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

import spatialgan
from spatialgan.dashboard.catalogue import Catalogue, example_key
from spatialgan.dashboard.shares import Share
from spatialgan.dashboard.state import Visit
from spatialgan.dashboard.uploads import save_uploads
from spatialgan.dashboard.widgets import for_page
from spatialgan.dashboard.workspace import Workspace
from spatialgan.data.town import smooth_field
from spatialgan.diagnostics.preview import busy_tiles
from spatialgan.diagnostics.tile_sweep import sweep_tile
from spatialgan.errors import ModelError
from spatialgan.models.loading import load_card
from spatialgan.plots.curves import sweep_figure
from spatialgan.plots.maps import data_maps
from spatialgan.plots.numbers import figure_table
from spatialgan.plots.panels import panels_figure, stacked
from spatialgan.plots.pictures import lightened
from spatialgan.plots.shading import AMOUNT_COLOURS, Shading, colours_of, covariate_panel, legend_of
from spatialgan.plots.style import BLUE, axis, by_level, level_axis, line
from spatialgan.plots.training import losses_figure
from spatialgan.workflows import demo
from spatialgan.workflows.diagnoser import Diagnoser
from tests.making import TOWN_CARD, TownProcess, export_town_process, read_raster, wait_for, write_toml, write_town

OPENINGS = {
    "diagnosis": "The output ignores landuse",
    "sweep": "As landuse goes from",
    "collapse": "The noise still matters",
    "data": "There is signal to learn",
    "train": "has finished",
    "generate": "Demo town is within",
}


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """AppTest leaves its script in that place, and a process that a later test spawns would run it."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def open_page(name, **address):
    app = AppTest.from_string("import app; app.main()", default_timeout=120)
    app.query_params.update(address)
    app._page_hash = calc_hash(name)  # AppTest.switch_page needs a script file
    return app.run()


def finished(name, **address):
    """The page once nothing runs behind it. It has no error, and plotly accepts its figures."""
    app = open_page(name, **address)
    wait_for(
        lambda: (
            app.exception
            or app.error
            or not re.search("being diagnosed|filling in", app.title[0].value)
            or not app.run()
        )
    )
    assert ([each.value for each in app.exception], [each.value for each in app.error]) == ([], [])
    assert all(go.Figure(chart).data for chart in charts_of(app).values())
    return app


def charts_of(app):
    return {chart.proto.id.rsplit("chart-")[-1]: json.loads(chart.proto.spec) for chart in app.get("plotly_chart")}


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    """Each would repeat this process's imports, while other tests have the other cores."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALGAN_WORKSPACE", str(tmp_path))
    return Workspace(tmp_path)


@pytest.mark.parametrize("name", OPENINGS)
def test_each_page_opens_with_its_answer(name):
    app = finished(name)
    assert OPENINGS[name] in app.title[0].value and charts_of(app)
    assert ["ignores landuse" in each.value for each in app.warning] == [True] * (name == "generate")


def test_compare_and_triage_open_with_their_answers(home):
    """On a part of the shipped comparison, since each run takes a diagnosis."""
    folder = home.add("comparisons", "part", "Demo town").path
    for run in ("generator-only/seed-0", "generator-only/seed-1", "projection/seed-0", "unconditional"):
        shutil.copytree(demo.FOLDER / demo.COMPARISON / run, folder / run)
    compared = finished("compare")
    assert "projection is" in compared.title[0].value and "generator" not in compared.title[0].value
    assert {"comparison", "comparison-maps", "gaps", "filtering"} <= charts_of(compared).keys()
    triaged = finished("triage", folder="comparison: part")
    assert "The best is 'projection/seed-0'" in re.sub(r"[\\\u2060]", "", triaged.title[0].value)
    assert not [each for each in triaged.expander if "Passed over" in each.label]


QUIET_EXAMPLES = [
    *(("demo", name) for name in ("shifted", "blurred", "forbidden")),
    *(("demo-downscaling", name) for name in ("collapsed", "tile-normalised", "tile-edges", "checkerboard")),
    ("demo-downscaling", "wrong-mode"),
]


@pytest.mark.parametrize(("source", "name"), QUIET_EXAMPLES)
def test_each_quiet_example_leads_with_the_fault_that_it_was_made_with(source, name):
    app = finished("diagnosis", model=example_key(source, name))
    root = Diagnoser(spatialgan.load_dataset(source)).recall(spatialgan.example(name, source)).findings[0]
    assert root.kind == {"wrong-mode": "data-path"}.get(name, name)
    assert root.summary.startswith(app.title[0].value.replace("\\", ""))
    assert {"finding", "rank-histogram", "spectrum"} <= charts_of(app).keys()
    assert "Nothing to change" not in str([each.proto for kind in ("markdown", "html") for each in app.get(kind)])


@pytest.mark.parametrize("kind", ["categorical", "continuous"])
def test_every_page_shows_a_folder_of_classes_or_of_pictures(kind, home):
    folder, random = home.add("data", "Tiles").path, np.random.default_rng(0)
    for scene in range(12):
        shade = 128 + 45 * smooth_field(random, (32, 32), 3)
        noisy = (shade + random.normal(0, 20, (3, 32, 32))).clip(0, 255)
        target = np.digitize(noisy[0], [100, 150]) if kind == "categorical" else noisy.transpose(1, 2, 0)
        for name, cells in (("in", shade.clip(0, 255)), ("out", target)):
            Image.fromarray(cells.astype("uint8")).save(folder / f"{name}_{scene}.png")
    covariates = [{"name": "shade", "path": "in_*.png", "kind": "continuous"}]
    file = write_toml(folder / "dataset.toml", target={"path": "out_*.png", "kind": kind}, covariates=covariates)
    spatialgan.train(file, home.add("runs", "short", "Tiles").path, steps=20)
    for name in (*OPENINGS, "compare", "triage"):
        app = finished(name, data="Tiles", scene="7", comparing="My own pick")
        assert charts_of(app)
    observed = next(
        trace for trace in charts_of(finished("data", data="Tiles"))["data-maps"]["data"] if trace["name"] == "observed"
    )
    assert observed["type"] == ("heatmap" if kind == "categorical" else "image")


def test_where_two_fixes_fit_the_chosen_one_is_applied(home):
    """For a network that takes each cell alone, turning the output undoes a turned input just as well."""
    model = export_town_process(home.add("uploads", "flipped", "Demo town").path / "g.onnx")
    flipped = [each | {"orientation": "flip-rows"} for each in TOWN_CARD["inputs"]]
    write_toml(model.with_suffix(".toml"), **TOWN_CARD | {"inputs": flipped})
    app = finished("diagnosis", model="upload: flipped")
    (choice,) = app.radio
    choice.set_value("landuse: the covariates and the output flipped north to south")
    next(button for button in app.button if button.label == "Apply the fix").click().run()
    card = load_card(home.entries()[0].path / "g.toml")
    assert [part.orientation for part in (*card.inputs, card.output)] == ["flip-rows"] * 3


def test_each_sample_meets_the_totals_of_the_zones_in_the_address(home, town):
    (west, north), (east, south) = town.grid.coordinates(0, 0), town.grid.coordinates(256, 256)
    halves = [shapely.box(west, south, (west + east) / 2, north), shapely.box((west + east) / 2, south, east, north)]
    file = home.add("zones", "halves", "Demo town").path / "halves.gpkg"
    about = {"geometry_type": "Polygon", "crs": town.grid.crs.to_wkt()}
    pyogrio.raw.write(file, shapely.to_wkb(halves), [np.array([1000, 5000])], ["people"], **about)
    app = finished("generate", model="demo: healthy", zones="zones: halves", zone_totals="people")
    next(button for button in app.button if button.label == "Generate").click().run()
    sample = read_raster(home.entries()[0].path / "samples.tif")[0]
    assert [half.sum() for half in np.hsplit(sample, 2)] == [1000, 5000]


def test_no_message_sends_a_page_to_an_option_of_a_command():
    package = Path(spatialgan.__file__).parent
    parts = ("data", "models", "diagnostics", "workflows", "plots")
    sources = [ast.parse(file.read_text("utf-8")) for part in parts for file in (package / part).rglob("*.py")]
    texts = [node.value for source in sources for node in ast.walk(source) if isinstance(node, ast.Constant)]
    naming = [text for text in texts if isinstance(text, str) and re.search(r"\w --[a-z]", text)]
    assert naming and [text for text in naming if "--" in for_page(text)] == []


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"tile": 4}, "'tile' must be at least 8, not 4."),
        ({"tile": [64, "x"]}, "entry 2 of 'tile' must be a whole number, not 'x'."),
        ({"inputs": [{}]}, "'covariate' in entry 1 of 'inputs' is missing."),
        ({"output": {"kind": "r"}}, "'kind' in 'output' must be 'value' or 'rate', not 'r'."),
        ({"output": {"scale": "a"}}, "'scale' in 'output' must be a number, not 'a'."),
    ],
)
def test_a_wrong_value_in_a_form_is_told_in_plain_words(wrong, words):
    with pytest.raises(ModelError) as refused:
        load_card(TOWN_CARD | wrong)
    assert str(refused.value) == f"The card: {words}"


def test_a_monitors_folder_is_shown_by_step(home):
    folder = home.add("uploads", "watched", "Demo town").path
    monitor = spatialgan.Monitor("demo", TOWN_CARD, folder)
    for step, use in ((100, 0.2), (200, 1.0)):
        monitor(TownProcess(use), step)
    steps, skills = (
        charts_of(finished("triage", folder="upload: watched"))["history-0"]["data"][0][axis] for axis in "xy"
    )
    assert steps == [100, 200] and skills[0] < skills[1]
    model = "upload: watched/step-0000100.diagnosis.json"
    assert "too little" in finished("diagnosis", model=model).title[0].value
    assert "has to run the model" in finished("sweep", model=model).title[0].value


def test_a_workspace_of_the_first_release_opens_whole(home, tmp_path_factory):
    """Its marks are empty, its links have no record, and its share links list paths."""
    elsewhere = write_town(tmp_path_factory.mktemp("linked"))
    for part in ("data/Mine", "uploads/mine", "links", "shares"):
        (home.folder / part).mkdir(parents=True)
    write_town(home.folder / "data/Mine")
    model = export_town_process(home.folder / "uploads/mine/g.onnx")
    for name, text in {
        "data/Mine/.spatialgan": "",
        "uploads/mine/.spatialgan": "",
        "links/a.link": str(elsewhere),
    }.items():
        (home.folder / name).write_text(text)
    shown = {
        "datasets": {"Mine": ""},
        "models": {"upload: mine": str(model)},
        "folders": {},
        "comparisons": {},
        "runs": {},
    }
    share = {"owner": str(home.folder), "shown": shown, "view": {"data": "Mine", "model": "upload: mine"}}
    (home.folder / "shares" / f"{'a' * 32}.json").write_text(json.dumps(share))
    assert list(Catalogue.of(home).datasets)[2:] == ["Mine", str(elsewhere)]
    assert "Mine is within" in finished("generate", share="a" * 32).title[0].value


def test_a_guest_gets_no_samples_of_a_model_that_copies_the_data(home, monkeypatch):
    measured = Visit.diagnosis
    copying = {"failed_checks": ("copying",)}
    monkeypatch.setattr(Visit, "diagnosis", lambda *given: measured(*given).model_copy(update=copying))
    shown = {"datasets": {"Demo town": ""}, "models": {"demo: flat": ""}}
    token = Share(owner=home.folder, shown=shown, view={}, observed=False).save()
    for name in ("diagnosis", "sweep", "collapse", "generate"):
        assert (
            not {"maps", "finding-map", "tile", "noise-by-level", "preview"}
            & charts_of(finished(name, share=token)).keys()
        )


def test_the_sweeps_headline_goes_the_way_of_its_curve(town, examples):
    sampler = spatialgan.load_model(examples["healthy"])
    sweep = sweep_tile(sampler, town, busy_tiles(town, sampler.card.shape)[0], 1, None, 0)
    start, end, *_ = map(float, re.findall(r"[\d.]*\d", sweep.headline.partition("falls")[2]))
    assert [start, end] == pytest.approx([sweep.generated[0], sweep.generated[-1]], abs=0.06) and start > 2 * end
    assert figure_table(sweep_figure(sweep, 0)).x.dtype == float


def test_on_a_phone_maps_stand_one_below_the_other(town):
    layout = go.Figure(stacked(data_maps(town, 1)).to_dict()).layout
    assert layout.xaxis.domain == layout.xaxis2.domain and layout.yaxis2.domain[1] < layout.yaxis.domain[0]


def test_one_training_step_is_drawn_as_a_point():
    assert all("markers" in trace.mode for trace in losses_figure([{"step": 1, "generator": 0.5}]).data)


class Upload(io.BytesIO):
    def __init__(self, name):
        super().__init__(b"content")
        self.name, self.size = name, 7


def test_uploads_stay_in_their_folder_and_sidecars_are_emptied(tmp_path):
    names = ["../../a.onnx", "/etc/b.toml", "C:\\x\\..\\c.tif", "run/.spatialgan", "run/c.tif.MSK"]
    saved = save_uploads([*map(Upload, names)], tmp_path / "in", Workspace(tmp_path).quota, skip=1)
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(saved)
    assert all(path.resolve().is_relative_to(tmp_path / "in") and not path.name.startswith(".") for path in saved)
    assert [path.read_bytes() for path in saved] == [b"content"] * 3 + [b""] * 2
    assert (
        load_card(TOWN_CARD | {"training_region": "/etc/../secret.tif"}, confined=True).training_region == "secret.tif"
    )


def test_runs_with_one_name_get_their_own_folders_and_clearing_spares_the_users(tmp_path):
    workspace = Workspace(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: workspace.add("runs", "same").path, range(16)))
    assert len(folders) == 16
    (tmp_path / "runs" / "mine").mkdir()
    workspace.clear()
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["mine"]


@pytest.mark.parametrize("count", [3, 22])
def test_the_csv_has_whole_class_names_however_short_the_ticks_are(count):
    labels = [
        f"Land principally occupied by agriculture & <other> things, with areas of kind {n}" for n in range(count)
    ]
    drawn = by_level([line("generated", range(count), range(count), BLUE)], level_axis(labels), axis())
    assert labels in figure_table(drawn)[["x", "y"]].T.to_numpy().tolist()


def test_a_large_map_becomes_a_picture_with_the_same_colours_in_the_same_cells(town):
    classes, amounts = np.full((2, 300, 500), np.nan)
    classes[7, 10:15], amounts[299, :3] = [1, 2, 3, 4, 5], [0, 20, 500]
    drawn = lightened(
        panels_figure(
            [covariate_panel(town, 0, classes), Shading(town.target, 0, 0, 20).panel("a", amounts[None], True)],
            2,
            300,
            shape=(300, 500),
        )
    )
    assert go.Figure(drawn.to_dict()).data
    of_classes, of_amounts = (
        np.array(Image.open(io.BytesIO(base64.b64decode(trace.source.split(",")[1]))).convert("RGBA"))
        for trace in drawn.data
        if trace.type == "image"
    )
    wanted = [*colours_of(legend_of(town, 0)).values(), AMOUNT_COLOURS[0], AMOUNT_COLOURS[-1], AMOUNT_COLOURS[-1]]
    assert [*map(tuple, of_classes[7, 10:15]), *map(tuple, of_amounts[299, :3])] == [
        ImageColor.getcolor(colour, "RGBA") for colour in wanted
    ]
    assert np.count_nonzero(of_classes[..., 3]) == 5
