"""How quick the dashboard is, measured in Chromium on both built-in examples, on Berlin and on UK temperatures."""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import psutil

import spatialgan
from benchmarks.browser import chromium, dashboard, page_link, settle
from benchmarks.common import BERLIN
from spatialgan.dashboard.workspace import Workspace
from spatialgan.workflows import jobs

CHART = ".st-key-chart-{} .main-svg :is(.heatmaplayer, .imagelayer, .scatterlayer):has(*)"
# Each page, and what shows that it is drawn: a chart that only it has, or the triage's table of curves.
PAGES = {
    "Response sweep": CHART.format("tile"),
    "Collapse": CHART.format("collapse"),
    "Data": CHART.format("data-maps"),
    "Train": CHART.format("forming"),
    "Generate": CHART.format("preview"),
    "Triage": "[data-testid=stDataFrame] canvas",
    "Compare": CHART.format("comparison"),
    "Diagnosis": CHART.format("finding"),
}
# What a new server's first page shows in turn. Each gives way to the last, and a quick diagnosis skips to it.
STAGES = {
    "first chart": f"{CHART.format('early-maps')}, {PAGES['Diagnosis']}",
    "response curve": f"{CHART.format('early')}, {PAGES['Diagnosis']}",
    "root cause": PAGES["Diagnosis"],
}
REAL = {"berlin": BERLIN / "dataset.toml", "uk": BERLIN.parent / "uk_temperature" / "train.toml"}
# Timed inside the page, from the visitor's last key or click to the frame in which the chart has changed.
WATCH = """selector => {
    const look = () => [...document.querySelectorAll(selector)].map(each => each.outerHTML).join();
    const before = look();
    let acted = performance.now();
    const note = () => { acted = performance.now() };
    for (const kind of ["keydown", "click"]) document.addEventListener(kind, note, true);
    window.spent = (async () => {
        while (!look() || look() === before) {
            if (performance.now() - acted > 60000) throw new Error(`${selector} did not change`);
            await new Promise(requestAnimationFrame);
        }
        for (const kind of ["keydown", "click"]) document.removeEventListener(kind, note, true);
        return performance.now() - acted;
    })();
}"""


def timed(page, selector, act):
    page.evaluate(WATCH, selector)
    act()
    spent = page.evaluate("window.spent")
    settle(page)
    return spent


def change_page(page, title):
    return timed(page, PAGES[title], page_link(page, title).click)


def move_slider(page, turn):
    page.get_by_role("slider").press("End" if turn % 2 else "Home")


def choose(page, label, position):
    box = page.get_by_role("combobox", name=label)
    box.scroll_into_view_if_needed()
    page.wait_for_timeout(300)  # scrolling shuts an open list
    box.click()
    if not page.get_by_role("option").count():
        box.press("ArrowDown")
    page.get_by_role("option").nth(position).click(timeout=10_000)


def next_covariate(page, turn):
    choose(page, "Covariate", (turn + 1) % 2)


def next_scene(page, turn):
    choose(page, "Scene", (turn + 1) % 6)


def next_seed(page, turn):
    page.get_by_test_id("stNumberInputStepUp").first.click()


PICKERS = {next_covariate: "Covariate", next_scene: "Scene"}
CONTROLS = {
    "Response sweep": (move_slider, next_seed, next_covariate, next_scene),
    "Data": (next_covariate, next_scene),
    "Generate": (next_seed,),
    "Diagnosis": (next_covariate, next_scene),
}


def use(page, title, control, times):
    """The median time to the redrawn chart. The first use is left out, since it may choose what was already chosen."""
    control(page, 0)
    settle(page)
    chart = CHART.format("maps") if title == "Diagnosis" else PAGES[title]
    return statistics.median(timed(page, chart, partial(control, page, turn)) for turn in range(1, times + 1))


def wait_until_quiet(server):
    """Folders that were opened, and the built-in examples, go on being diagnosed."""

    def used():
        with suppress(psutil.Error):
            return sum(sum(each.cpu_times()[:2]) for each in (server, *server.children(recursive=True)))

    for _ in range(150):
        before = used()
        time.sleep(2)
        if before and abs((used() or 0) - before) < 0.2:
            return


def tour(page, server, titles):
    first = {title: round(change_page(page, title)) for title in titles}
    wait_until_quiet(server) if server else time.sleep(4)
    again = [{title: change_page(page, title) for title in titles} for _ in range(3)]
    print("  page change, first visit, ms:", first)
    print(
        "  page change, later, ms:",
        {title: round(statistics.median(each[title] for each in again)) for title in titles},
    )
    for title, controls in CONTROLS.items():
        change_page(page, title)
        absent = {each for each, label in PICKERS.items() if not page.get_by_role("combobox", name=label).count()}
        spent = {each.__name__: round(use(page, title, each, 7)) for each in controls if each not in absent}
        print(f"  {title}, ms:", spent, flush=True)


def prepared(name, workspace):
    """The address of a model on this data set. On real data it is one that is trained here first."""
    if name not in REAL:
        return {"data": f"Demo {name}"}
    data = workspace.link(REAL[name])
    run = workspace.add("runs", name, data.key)
    spatialgan.train(data.path, run.path, steps=200)
    return {"model": run.key}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", nargs="*", default=["town", "valley", *REAL])
    parser.add_argument("--busy", action="store_true", help="time the controls again while a model trains")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        for name in arguments.views:
            workspace = Workspace(Path(scratch, name).resolve())
            os.environ["SPATIALGAN_WORKSPACE"] = str(workspace.folder)
            view, page = prepared(name, workspace), browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(120_000)
            started = time.perf_counter()
            with dashboard(workspace.folder) as (url, server):
                page.goto(f"{url}/?{urlencode(view)}")
                print(name)
                for what, chart in STAGES.items():
                    page.wait_for_function("s => document.querySelector(s)", arg=chart, polling=30)
                    print(f"  server start to {what}, nothing cached: {time.perf_counter() - started:.1f} s")
                settle(page)
                titles = [title for title in PAGES if title != "Compare" or name not in REAL]
                tour(page, server, titles)
                if arguments.busy:
                    print("  while a model trains:")
                    run = jobs.start_run(
                        spatialgan.load_dataset("demo"), Path(scratch, "run", name), False, steps=10**6
                    )
                    tour(page, None, titles)
                    jobs.stop(run)
                print(f"  memory: {server.memory_info().rss / 1e6:.0f} MB")
            page.close()


if __name__ == "__main__":
    main()
