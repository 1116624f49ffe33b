"""The pages without a browser, the workspace, and the figures."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plotly.graph_objects as go
import pytest
from PIL import Image, ImageColor
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from spatialgan.dashboard.uploads import save_uploads
from spatialgan.dashboard.workspace import Workspace
from spatialgan.models.loading import load_card
from spatialgan.plots.numbers import figure_table
from spatialgan.plots.panels import panels_figure
from spatialgan.plots.pictures import lightened
from spatialgan.plots.shading import AMOUNT_COLOURS, Shading, colours_of, covariate_panel, legend_of
from spatialgan.plots.style import BLUE, axis, by_level, level_axis, line
from tests.making import TOWN_CARD, wait_for

OPENINGS = {
    "diagnosis": "The output ignores landuse.",
    "sweep": "As landuse goes from",
    "collapse": "The noise still matters",
    "compare": "ealthy",
    "triage": "checkpoints are not healthy",
    "data": "There is signal to learn",
    "train": "has finished",
    "generate": "Demo town is within",
}


def open_page(name, **address):
    app = AppTest.from_string("import app; app.main()", default_timeout=120)
    app.query_params.update(address)
    app._page_hash = calc_hash(name)  # AppTest.switch_page needs a script file
    return app.run()


@pytest.mark.parametrize("name", OPENINGS)
def test_each_page_opens_with_its_answer_and_valid_figures(name):
    app = open_page(name)
    wait_for(lambda: app.exception or app.error or OPENINGS[name] in app.run().title[0].value)
    assert (list(app.exception), list(app.error)) == ([], [])
    assert OPENINGS[name] in app.title[0].value
    assert ["ignores landuse" in each.value for each in app.warning] == [True] * (name == "generate")
    charts = [json.loads(chart.proto.spec) for chart in app.get("plotly_chart")]
    assert charts and all(go.Figure(chart).data for chart in charts)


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
