"""The package works away from the checkout."""

import json
import site
import subprocess
import sys
import venv
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium, chromium_path, dashboard

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not (ROOT / ".git").exists() or not chromium_path(), reason="needs a git checkout and Chromium")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_diagnoses_and_serves(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "venv")
    # The dependencies are borrowed from this environment. Its own link to the checkout is not followed from there.
    (next((tmp_path / "venv").glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        "\n".join(site.getsitepackages())
    )
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT], check=True
        )
        wanted = next(tmp_path.glob("*.whl"))
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/spatialgan"
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", "-q", *options, wanted], check=True, cwd=tmp_path)
    home = subprocess.check_output(
        [python, "-c", "import spatialgan; print(spatialgan.__file__)"], cwd=tmp_path, text=True
    )
    assert home.startswith(str(tmp_path))

    (installed,) = (tmp_path / "venv").glob("lib/*/site-packages/spatialgan-*.dist-info")
    about = Distribution.at(installed)
    assert "torch>=2.10" in about.requires and about.metadata["License-Expression"] == "MIT"

    subprocess.run([command, "train", "demo", "--out", "run", "--steps", "20"], check=True, cwd=tmp_path)
    diagnosed = subprocess.run(
        [command, "diagnose", "run/model.safetensors", "--data", "demo", "--json", "--report", "report.html"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        check=False,
    )
    assert json.loads(diagnosed.stdout)[0]["verdict"] != "broken" and (tmp_path / "report.html").is_file()
    with dashboard(tmp_path / "workspace", command=[command]) as (url, server), chromium() as browser:
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        page = browser.new_page()
        page.goto(f"{url}/collapse")
        expect(page.get_by_role("heading", level=1)).to_contain_text("The noise still matters")
