"""Training on a grid that is too large to study whole, where one city holds half of the target."""

import numpy as np
import pytest

import spatialgan
from tests.making import read_raster

SIDE = 2000
CITY = slice(1230, 1290), slice(410, 470)


@pytest.mark.parametrize(("country_rate", "marked"), [(0.02, True), (0.0, True), (0.02, False)])
def test_the_one_city_and_the_country_both_get_their_totals(tmp_path, monkeypatch, country_rate, marked):
    """The city is a class of its own or, if not `marked`, just the far tail of a continuous covariate."""
    if not country_rate:  # and as if there were so many classes that few cells fit in memory
        monkeypatch.setattr("spatialgan.gan.patches.FEATURE_BYTES", 2**21)
    landuse = (np.arange(SIDE) // 50 % 2 * np.ones((SIDE, 1))).astype("float32")
    rate = country_rate * (0.5 + landuse)
    landuse[CITY], rate[CITY] = 2, 22
    random = np.random.default_rng(0)
    observed = random.poisson(rate).astype("float32")
    cover = landuse if marked else landuse + random.uniform(0, 0.5, landuse.shape).astype("float32")
    dataset = spatialgan.dataset_from_arrays({"cover": cover}, observed, legends={"cover": {}} if marked else {})
    assert dataset.study.sampled
    run = spatialgan.train(dataset, tmp_path / "run", steps=200)
    made = read_raster(spatialgan.generate(run.folder, dataset, tmp_path / "out.tif").path)[0]
    assert made[CITY].sum() == pytest.approx(observed[CITY].sum(), rel=0.06)
    assert made.sum() == pytest.approx(observed.sum(), rel=0.06)
