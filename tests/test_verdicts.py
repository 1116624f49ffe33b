"""Planted truths, recovered. The worlds are a seeded slice of the benchmark's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import spatialgan
from benchmarks.verdicts import is_named, run_world
from benchmarks.worlds import KINDS, World, signal_free_world
from spatialgan.data.town import smooth_field
from tests.making import TOWN_CARD, TownProcess, north_up, write_raster, write_town

SLICE = ["classes and a slope", "correlated bands", "only Poisson", "two attributes"]


@pytest.mark.parametrize("kind", SLICE)
def test_planted_verdicts(kind):
    rows = run_world(kind, 50, ["verdict"])
    assert [(row["planted"], row["verdict"]) for row in rows] == [(row["planted"], row["truth"]) for row in rows]
    assert not [row for row in rows if row["fix"] and row["truth"] in ("healthy", "flat", "weak", "collapsed")]
    assert rows[0]["failed"] == ()


def test_planted_data_path_faults():
    rows = run_world("classes and a slope", 50, ["data path"])
    assert {row["planted"] for row in rows} == {"class order", "sign", "standardisation", "band order", "orientation"}
    assert [row["planted"] for row in rows if not (is_named(row) and row["sound"])] == []


def test_each_check_catches_its_own_fault():
    rows = run_world("two attributes", 50, ["check"])
    assert len(rows) == 7
    assert [row["truth"] for row in rows if row["truth"] not in row["failed"]] == []


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "healthy"),
        ({"use": 0.0}, "flat"),
        ({"use": 0.3}, "weak"),
        ({"use": -1.0}, "inverted"),
        ({"clumping": 0.0}, "collapsed"),
    ],
)
def test_small_modules_on_the_town(town, options, verdict):
    found = spatialgan.diagnose(TownProcess(**options), town, TOWN_CARD)
    assert found.verdict == verdict
    assert verdict == "healthy" or "ikely" in found.advice.cause


def test_a_card_as_people_type_it_gives_the_same_result(town, tmp_path):
    clean = spatialgan.Card(**TOWN_CARD).as_toml()
    typed = clean.replace("landuse", "LandUse").replace("rate", "Rate").replace("tile = ", "Tile\xa0=\xa0")
    (tmp_path / "card.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-16"))
    first, second = (spatialgan.diagnose(TownProcess(), town, card) for card in (TOWN_CARD, tmp_path / "card.toml"))
    assert first.verdict == "healthy"
    assert first.conditioning.model_dump_json() == second.conditioning.model_dump_json()


def test_the_shipped_examples_show_what_they_are_named_for(town, examples):
    found = {name: spatialgan.diagnose(path, town) for name, path in examples.items() if name != "unstable"}
    assert {name: each.verdict for name, each in found.items()} == {name: name for name in found}
    assert found["healthy"].ok
    assert "never saw the condition" in found["flat"].advice.cause
    assert found["flat"].checks[0].generated[0] > 0.1 and found["flat"].checks[0].generated[1] == 0
    assert found["inverted"].data_path_fix.after.verdict == "healthy"


def test_a_dense_class_cannot_hide_that_the_rest_is_in_the_wrong_order(town, examples):
    model = spatialgan.load_model(examples["healthy"])
    found = spatialgan.diagnose(model.with_card(model.card.with_input(0, classes=(1, 4, 3, 2, 5))), town)
    assert found.verdict == "unrelated"
    assert found.data_path_fix.card == model.card


def test_emptying_a_small_dense_class_is_inverted_and_not_flat():
    random = np.random.default_rng(0)
    urban = smooth_field(random, (192, 192), 2) > 2
    data = spatialgan.dataset_from_arrays(
        {"urban": urban * 1.0}, random.poisson(0.05 + 20 * urban), legends={"urban": {}}
    )
    card = {"tile": 64, "inputs": [{"covariate": "urban", "classes": [0, 1]}], "output": {"kind": "rate"}}
    assert spatialgan.diagnose(lambda condition: 0.5 * condition[:, :1], data, card).verdict == "inverted"


def test_poisson_draws_inside_a_model_do_not_hide_its_dead_noise(town):
    dead = TownProcess(clumping=0.0)
    card = TOWN_CARD | {"output": {"kind": "value"}}
    assert (
        spatialgan.diagnose(lambda condition, noise: torch.poisson(dead(condition, noise)), town, card).verdict
        == "collapsed"
    )


def test_a_model_that_has_projection_is_not_told_to_get_it(town):
    found = spatialgan.diagnose(TownProcess(use=0.0), town, TOWN_CARD | {"arrangement": "projection"})
    assert found.verdict == "flat"
    assert "projection" not in found.advice.remedy.lower()


def test_ignoring_a_covariate_with_no_signal_is_no_fault():
    worlds = [signal_free_world(seed) for seed in range(21)]
    assert {spatialgan.diagnose(world.generator(), world.dataset).verdict for world in worlds} == {"inconclusive"}
    assert sum(spatialgan.check(world.dataset).covariates[0].usable for world in worlds) <= 3


def test_with_no_target_the_sweeps_and_forbidden_are_still_reported(tmp_path):
    found = spatialgan.diagnose(TownProcess(use=0.5), write_town(tmp_path, target=False), TOWN_CARD)
    assert (found.verdict, found.failed_checks) == ("inconclusive", ("forbidden",))
    assert found.conditioning.covariates[0].sweep.movement > 0.5
    assert found.conditioning.noise.sensitivity > 0.3


def test_only_ground_outside_the_training_region_is_scored(tmp_path, town):
    seen = np.zeros((256, 256), "uint8")
    seen[:, :100] = 1
    region = write_raster(tmp_path / "seen.tif", seen, town.grid.transform)
    found = spatialgan.diagnose(TownProcess(), town, TOWN_CARD | {"training_region": str(region)}).conditioning
    assert (found.held_out, found.cells) == (True, town.study.mosaic.allowed[:, 100:].sum())
    elsewhere = write_raster(tmp_path / "elsewhere.tif", seen, north_up(50, (100_000, 4_000_000)))
    found = spatialgan.diagnose(TownProcess(), town, TOWN_CARD | {"training_region": str(elsewhere)}).conditioning
    assert (found.held_out, found.cells) == (True, town.study.mosaic.allowed.sum())


def test_a_badly_served_rare_class_is_reported():
    world = World(replace(KINDS["twenty classes"], classes=40), 50)
    rare = spatialgan.diagnose(world.generator(), world.dataset).conditioning.covariates[0].rare_classes
    assert rare and {each.served for each in rare} == {"well"}
    channel = int(rare[0].label.split()[1])
    starved = world.generator(lambda condition: world.mean(condition) * (1 - 0.9 * condition[:, channel]))
    assert spatialgan.diagnose(starved, world.dataset).conditioning.covariates[0].rare_classes[0].served == "too little"


def test_check_finds_what_would_spoil_training():
    random = np.random.default_rng(3)
    coarse = smooth_field(random, (24, 24), 1)
    driver = coarse.repeat(8, 0).repeat(8, 1)
    target = random.poisson(np.exp(driver))
    covariates = {
        "nearest": driver,
        "bilinear": ndimage.zoom(coarse, 8, order=1, grid_mode=True, mode="nearest"),
        "blurred target": ndimage.gaussian_filter(target.astype(float), 1.5),
        "occupied": (target > 0) * 1.0,
        "fine": smooth_field(random, target.shape, 2),
        "lopsided": (smooth_field(random, target.shape, 4) > 2.3) * 1.0,
    }
    forbidden = np.zeros(target.shape, bool)
    forbidden[:8] = True
    found = spatialgan.check(
        spatialgan.dataset_from_arrays(
            covariates, target, legends={"occupied": {}, "lopsided": {}}, forbidden=forbidden
        )
    )
    by_name = {each.name: each for each in found.covariates}
    assert {name: round(each.native_cells) for name, each in by_name.items() if each.native_cells > 1} == {
        "nearest": 8,
        "bilinear": 8,
    }
    assert [name for name, each in by_name.items() if each.looks_derived] == ["blurred target", "occupied"]
    assert by_name["nearest"].usable and not by_name["fine"].usable
    assert "covers 99%" in by_name["lopsided"].warnings[0]
    assert found.observed_on_forbidden == target[:8].sum()
    assert "Not declared public or audited: nearest" in found.warnings[-1]


def test_check_names_the_size_at_which_the_signal_lives():
    random = np.random.default_rng(0)
    broad = smooth_field(random, (256, 256), 6)
    covariate = broad + 5 * random.standard_normal(broad.shape)
    found = spatialgan.check(spatialgan.dataset_from_arrays({"noisy": covariate}, random.poisson(np.exp(0.5 * broad))))
    assert found.covariates[0].signal_size in ("4 map units", "8 map units")
