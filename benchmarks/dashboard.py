"""How quick the dashboard is, measured in Chromium on the town, on Berlin and at ten times Berlin's size."""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import psutil

import spatialgan
from benchmarks.browser import chromium, dashboard, settle
from benchmarks.common import BERLIN, write_country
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
    "Diagnosis": CHART.format("response"),
}
# Timed inside the page, from the visitor's last key or click to the frame in which the chart has changed.
WATCH = """selector => {
    const look = () => [...document.querySelectorAll(selector)].map(each => each.outerHTML).join();
    const before = look();
    let acted = performance.now();
    const note = () => { acted = performance.now() };
    for (const kind of ["keydown", "click"]) document.addEventListener(kind, note, true);
    window.spent = (async () => {
        while (!look() || look() === before) {
            if (performance.now() - acted > 20000) throw new Error(`${selector} did not change`);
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
    return timed(page, PAGES[title], page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click)


def move_slider(page, turn):
    page.get_by_role("slider").press("End" if turn % 2 else "Home")


def next_covariate(page, turn):
    page.get_by_role("combobox", name="Covariate").click()
    page.get_by_role("option").nth((turn + 1) % 2).click()


def next_seed(page, turn):
    page.get_by_test_id("stNumberInputStepUp").first.click()


CONTROLS = {
    "Response sweep": (move_slider, next_seed, next_covariate),
    "Data": (next_covariate,),
    "Generate": (next_seed,),
    "Diagnosis": (next_covariate,),
}


def use(page, title, control, times):
    """The median time to the redrawn chart. The first use is left out, since it may choose what was already chosen."""
    control(page, 0)
    settle(page)
    return statistics.median(timed(page, PAGES[title], partial(control, page, turn)) for turn in range(1, times + 1))


def tour(page, titles):
    first = {title: round(change_page(page, title)) for title in titles}
    page.wait_for_timeout(8000)  # folders that were opened go on being diagnosed
    again = [{title: change_page(page, title) for title in titles} for _ in range(3)]
    print("  page change, first visit, ms:", first)
    print(
        "  page change, later, ms:",
        {title: round(statistics.median(each[title] for each in again)) for title in titles},
    )
    for title, controls in CONTROLS.items():
        change_page(page, title)
        print(f"  {title}, ms:", {each.__name__: round(use(page, title, each, 7)) for each in controls}, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", nargs="*", default=["town", "berlin", "large"])
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        workspace = Workspace(Path(scratch, "workspace"))
        os.environ["SPATIALGAN_WORKSPACE"] = str(workspace.folder)
        for name in parser.parse_args().views:
            view = {}
            if name != "town":
                data = BERLIN / "dataset.toml" if name == "berlin" else write_country(Path(scratch, "large"), 1300)
                spatialgan.train(data.resolve(), workspace.new_folder("runs", name), steps=400)
                workspace.link(data)
                view = {"data": data.resolve(), "model": f"run: {name}", "folder": f"run: {name}"}
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(120_000)
            started = time.perf_counter()
            with dashboard(workspace.folder) as (url, server):
                page.goto(f"{url}/?{urlencode(view)}")
                page.wait_for_function("s => document.querySelector(s)", arg=PAGES["Diagnosis"], polling=30)
                print(f"{name}\n  server start to first chart, nothing cached: {time.perf_counter() - started:.1f} s")
                settle(page)
                titles = [title for title in PAGES if title != "Compare" or not view]
                tour(page, titles)
                print("  while a model trains:")
                run = jobs.start_run(spatialgan.load_dataset("demo"), Path(scratch, name, "run"), False, steps=10**6)
                time.sleep(4)
                tour(page, titles)
                jobs.stop(run)
                if not view:
                    change_page(page, "Response sweep")
                    for _ in range(4):
                        for control in (move_slider, next_seed):
                            use(page, "Response sweep", control, 24)
                        print(
                            f"  after 50 more interactions: {psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB"
                        )
            page.close()


if __name__ == "__main__":
    main()
