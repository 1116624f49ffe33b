"""Driving the dashboard in Chromium, for the benchmark and the tests."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
IDLE = '[data-testid="stApp"][data-test-script-state="notRunning"]'


def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("SPATIALGAN_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)
        yield browser
        browser.close()


@contextmanager
def dashboard(workspace, *options, command=(sys.executable, "-m", "spatialgan"), keep_jobs=False):
    """Yield the address and the process of a fresh server."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    workspace.mkdir(parents=True, exist_ok=True)
    arguments = [*command, "app", "--port", str(port), "--workspace", str(workspace), *options]
    with (workspace / "server.log").open("ab") as log:
        environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
        server = psutil.Popen(arguments, stdout=log, stderr=subprocess.STDOUT, env=environment, cwd=workspace)
    try:
        for _ in range(3000):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            assert server.poll() is None, (workspace / "server.log").read_text()
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}", server
    finally:
        with suppress(psutil.Error):
            for process in [*([] if keep_jobs else server.children(recursive=True)), server]:
                process.kill()
        server.wait()


def settle(page):
    """Wait until the script has stopped running, and stays stopped."""
    for _ in range(2):
        page.wait_for_timeout(250)
        page.wait_for_selector(IDLE, timeout=120_000)


def page_link(page, title):
    return page.locator(".st-key-navigation").get_by_role("link", name=title)


def go_to(page, title):
    page_link(page, title).click()
    settle(page)


def select(page, label, option):
    box = page.get_by_role("combobox", name=label).first
    box.click()
    box.fill(option)
    page.wait_for_timeout(200)  # the list's rows are reused while it is filtered
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)


def press(page, label):
    page.get_by_role("button", name=label).first.click()
    settle(page)


def upload(page, label, files):
    page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input[type=file]").set_input_files(files)
    settle(page)
