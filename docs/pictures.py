"""Draws the manual's pictures again from the built-in examples: `python -m docs.pictures [NAME...]`."""

import io
import json
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import plotly.io
import torch
from PIL import Image
from playwright.sync_api import expect
from plotly.offline import get_plotlyjs

import spatialgan
from benchmarks.browser import chromium, dashboard, go_to, press, settle
from spatialgan.dashboard.workspace import Workspace
from spatialgan.data.town import FIELDS, FOREST, LEGEND
from spatialgan.diagnostics.preview import preview_map
from spatialgan.report.findings import picture_of
from spatialgan.report.subject import Subject

FOLDER = Path(__file__).parent / "pictures"
TOWN, VALLEY = map(spatialgan.load_dataset, ("demo", "demo-downscaling"))
LAND, ROADS = TOWN.study.mosaic.covariates
HOUSES, RANDOM = TOWN.study.mosaic.total, np.random.default_rng(0)


def shipped(name, data=TOWN):
    return of_model(spatialgan.example(name, data.source), data)


def of_model(model, data, card=None):
    sampler = spatialgan.load_model(model, card)
    return Subject(
        spatialgan.diagnose(sampler, data), data, lambda scene, seed: preview_map(sampler, data, seed, scene)
    )


@cache
def healthy(data):
    """(members, [scenes,] rows, columns)."""
    sampler, scenes = spatialgan.load_model(spatialgan.example("healthy", data.source)), range(len(data.scenes))
    samples = [[preview_map(sampler, data, 100 * seed + at, at).before_mask[0] for at in scenes] for seed in range(8)]
    return np.array(samples).squeeze() * ~data.read(data.grid.whole).forbidden


def spoilt(change, data=TOWN):
    return Subject(spatialgan.diagnose_ensemble(change(healthy(data)), data), data)


def town_with(land=LAND, houses=HOUSES):
    covariates, legends = {"landuse": land, "road_distance": ROADS}, {"landuse": LEGEND | {6: "industry"}}
    return spatialgan.dataset_from_arrays(covariates, houses, kind="count", legends=legends)


def shuffled_among_alike(samples):
    alike = LAND * 100 + ROADS // 100
    for group in np.unique(alike):
        samples[:, alike == group] = RANDOM.permuted(samples[:, alike == group], axis=1)
    return samples


def bands_apart():
    data = town_with(houses=np.stack([HOUSES, RANDOM.poisson(HOUSES)]))
    return Subject(
        spatialgan.diagnose_ensemble(np.stack([healthy(TOWN), RANDOM.poisson(healthy(TOWN)[::-1])], 1), data), data
    )


def beside_gaps():
    def model(condition, noise):
        near_gap = torch.nn.functional.max_pool2d(1 - condition.sum(1, keepdim=True), 3, 1, 1)
        rates = (condition * torch.tensor([0, 0.03, 0.2, 2.8, 9.0])[:, None, None]).sum(1, keepdim=True)
        return rates * (1 + 3 * near_gap) * torch.exp(0.6 * noise[:, :1] - 0.18)

    gaps = np.kron(RANDOM.random((32, 32)) < 0.1, np.ones((8, 8), bool))
    card = {"tile": 64, "inputs": [{"covariate": "landuse", "classes": list(LEGEND)}], "output": {"kind": "rate"}}
    return of_model(model, town_with(np.where(gaps, np.nan, LAND)), card)


def coarse_noise(samples, size):
    return samples + np.kron(RANDOM.normal(0, size, (*samples.shape[:2], 8, 8)), np.ones((8, 8)))


def streaked(samples):
    """The noise is drawn out along the rows, and keeps its size."""
    noise = samples - samples.mean(0)
    drawn_out = noise + np.roll(noise, 1, -1)
    return samples.mean(0) + drawn_out * noise.std() / drawn_out.std()


