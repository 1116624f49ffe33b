"""Seconds for every feature through Python, the command and the page, on a small and a large data set."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import spatialgan
from benchmarks.browser import chromium, dashboard, go_to, page_link, press, select, settle
from benchmarks.common import SHARED, measure, write_wide
from spatialgan.dashboard.workspace import Workspace

STEPS, COMPARED_STEPS = 600, 20


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def through_python(file, folder):
    """In one program that has the libraries loaded. Only `check` pays for reading the files."""
    spatialgan.train("demo", folder / "warm-up", steps=1)
    started, data = time.perf_counter(), spatialgan.load_dataset(file)
    reading, run = time.perf_counter() - started, folder / "run"
    return {
        "check": reading + seconds_of(partial(spatialgan.check, data)),
        "train": seconds_of(partial(spatialgan.train, data, run, steps=STEPS)),
        "diagnose": seconds_of(partial(spatialgan.diagnose, run, data)),
        "report": seconds_of(lambda: spatialgan.write_report(spatialgan.diagnose(run, data), data, folder / "r.html")),
        "triage": seconds_of(partial(spatialgan.triage, run, data)),
        "generate": seconds_of(partial(spatialgan.generate, run, data, folder / "s.tif", points=folder / "p.csv")),
        "compare": seconds_of(partial(spatialgan.compare, data, folder / "comparison", steps=COMPARED_STEPS)),
    }


def through_commands(file, folder):
    run, model = folder / "run", folder / "run" / "model.safetensors"
    commands = {
        "check": ("check", file),
        "train": ("train", file, "--out", run, "--steps", STEPS),
        "diagnose": ("diagnose", model, "--data", file),
        "report": ("diagnose", model, "--data", file, "--report", folder / "r.html"),
        "triage": ("diagnose", run, "--data", file),
        "generate": ("generate", model, "--data", file, "--out", folder / "s.tif", "--points", folder / "p.csv"),
        "compare": ("compare", file, "--out", folder / "comparison", "--steps", COMPARED_STEPS),
    }
    return {feature: measure(feature, *arguments)[0] for feature, arguments in commands.items()}


def through_pages(file, folder):
    """On a running server, from the click to the finished answer."""
    Workspace(folder).link(file)
    with chromium() as browser, dashboard(folder) as (url, _):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)

        def until(text, act):
            started = time.perf_counter()
            act()
            page.wait_for_function("text => RegExp(text, 'm').test(document.body.innerText)", arg=text, polling=100)
            spent = time.perf_counter() - started
            settle(page)
            return spent

        def button(name):
            return page.get_by_role("button", name=name).last.click

        def link(name):
            return page_link(page, name).click

        def enter(label, number):
            page.get_by_role("spinbutton", name=label).fill(str(number))
            page.keyboard.press("Enter")
            settle(page)

        def download_report():
            with page.expect_download():
                button("Download the report")()

        until("How this was measured", lambda: page.goto(url))
        spent = {"check": until("Worth knowing", lambda: page.goto(f"{url}/data?{urlencode({'data': file})}"))}
        go_to(page, "Train")
        enter("Steps", STEPS)
        spent["train"] = until("has finished", button("Start training"))
        spent["diagnose"] = until("How this was measured", button("Open its diagnosis"))
        press(page, "Report")
        spent["report"] = seconds_of(download_report)
        page.keyboard.press("Escape")
        spent["triage"] = until(r"^(All )?\d+ .*checkpoints", link("Triage"))
        go_to(page, "Generate")
        select(page, "Points", "CSV")
        spent["generate"] = until("A sample adds up to", button("Generate"))
        go_to(page, "Compare")
        press(page, "New comparison")
        enter("Steps per run", COMPARED_STEPS)
        spent["compare"] = until("on every seed", button("Train the arrangements"))
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["small", "large"])
    with tempfile.TemporaryDirectory() as scratch:
        for size in parser.parse_args().sizes:
            small = (SHARED / "data" / "fires" / "dataset.toml").resolve()
            file = small if size == "small" else write_wide(Path(scratch, "wide"), 2500, 1_000_000)
            for front in (through_python, through_commands, through_pages):
                folder = Path(scratch, size, front.__name__)
                os.environ["SPATIALGAN_WORKSPACE"] = str(folder)
                print(
                    size,
                    front.__name__,
                    {key: round(value, 1) for key, value in front(file, folder).items()},
                    flush=True,
                )


if __name__ == "__main__":
    main()
