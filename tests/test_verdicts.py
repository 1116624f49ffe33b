"""The shapes, planted and recovered."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import spatialgan
from benchmarks.worlds import KINDS, World, signal_free_world
from spatialgan.data.town import smooth_field
from tests.making import TOWN_CARD, TownProcess, export_town_process, north_up, write_raster, write_town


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
    assert found.shape == found.verdict == verdict
    assert verdict == "healthy" or "ikely" in found.advice.cause


def test_a_card_as_people_type_it_gives_the_same_result(town, tmp_path):
    clean = spatialgan.Card(**TOWN_CARD).as_toml()
    typed = clean.replace("landuse", "LandUse").replace("rate", "Rate").replace("tile = ", "Tile\xa0=\xa0")
    (tmp_path / "card.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-16"))
    first, second = (spatialgan.diagnose(TownProcess(), town, card) for card in (TOWN_CARD, tmp_path / "card.toml"))
    assert first.verdict == "healthy"
    assert first.conditioning.model_dump_json() == second.conditioning.model_dump_json()


def test_the_shipped_examples_have_their_causes(town, examples):
    flat, inverted = (spatialgan.diagnose(examples[name], town) for name in ("flat", "inverted"))
    assert "never saw the condition" in flat.advice.cause
    masked = next(finding for finding in flat.findings if finding.kind == "forbidden")
    assert masked.severity == "note" and masked.size.value > 0.1 and np.nanmax(masked.picture.cells) > 0.1
    assert "forbidden" not in flat.failed_checks
    assert inverted.data_path_fix.verdict == "healthy"


def test_an_unknown_arrangement_lists_the_causes_that_fit(town):
    unknown = spatialgan.diagnose(TownProcess(use=0.3), town, TOWN_CARD).advice.cause
    assert "never saw the condition" in unknown and "realism" in unknown and "arrangement" in unknown
    diffusion = spatialgan.diagnose(TownProcess(use=0.3), town, TOWN_CARD | {"family": "diffusion"}).advice
    assert "guidance" in diffusion.remedy and "discriminator" not in diffusion.cause


def test_too_little_data_says_what_is_ruled_out_and_how_much_would_decide():
    world = World(replace(KINDS["classes and a slope"], side=64, mean=0.02, bands=(), neighbourhood=0), 52)
    doubts = [
        spatialgan.diagnose(world.sampler(linear=lambda c, g=gain: g * world.linear(c)), world.dataset)
        for gain in (0.6, 0.7)
    ]
    doubt = next(each for each in doubts if each.verdict == "inconclusive")
    assert "Ruled out: inverted" in doubt.advice.cause and "times as much data" in doubt.advice.remedy


def test_triage_ranks_by_faults_and_then_skill(town, tmp_path):
    for step, options in enumerate([{"use": 0.0}, {}, {"clumping": 0.52}, {"use": 0.3}]):
        export_town_process(tmp_path / f"net_{step}.onnx", **options)
    ranked = spatialgan.triage(tmp_path, town, workers=spatialgan.Workers(1))
    assert [each.verdict for each in ranked.diagnoses] == ["flat", "weak", "healthy", "healthy"]
    assert ranked.best.scores.skill > ranked.diagnoses[2].scores.skill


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


def test_an_unused_covariate_is_flat_even_if_a_correlated_one_covers_for_it():
    world = World(
        replace(KINDS["correlated"], bands=("rising", "rising"), correlation=0.8, interaction=0, neighbourhood=0), 50
    )
    diagnosis = spatialgan.diagnose(
        world.sampler(linear=lambda cells: world.linear(cells, gains=[1.8, 0])), world.dataset
    )
    assert (diagnosis.shape, diagnosis.findings[0].kind, diagnosis.findings[0].covariate) == (
        "weak",
        "flat",
        "covariate 2",
    )
    assert "covers for it" in diagnosis.finding


def test_covariates_that_repeat_each_other_still_show_a_flat_model():
    world = World(replace(KINDS["correlated"], bands=("rising", "useless"), correlation=0.9999), 50)
    flat = world.sampler(linear=lambda cells: 0 * world.linear(cells))
    assert [spatialgan.diagnose(each, world.dataset).verdict for each in (flat, world.sampler())] == ["flat", "healthy"]


def test_a_covariate_that_only_stands_in_for_the_surroundings_need_not_be_used():
    world = World(replace(KINDS["classes and a slope"], bands=("useless",)), 50)
    nearby = ndimage.gaussian_filter(world.marker(world.condition)[0], 2)
    world.covariates["covariate 1"] = nearby * world.card.inputs[1].std
    diagnosis = spatialgan.diagnose(world.sampler(), world.dataset)
    assert diagnosis.conditioning.covariates[1].relevance.p_value < 0.002
    assert diagnosis.verdict == "healthy"


def test_ignoring_a_covariate_with_no_signal_is_no_fault():
    worlds = [signal_free_world(seed) for seed in range(12)]
    assert {spatialgan.diagnose(world.sampler(), world.dataset).verdict for world in worlds} == {"inconclusive"}
    assert sum(spatialgan.check(world.dataset).covariates[0].usable for world in worlds) <= 2


def test_with_no_target_the_sweeps_and_forbidden_are_still_reported(tmp_path):
    found = spatialgan.diagnose(TownProcess(use=0.5), write_town(tmp_path, target=False), TOWN_CARD)
    assert (found.verdict, found.shape, found.failed_checks) == ("flawed", "inconclusive", ("forbidden",))
    assert found.conditioning.covariates[0].sweep.movement > 0.5
    assert found.conditioning.noise.sensitivity > 0.3


def test_only_cells_outside_the_training_region_are_scored(tmp_path, town):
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
    rare = spatialgan.diagnose(world.sampler(), world.dataset).conditioning.covariates[0].rare_classes
    assert rare[0].served == "well" and np.mean([each.served == "well" for each in rare]) > 0.8
    channel = int(rare[0].label.split()[1])
    starved = world.sampler(linear=lambda condition: world.linear(condition) - 2.3 * condition[:, channel])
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
    assert found.covariates[0].signal_size in ("4 cells", "8 cells")
