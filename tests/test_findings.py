"""Quiet faults, planted in true processes and recovered. The worlds are a seeded slice of the benchmark's."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import spatialgan
from benchmarks.faults import FAULTS, planted
from benchmarks.verdicts import TRUE, run_world, subject_of
from benchmarks.worlds import KINDS, World
from spatialgan.data.town import smooth_field
from spatialgan.diagnostics import suite
from spatialgan.diagnostics.diagnosis import Diagnosis
from tests.making import TOWN_CARD, TownProcess, run_command

ELSEWHERE = ("wrong spread", "bands apart", "missed interaction")
SLICE = {
    "classes and a slope": [TRUE, *(name for name in FAULTS if name not in ELSEWHERE)],
    "two fields": [TRUE, "shift", "wrong total", "half copied", *ELSEWHERE],
    "rain": [TRUE, "two-thirds of the response", "wrong total"],
    "three classes": [TRUE, "shift", "no noise"],
    "downscaling": [TRUE, "two-thirds of the response", "shift", "one wrong key"],
}


@pytest.mark.parametrize("world", SLICE)
def test_the_first_finding_is_the_planted_fault(world):
    rows = run_world(world, 50, SLICE[world], second=False)
    assert [row["fault"] for row in rows] == SLICE[world]
    assert [(row["fault"], row["said"]) for row in rows if not row["right"]] == []
    assert [row["verdict"] == "healthy" for row in rows] == [row["fault"] == TRUE for row in rows]
    for diagnosis in (row["diagnosis"] for row in rows):
        assert not [check for check in diagnosis.checks if "could not be run" in check.summary]
        assert all(each.size and each.picture and each.cause and each.remedy for each in diagnosis.faults)
        assert Diagnosis.model_validate_json(diagnosis.model_dump_json()).as_json() == diagnosis.as_json()


def test_saved_samples_show_the_same_faults_and_say_what_they_cannot():
    faults = [TRUE, "two-thirds of the response", "dim rim", "few patterns", "flipped copies"]
    rows = run_world("field", 50, faults, second=False, as_samples=True)
    assert [row["right"] for row in rows] == [True] * len(faults)
    skipped = {check.kind: check.summary for check in rows[0]["diagnosis"].checks if check.severity == "skipped"}
    assert "saved samples" in skipped["data-path"] and "saved samples" in skipped["out-of-range"]


def test_one_member_shows_the_conditioning_but_is_never_healthy(town, tmp_path):
    mosaic, random = town.study.mosaic, np.random.default_rng(0)
    np.save(tmp_path / "flat.npy", random.poisson(0.85, (1, *mosaic.valid.shape)))
    np.save(tmp_path / "turned.npy", mosaic.total[None, ::-1])
    done = run_command("diagnose", "--ensemble", tmp_path, "--data", "demo", "--json")
    by_name = {each["model"].rsplit("/", 1)[-1]: each for each in json.loads(done.stdout)}
    assert done.returncode == 1
    assert (by_name["flat.npy"]["shape"], by_name["turned.npy"]["findings"][0]["kind"]) == ("flat", "copying")
    subject = subject_of("classes and a slope", 50)
    world = subject.world
    latent = smooth_field(random, world.inside.shape[1:], 1.5) * np.ones((1, 2, 1, 1))
    one = random.poisson(world.values(world.condition, world.linear(world.condition), latent, random))
    diagnosis = spatialgan.diagnose_ensemble(one[:, 0], subject.dataset)
    assert (diagnosis.verdict, diagnosis.faults, diagnosis.conditioning.condition_shape) == (
        "inconclusive",
        (),
        "healthy",
    )
    assert "four members" in diagnosis.advice.remedy


def test_a_shift_is_told_in_the_users_words_and_explains_the_rest(town):
    process = TownProcess()
    diagnosis = spatialgan.diagnose(lambda condition, noise: process(condition.roll(3, 2), noise), town, TOWN_CARD)
    root, *rest = diagnosis.faults
    assert root.summary == "The output is displaced 3 cells south (150 m)."
    assert root.size.low <= root.size.value == 3 <= root.size.high
    assert rest and {fault.explained_by for fault in rest} == {"shifted"}


def test_a_shift_in_time_is_named():
    world = World(KINDS["stack"], 50)
    made = world.sampler().network.run(world.condition, 0, 4)
    assert spatialgan.diagnose_ensemble(made, world.dataset).verdict == "healthy"
    late = spatialgan.diagnose_ensemble(np.roll(made, 1, 1), world.dataset).findings[0]
    assert (late.kind, late.size.value, late.size.unit) == ("shifted", 1, "scenes")
    assert "late" in late.summary


def test_two_bands_that_are_each_backwards_do_not_cancel():
    subject = subject_of("two fields", 50)
    swapped = subject.altered(after=lambda made, *_: made[:, :, ::-1])
    diagnosis = spatialgan.diagnose(swapped, subject.dataset)
    assert diagnosis.shape == "inverted"
    assert {fault.band for fault in diagnosis.faults if fault.kind == "inverted"} == set(subject.dataset.bands)


@pytest.mark.parametrize(("world", "scale", "offset"), [("field", 1.8, -459.67), ("amounts", 1e-4, 0)])
def test_units_change_no_finding(world, scale, offset):
    subject = subject_of(world, 50)
    sampler, rescaled = planted(subject, "dim rim", False), World(KINDS[world], 50)
    rescaled.target = rescaled.target * scale + offset
    rescaled.covariates["covariate 1"] = rescaled.covariates["covariate 1"] / 1000
    spec = sampler.card.inputs[1]
    card = sampler.card.with_input(1, mean=spec.mean / 1000, std=spec.std / 1000).with_output(
        scale=scale, offset=offset
    )
    first, second = (
        spatialgan.diagnose(sampler, subject.dataset),
        spatialgan.diagnose(sampler.with_card(card), rescaled.dataset),
    )
    assert [(each.kind, each.severity) for each in first.findings] == [
        (each.kind, each.severity) for each in second.findings
    ]
    assert first.findings[0].size.value == pytest.approx(second.findings[0].size.value, rel=0.01)
    assert first.scores.skill == pytest.approx(second.scores.skill, abs=0.01)


def test_a_small_flaw_is_no_fault_however_much_data_shows_it():
    world = World(replace(KINDS["field"], side=512), 50)
    slightly = world.sampler(linear=lambda condition: 0.95 * world.linear(condition) + 0.03)
    diagnosis = spatialgan.diagnose(slightly, world.dataset)
    assert diagnosis.conditioning.leading.response.gain_interval[1] < 1
    assert diagnosis.verdict == "healthy"


def test_one_giant_cell_is_named_and_the_total_does_not_pass():
    world = World(KINDS["classes and a slope"], 50)
    row, column = np.argwhere(~world.forbidden)[5000]
    world.target[0, 0, row, column] = 1e6
    diagnosis = spatialgan.diagnose(world.sampler(), world.dataset)
    total = next(finding for finding in diagnosis.findings if finding.kind == "total")
    assert f"row {row}, column {column}" in total.summary
    assert diagnosis.verdict != "healthy"


def test_a_blow_up_beside_missing_data_is_named():
    subject = subject_of("twenty classes", 50)

    def blown(made, condition, _):
        gaps = torch.tensor(~condition.any(1, keepdims=True)).float()
        return made * (1 + 30 * torch.nn.functional.max_pool2d(gaps, 3, 1, 1).numpy())

    assert spatialgan.diagnose(subject.altered(after=blown), subject.dataset).findings[0].kind == "nodata-edges"


def test_a_downscaler_that_drifts_from_its_coarse_cells_is_named():
    subject = subject_of("downscaling", 50)

    def drifting(made, _, random):
        return made + 0.5 * random.standard_normal((*made.shape[:3], 16, 16)).repeat(4, -2).repeat(4, -1)

    assert spatialgan.diagnose(subject.altered(after=drifting), subject.dataset).findings[0].kind == "coarse-mismatch"


def test_a_cap_that_few_cells_reach_is_named(town):
    process, card = TownProcess(), TOWN_CARD | {"output": {"kind": "value"}}
    capped = spatialgan.diagnose(
        lambda condition, noise: torch.poisson(process(condition, noise)).clip(max=14), town, card
    )
    assert (capped.findings[0].kind, "14" in capped.finding) == ("histogram", True)


def test_streaks_are_left_to_the_classifier():
    subject = subject_of("field", 50)

    def streaked(latent, random):
        return np.repeat(latent[..., ::8], 8, -1)

    kinds = [each.kind for each in spatialgan.diagnose(subject.process(latent=streaked), subject.dataset).findings]
    assert kinds and set(kinds) <= {"distinguishable", "clustering", "calibration"}


def test_a_diagnostic_that_raises_is_reported_and_is_no_pass(town, monkeypatch):
    monkeypatch.setitem(suite.DIAGNOSTICS, "blurred", replace(suite.BLURRED, measure=lambda band: 1 / 0))
    diagnosis = spatialgan.diagnose(TownProcess(), town, TOWN_CARD)
    assert (diagnosis.verdict, diagnosis.faults) == ("inconclusive", ())
    assert "ZeroDivisionError" in diagnosis.advice.cause


def test_a_search_for_a_fix_that_raises_is_no_pass(town, monkeypatch):
    monkeypatch.setattr("spatialgan.diagnostics.diagnosis.find_fix", lambda *_: 1 / 0)
    diagnosis = spatialgan.diagnose(TownProcess(), town, TOWN_CARD)
    assert (diagnosis.verdict, "data-path" in diagnosis.advice.cause) == ("inconclusive", True)


def test_a_time_budget_cuts_the_tiles_and_says_so(town, monkeypatch):
    clock, process = [0.0], TownProcess()
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def slow(condition, noise):
        clock[0] += len(condition)
        return process(condition, noise)

    diagnosis = spatialgan.diagnose(slow, town, TOWN_CARD, thresholds=spatialgan.Thresholds(seconds=80))
    assert diagnosis.cut_short and any("time budget of 80 s" in line for line in diagnosis.assumptions)
    assert clock[0] < 110
    assert diagnosis.conditioning.condition_shape == "healthy"


@pytest.mark.parametrize("pattern", [0, 0.1])
def test_a_broad_crest_in_the_spectrum_is_no_checkerboard(pattern):
    random = np.random.default_rng(0)
    cause, own = (np.stack([smooth_field(random, (32, 32), width) for _ in range(200)]) for width in (4, 1))
    frequencies = np.fft.fftfreq(32, 1 / 32)
    ring = np.exp(-np.square(np.hypot(frequencies[:, None], 0.6 * frequencies) - 4) / 8) * (1 + np.abs(frequencies) / 4)
    noise = np.fft.ifft2(np.fft.fft2(random.normal(size=(4, *own.shape))) * ring).real
    samples = cause + noise / noise.std() + pattern * (-1) ** np.add.outer(np.arange(32), np.arange(32))
    dataset = spatialgan.dataset_from_arrays({"cause": cause}, cause + own, kind="continuous")
    kinds = [finding.kind for finding in spatialgan.diagnose_ensemble(samples, dataset).findings]
    assert "clustering" in kinds
    assert ("checkerboard" in kinds) == bool(pattern)
