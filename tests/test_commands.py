import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch

import spatialgan
from benchmarks.pix2pix import PatchGan
from spatialgan.workflows import arrangements
from spatialgan.workflows.comparison import Comparison, Entry
from spatialgan.workflows.diagnoser import Diagnoser
from spatialgan.workflows.exports import as_csv
from spatialgan.workflows.history import histories
from tests.making import (
    TOWN_CARD,
    export_town_process,
    north_up,
    read_raster,
    run_command,
    run_here,
    write_raster,
    write_toml,
    write_town,
)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_train_check_diagnose_generate(tmp_path):
    data, model = write_town(tmp_path / "town"), tmp_path / "run" / "model.safetensors"
    checked = strict_json(run_command("check", data, "--json").stdout)
    assert checked == spatialgan.check(data).as_json()
    assert (checked["valid_cells"], checked["covariates"][0]["usable"]) == (256 * 256, True)
    assert run_here("train", data, "--out", model.parent, "--steps", 220).returncode == 0
    done = run_here("diagnose", model, "--data", data, "--json", "--seed", 7)
    (found,) = strict_json(done.stdout)
    assert (done.returncode, found["verdict"], found["failed_checks"], found["data_path_fix"]) == (
        0,
        "healthy",
        [],
        None,
    )
    assert found == spatialgan.diagnose(spatialgan.load_model(model), data, seed=7).as_json()
    assert run_here("generate", model, "--data", data, "--out", tmp_path / "s.tif", "--samples", 3).returncode == 0
    assert read_raster(tmp_path / "s.tif").shape == (3, 256, 256)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "names landuse.tif, which does not exist"),
        ("misspelt", "'knd' in entry 1 of 'covariates'; did you mean 'kind'?"),
        ("apart", "does not overlap"),
    ],
)
def test_a_bad_data_set_gets_one_sentence_and_status_2(tmp_path, fault, message):
    data = write_town(tmp_path)
    if fault == "missing":
        (tmp_path / "landuse.tif").unlink()
    elif fault == "misspelt":
        data.write_text(data.read_text().replace("kind", "knd", 1))
    else:
        write_raster(
            tmp_path / "landuse.tif", read_raster(tmp_path / "landuse.tif"), north_up(50, (100_000, 4_000_000))
        )
    done = run_here("check", data, "--json")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, spatialgan.cli; print(*{'torch', 'numpy', 'streamlit', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""


def test_a_signed_range_stays_as_it_is_and_a_formula_does_not():
    table = pd.DataFrame({"class": ["-5 to 0", "-5+cmd|x", "-5 to 0+A1"]})
    assert as_csv(table, header=False).splitlines() == ["-5 to 0", "'-5+cmd|x", "'-5 to 0+A1"]


def test_triage_of_a_folder(tmp_path, town, monkeypatch):
    folder = tmp_path / "run"
    folder.mkdir()
    for step, use in ((100, 0.3), (200, 1.0), (300, 0.0)):
        export_town_process(folder / f"{step}_net_G.onnx", use=use)
    (folder / "=1+1.onnx").write_bytes((folder / "100_net_G.onnx").read_bytes()[:300])
    torch.save(PatchGan(7, 4).state_dict(), folder / "300_net_D.pth")
    with chdir(folder):
        done = run_here("diagnose", ".", "--data", "demo", "--json", "--csv", tmp_path / "t.csv", "--workers", 1)
    assert [row["verdict"] for row in strict_json(done.stdout)] == ["broken", "flat", "weak", "healthy"]
    assert (done.returncode, "300_net_D.pth is a discriminator" in done.stderr) == (1, True)
    assert pd.read_csv(tmp_path / "t.csv").model[0] == "'=1+1.onnx"

    # The results are cached by content: moving the files keeps them, and changing a card or the seed does not.
    moved = shutil.move(folder, tmp_path / "moved")
    paths = sorted(moved.glob("*_G.onnx"))
    (history,) = histories([Diagnoser(town).recall(path) for path in paths])
    assert (history.keep.step, history.went_wrong.step) == (200, 300)
    assert Diagnoser(town, seed=1).recall(paths[0]) is None
    write_toml(paths[0].with_suffix(".toml"), **TOWN_CARD | {"output": {"kind": "value"}})
    assert Diagnoser(town).recall(paths[0]) is None


def test_compare(tmp_path, town, monkeypatch):
    monkeypatch.setattr(arrangements, "SWEPT_WEIGHTS", (4.0,))
    data, corner = write_town(tmp_path), np.s_[:, :128, :128]
    for path in tmp_path.glob("*.tif"):
        write_raster(path, read_raster(path)[corner], town.grid.transform)
    arguments = ["compare", data, "--out", tmp_path / "c", "--workers", 1, "--seeds", 1, "--steps", 8, "--json"]
    done = run_here(*arguments, "--report", tmp_path / "c.html")
    found = strict_json(done.stdout)
    entries = pd.DataFrame(
        {"group": entry["group"], **entry["diagnosis"]["training"], **entry["diagnosis"]} for entry in found["entries"]
    )
    assert (
        entries.group.value_counts()[
            ["generator only", "concatenation", "projection", "projection + mismatch"]
        ].tolist()
        == [1] * 4
    )
    assert Counter(run.get("seed", 0) for run in arrangements.planned_runs(2, 8).values()) == {0: 6, 1: 4}
    assert (set(entries.step), set(entries.paired_weight)) == ({8}, {0})
    assert entries[entries.group == "unconditional"].verdict.tolist() == ["flat"]
    acceptance = [each["acceptance"] for each in found["filtering"]["by_size"]]
    assert 0 < acceptance[0] < 1 and acceptance[-1] < acceptance[0]
    assert "Filtering an unconditional model" in (tmp_path / "c.html").read_text()
    assert run_here(*arguments[:-2], 9).returncode == 2


def test_every_setting_that_differs_is_listed(town, examples):
    entries = tuple(
        Entry(group=name, diagnosis=spatialgan.diagnose(examples[name], town))
        for name in ("healthy", "inverted", "collapsed")
    )
    assert Comparison(entries=entries).differences().keys() >= {"paired_loss", "step", "landuse classes"}
    assert Comparison(entries=entries[:2]).differences().keys() == {"landuse classes"}


def test_a_corrected_model_is_healthy(town, examples, tmp_path):
    fixed = spatialgan.save_corrected(spatialgan.diagnose(examples["inverted"], town), tmp_path / "fixed.safetensors")
    assert spatialgan.diagnose(fixed, town).ok
