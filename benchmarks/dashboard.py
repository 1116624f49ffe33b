"""How quick the dashboard is, measured in Chromium on the town, on Berlin and at ten times Berlin's size."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import psutil

import spatialgan
from benchmarks.browser import chromium, dashboard, settle
from benchmarks.common import BERLIN, write_country
from spatialgan.dashboard.workspace import Workspace
from spatialgan.workflows import background

# Each page, and a chart that only it has.
PAGES = {
    "Response sweep": "tile",
    "Collapse": "collapse",
    "Data": "data-maps",
    "Train": "forming",
    "Generate": "preview",
    "Triage": "history-0",
    "Compare": "comparison",
    "Diagnosis": "response",
}
# Timed inside the page, from the event to the frame in which the chart is on screen or has changed.
TIMED = """async ([action, selector]) => {
    const look = () => document.querySelector(selector)?.innerHTML;
    const before = look(), started = performance.now();
    eval(action);
    while (!look() || look() === before) await new Promise(requestAnimationFrame);
    return performance.now() - started;
}"""


def drawn(chart):
    return f".st-key-chart-{chart} .main-svg :is(.heatmaplayer, .scatterlayer):has(*)"


def change_page(page, title):
    click = (
        "[...document.querySelectorAll('[data-testid=stSidebarNavLink]')].find(a "
        f"=> a.innerText.includes('{title}')).click()"
    )
    spent = page.evaluate(TIMED, [click, drawn(PAGES[title])])
    settle(page)
    return spent


def move_slider(page, times):
    spent = []
    for turn in range(times):
        key = "ArrowRight" if turn % 2 else "ArrowLeft"
        page.get_by_role("slider").focus()
        page.evaluate("s => { window.before = document.querySelector(s).innerHTML }", drawn("tile"))
        started = time.perf_counter()
        page.keyboard.press(key)
        page.wait_for_function("s => document.querySelector(s)?.innerHTML != window.before", arg=drawn("tile"))
        spent.append(1000 * (time.perf_counter() - started))
        page.wait_for_timeout(300)
    return statistics.median(spent)


def tour(page, titles):
    first = {title: change_page(page, title) for title in titles}
    again = [{title: change_page(page, title) for title in titles} for _ in range(3)]
    print("  page change, first visit, ms:", {title: round(spent) for title, spent in first.items()})
    print(
        "  page change, later, ms:",
        {title: round(statistics.median(each[title] for each in again)) for title in titles},
    )
    change_page(page, "Response sweep")
    print(f"  slider to redrawn tile: {move_slider(page, 12):.0f} ms", flush=True)
    change_page(page, "Diagnosis")


def main():
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        workspace = Workspace(Path(scratch, "workspace"))
        os.environ["SPATIALGAN_WORKSPACE"] = str(workspace.folder)
        views = {"the town": {}}
        for name, data in (
            ("Berlin", BERLIN / "dataset.toml"),
            ("ten times Berlin", write_country(Path(scratch, "large"), 1300)),
        ):
            spatialgan.train(data.resolve(), workspace.new_folder("runs", name), steps=400)
            workspace.link(data)
            views[name] = {"data": data.resolve(), "model": f"run: {name}", "folder": f"run: {name}"}
        for name, view in views.items():
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(120_000)
            started = time.perf_counter()
            with dashboard(workspace.folder) as (url, server):
                page.goto(f"{url}/?{urlencode(view)}")
                page.wait_for_selector(drawn("response"), state="attached")
                print(f"{name}\n  server start to first chart, nothing cached: {time.perf_counter() - started:.1f} s")
                settle(page)
                titles = [title for title in PAGES if title != "Compare" or not view]
                if not view:  # the shipped comparison is diagnosed once, in the background
                    change_page(page, "Compare")
                    page.get_by_text("Healthy on every seed").wait_for()
                    change_page(page, "Diagnosis")
                tour(page, titles)
                print("  while a model trains:")
                run = background.start_run(spatialgan.load_dataset("demo"), Path(scratch, name), False, steps=10**6)
                time.sleep(4)
                tour(page, titles)
                background.stop(run)
                if not view:
                    change_page(page, "Response sweep")
                    for _ in range(4):
                        move_slider(page, 50)
                        print(f"  after 50 more moves: {psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB")
            page.close()


if __name__ == "__main__":
    main()