GALLERY = {
    **{
        name: lambda name=name: shipped(name)
        for name in ("flat", "weak", "inverted", "shifted", "blurred", "forbidden")
    },
    **{
        name: lambda name=name: shipped(name, VALLEY)
        for name in ("tile-normalised", "tile-edges", "checkerboard", "collapsed")
    },
    "data-path": lambda: shipped("inverted"),
    "exaggerated": lambda: spoilt(lambda samples: RANDOM.binomial(2 * samples.astype(int), np.where(LAND > 4, 1, 0.2))),
    "out-of-range": lambda: of_model(
        spatialgan.example("healthy"), town_with(np.where((LAND == FIELDS) & (ROADS < 300), 6, LAND))
    ),
    "blank": lambda: spoilt(np.zeros_like),
    "unrelated": lambda: spoilt(lambda samples: RANDOM.poisson(np.where(LAND == FIELDS, 2.0, 0.3), samples.shape)),
    "missed-effect": lambda: spoilt(
        lambda samples: RANDOM.binomial(samples.astype(int), np.where((LAND > FOREST) & (ROADS > 300), 0.3, 1))
    ),
    "nodata-edges": beside_gaps,
    "few-modes": lambda: spoilt(lambda samples: samples[np.arange(16) % 3]),
    "calibration": lambda: spoilt(lambda samples: (samples + samples.mean(0)) / 2, VALLEY),
    "copying": lambda: spoilt(lambda samples: np.where(np.arange(len(LAND))[:, None] < 128, HOUSES, samples)),
    "total": lambda: spoilt(lambda samples: RANDOM.binomial(samples.astype(int), 0.6)),
    "histogram": lambda: spoilt(lambda samples: samples.clip(max=4)),
    "clustering": lambda: spoilt(lambda samples: shuffled_among_alike(samples.copy())),
    "correlation": bands_apart,
    "coarse-mismatch": lambda: spoilt(lambda samples: coarse_noise(samples, 0.8), VALLEY),
    "distinguishable": lambda: spoilt(streaked, VALLEY),
    "no-skill": lambda: spoilt(lambda samples: samples + RANDOM.normal(0, 1.2, samples.shape[1:]), VALLEY),
}


def save(png, name):
    Image.open(io.BytesIO(png)).convert("RGB").quantize(128, dither=Image.Dither.NONE).save(
        FOLDER / f"{name}.png", optimize=True
    )


def gallery(page, kinds):
    page.set_content(f"<div id='chart' style='width:fit-content'></div><script>{get_plotlyjs()}</script>")
    for kind in kinds:
        subject = GALLERY[kind]()
        finding = next((each for each in subject.diagnosis.findings if each.kind == kind), None)
        if not (finding and (picture := picture_of(subject, finding, kind))):
            print(f"No picture of {kind}: the findings are {subject.diagnosis.findings}")
            continue
        drawn = json.loads(plotly.io.to_json(picture.figure, validate=False))
        theme = {"layout": plotly.io.templates["plotly_white"].layout.to_plotly_json()}
        drawn["layout"] = {"width": 520} | drawn["layout"] | {"template": theme}
        page.evaluate("drawn => Plotly.newPlot('chart', drawn.data, drawn.layout, {staticPlot: true})", drawn)
        save(page.locator("#chart").screenshot(), kind)


def diverged(workspace):
    """The key of an upload whose weights have grown until its output overflows."""
    entry = Workspace(workspace).add("uploads", "diverged", "Demo valley")
    source = spatialgan.example("wrong-mode", VALLEY.source)
    torch.save({key: 1e30 * each for key, each in torch.load(source).items()}, entry.path / source.name)
    shutil.copy(source.with_suffix(".toml"), entry.path)
    return entry.key


def screens(page):
    def shoot(name, headline, **options):
        expect(page.get_by_role("heading", level=1)).to_contain_text(headline, timeout=300_000)
        settle(page)
        page.mouse.move(0, 0)
        page.wait_for_timeout(1500)
        save(page.screenshot(**options), name)

    with tempfile.TemporaryDirectory() as scratch, dashboard(Path(scratch)) as (url, _):
        page.goto(url)
        shoot("diagnosis", "ignores")
        page.goto(f"{url}/?model=demo: inverted")
        shoot("tutorial-fault", "card")
        go_to(page, "Response sweep")
        page.get_by_role("slider").press("Home")
        shoot("tutorial-sweep", "falls")
        go_to(page, "Diagnosis")
        press(page, "Apply the fix")
        shoot("tutorial-fixed", "no fault")
        page.goto(f"{url}/?model={diverged(Path(scratch))}")
        shoot("broken", "cannot be run", clip={"x": 320, "y": 80, "width": 900, "height": 245})
        page.set_viewport_size({"width": 1366, "height": 980})
        page.goto(f"{url}/compare")
        shoot("compare", "ealthy")
        page.goto(f"{url}/triage")
        shoot("triage", "The best is")


if __name__ == "__main__":
    wanted = sys.argv[1:] or [*GALLERY, "screens"]
    with chromium() as browser:
        gallery(browser.new_page(), [kind for kind in wanted if kind in GALLERY])
        if "screens" in wanted:
            screens(browser.new_page(viewport={"width": 1366, "height": 740}))
