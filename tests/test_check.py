"""`check` finds planted signal, and no more than chance where there is none, for every kind of target."""

import json

import numpy as np
import pytest

import spatialgan
from spatialgan.data.town import smooth_field
from tests.making import run_command


def target_of(kind, level, random):
    return {
        "count": lambda: random.poisson(np.exp(level)),
        "continuous": lambda: 280 + level + random.normal(0, 0.3, level.shape),
        "rain": lambda: (level + random.normal(0, 0.3, level.shape) - 0.7).clip(0) ** 2,
        "categorical": lambda: np.array([30, 10, 20])[
            np.digitize(level + random.normal(0, 0.3, level.shape), [-0.5, 0.5])
        ],
    }[kind]()


def fields(random, scenes, side=48, memory=0.0):
    """Each scene keeps `memory` of the one before."""
    stack = [smooth_field(random, (side, side), 3) for _ in range(scenes)]
    for at in range(1, scenes):
        stack[at] = memory * stack[at - 1] + np.sqrt(1 - memory**2) * stack[at]
    return np.squeeze(stack)


@pytest.mark.parametrize("scenes", [1, 6])
@pytest.mark.parametrize("kind", ["count", "continuous", "rain", "categorical"])
def test_a_driver_is_found_for_every_kind(kind, scenes):
    random = np.random.default_rng(0)
    driver, other, hidden = (fields(random, scenes, 64 if scenes == 1 else 32) for _ in range(3))
    target = target_of(kind, driver + hidden / 2, random)
    dataset = spatialgan.dataset_from_arrays(
        {"driver": driver, "other": other}, target, kind=kind.replace("rain", "continuous")
    )
    readiness = spatialgan.check(dataset)
    assert [(each.usable, each.looks_derived) for each in readiness.covariates] == [(True, False), (False, False)]
    assert (readiness.scenes, readiness.valid_cells) == (scenes, target.size)
    assert readiness.target_total == pytest.approx(target.sum())
    json.dumps(readiness.as_json(), allow_nan=False)


def test_kelvin_and_celsius_check_alike():
    random = np.random.default_rng(0)
    driver = fields(random, 4)
    celsius = (driver + fields(random, 4)).round(2)
    cold, warm = (
        spatialgan.check(spatialgan.dataset_from_arrays({"a": driver}, celsius + zero)).covariates[0]
        for zero in (0, 273.15)
    )
    assert (cold.p_value, cold.mi_nats, cold.correlation) == pytest.approx(
        (warm.p_value, warm.mi_nats, warm.correlation), rel=0.01
    )


def useless(way, random):
    """A covariate and a target that have nothing to do with each other, over 24 scenes."""
    match way:
        case "a static map":
            return fields(random, 1, 24), fields(random, 1, 24) + fields(random, 24, 24) / 3
        case "slow weather":
            return fields(random, 24, 24, 0.97), fields(random, 24, 24, 0.97)
        case "a slow number":
            index, level = np.cumsum(random.normal(size=(2, 24)), 1)
            return index, level[:, None, None] + fields(random, 24, 24)
        case "slow levels":
            return np.cumsum(random.normal(size=(2, 24, 1, 1)), 1) + np.array([fields(random, 24, 24) for _ in "ab"])


@pytest.mark.parametrize("way", ["a static map", "slow weather", "a slow number", "slow levels"])
def test_scenes_that_resemble_each_other_are_no_evidence(way):
    passed = 0
    for seed in range(12):
        covariate, target = useless(way, np.random.default_rng(seed))
        dataset = spatialgan.dataset_from_arrays(
            {"a": covariate}, target, kind="continuous", axes=["scene", "row", "column"]
        )
        passed += spatialgan.check(dataset).covariates[0].usable
    assert passed <= 2


@pytest.mark.parametrize("way", ["random", "season", "trend"])
def test_a_number_a_scene_can_carry_signal(way):
    random, days = np.random.default_rng(0), np.arange(40)
    index = {"random": random.normal(size=40), "season": np.sin(days / 3), "trend": days / 10}[way]
    dataset = spatialgan.dataset_from_arrays({"index": index}, index[:, None, None] + fields(random, 40, 24))
    assert spatialgan.check(dataset).covariates[0].usable


@pytest.mark.parametrize(
    ("name", "cells", "mean"),
    [
        ("uk_temperature/train.toml", 576 * 32 * 48, 280.594),
        ("uk_temperature/test.toml", 168 * 32 * 48, 281.124),
        ("canopy/dataset.toml", 3 * 256 * 256, 6.4229),
        ("berlin_tiles/dataset.toml", 59_392, 187_849 / 59_392),
    ],
)
def test_real_stacks_give_their_published_figures(shared, name, cells, mean):
    readiness = spatialgan.check(shared / "data" / name)
    assert (readiness.valid_cells, readiness.target_total / cells) == (cells, pytest.approx(mean, abs=5e-4))
    assert all(each.usable for each in readiness.covariates)
    if "canopy" in name:
        correlations = sorted(round(each.correlation, 2) for each in readiness.covariates)
        assert (correlations[0], correlations[-1]) == (-0.64, -0.41)


def test_the_command_shows_a_stack(tmp_path):
    random = np.random.default_rng(0)
    driver = fields(random, 5)
    np.savez(tmp_path / "a.npz", driver=driver, heat=280 + driver + fields(random, 5))
    text = '[target]\npath = "a.npz"\nvariable = "heat"\nunits = "K"\n'
    (tmp_path / "d.toml").write_text(
        text + '[[covariates]]\nname = "d"\npath = "a.npz"\nvariable = "driver"\nkind = "continuous"'
    )
    shown = " ".join(run_command("check", tmp_path / "d.toml").stdout.split())
    assert "K over 11,520 cells in 5 scenes" in shown and "inferred as continuous" in shown
