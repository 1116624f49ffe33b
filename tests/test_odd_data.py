"""Odd but legal data sets and models go through every step, and never end in a traceback or a warning."""

import numpy as np
import pytest

import spatialgan
from spatialgan.data.town import smooth_field
from spatialgan.diagnostics.ensemble import TEXTURE

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def odd_dataset(name):
    random = np.random.default_rng(0)
    shape = {"smallest": (16, 16), "one row": (1, 600), "strip": (300, 5)}.get(name, (70, 90))
    band = smooth_field(random, shape, 3)
    classes = np.digitize(smooth_field(random, shape, 4), [-0.5, 0.5]).astype(float)
    target = random.poisson(np.exp(band)).astype(float)
    match name:
        case "constant covariates":
            band, classes = 0 * band + 5, 0 * classes
        case "three points":
            target = np.zeros(shape)
            target[[3, 40, 60], [5, 50, 20]] = 1
        case "huge values":
            target, band = np.exp(band + 18), band * 1e9
        case "tiny fractions":
            target = target * 1e-7
        case "scattered":
            target[random.random(shape) < 0.9] = np.nan
        case "an empty attribute":
            target = np.stack([target, 0 * target])
        case "never zero":
            target += 100
    return spatialgan.dataset_from_arrays(
        {"band": band, "classes": classes}, target, legends={"classes": {}}, kind="count"
    )


@pytest.mark.parametrize(
    "name",
    [
        "smallest",
        "one row",
        "strip",
        "constant covariates",
        "three points",
        "huge values",
        "tiny fractions",
        "scattered",
        "an empty attribute",
        "never zero",
    ],
)
def test_odd_data(name, tmp_path):
    data = odd_dataset(name)
    assert spatialgan.check(data).valid_cells == data.study.mosaic.valid.sum()
    run = spatialgan.train(data, tmp_path / "run", steps=205)
    assert run.status().state == "finished"
    found = spatialgan.diagnose(run.folder, data)
    assert found.shape in ("healthy", "inconclusive")
    assert {fault.kind for fault in found.faults} <= set(TEXTURE)  # so few steps may leave the grain wrong
    assert not [check for check in found.checks if "could not be run" in check.summary]
    assert spatialgan.write_report(found, data, tmp_path / "r.html", observed_maps=True).stat().st_size > 10**6
    assert np.isfinite(spatialgan.generate(run.folder, data, tmp_path / "s.tif").totals).all()


@pytest.mark.parametrize("value", [0.0, -1.0, np.inf])
def test_a_model_that_gives_one_absurd_value_is_blank(town, value, tmp_path):
    card = {"tile": 32, "inputs": [{"covariate": "road_distance"}], "output": {"kind": "rate"}}
    found = spatialgan.diagnose(lambda condition: 0 * condition + value, town, card)
    assert (found.verdict, "total" in found.failed_checks, found.data_path_fix) == ("flat", True, None)
    assert found.findings[0].kind == "blank"
    spatialgan.write_report(found, town, tmp_path / "r.html")
