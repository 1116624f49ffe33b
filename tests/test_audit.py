"""`generate --report`: the file is read back, and a model that is made to memorise is caught."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
from torch import nn

import spatialgan
from spatialgan.data.town import smooth_field
from spatialgan.errors import OutputError
from tests.making import north_up, read_raster, run_here, write_raster, write_town

SIDE = 128
SEEN = (np.arange(SIDE)[:, None] // 16 + np.arange(SIDE) // 16 * 3) % 4 > 0


def world(seed, kind="count"):
    random = np.random.default_rng(seed)
    cause = smooth_field(random, (SIDE, SIDE), 2).astype("float32")

    def draw():
        latent = cause + 0.7 * smooth_field(random, (SIDE, SIDE), 1)
        if kind != "count":
            return np.digitize(latent, [-0.5, 1]) if kind == "categorical" else 280 + latent
        return random.poisson(np.exp(latent - 0.5)) + (random.random(cause.shape) < 0.003) * random.integers(
            80, 300, cause.shape
        )

    observed, *samples = (draw().astype("float32") for _ in range(5))
    place = {"transform": north_up(), "crs": rasterio.CRS.from_epsg(32632)}
    return spatialgan.dataset_from_arrays({"cause": cause}, observed, kind=kind, **place), observed, np.stack(samples)


def card_in(folder, tile=SIDE):
    region = write_raster(folder / "seen.tif", SEEN.astype("uint8"))
    return {"tile": tile, "inputs": [{"covariate": "cause"}], "training_region": str(region)}


def results(folder, dataset, samples):
    path = write_raster(folder / "samples.tif", samples)
    audit = spatialgan.audit(path, dataset, nn.Identity(), card=card_in(folder))
    return {check.kind: check.severity for check in audit.checks}


@pytest.mark.parametrize(("seed", "kind"), [(0, "count"), (1, "count"), (2, "continuous"), (3, "categorical")])
def test_the_true_process_discloses_nothing_and_a_part_copy_does(tmp_path, seed, kind):
    dataset, observed, samples = world(seed, kind)
    honest = results(tmp_path, dataset, samples)
    assert honest["membership"] == "sound" and honest["large-cells"] in ("sound", "skipped")
    copied = SEEN & (np.random.default_rng(0).random(SEEN.shape) < 0.3)
    assert results(tmp_path, dataset, np.where(copied, observed, samples))["membership"] == "fault"


@pytest.mark.parametrize(("how_many", "leaking"), [(40, 4), (3, 4), (10, 1)])
def test_large_cells_that_come_back_are_found_though_nothing_else_does(tmp_path, how_many, leaking):
    dataset, observed, samples = world(4)
    largest = SEEN & (observed >= np.sort(observed[SEEN])[-how_many])
    samples[:leaking] = np.where(largest, (0.9 * observed).round(), samples[:leaking])
    found = results(tmp_path, dataset, samples)
    assert (found["large-cells"], found["membership"]) == ("fault", "sound")


def test_skill_in_a_covariates_tail_is_no_disclosure_even_with_no_held_out_cells(tmp_path):
    random = np.random.default_rng(7)
    cause = random.normal(size=(SIDE, SIDE)).astype("float32")
    observed, *samples = random.poisson(np.exp(1.5 * cause), (5, SIDE, SIDE)).astype("float32")
    place = {"transform": north_up(), "crs": rasterio.CRS.from_epsg(32632)}
    dataset = spatialgan.dataset_from_arrays({"cause": cause}, observed, **place)
    audit = spatialgan.audit(write_raster(tmp_path / "samples.tif", np.stack(samples)), dataset)
    assert "no disclosure was found, but membership was not tested" in audit.finding


def test_large_cells_that_a_covariate_explains_are_no_disclosure(tmp_path):
    random = np.random.default_rng(5)
    towers = (random.random((SIDE, SIDE)) < 0.005).astype("float32")
    observed, *samples = random.poisson(1 + 200 * towers, (5, SIDE, SIDE)).astype("float32")
    dataset = spatialgan.dataset_from_arrays(
        {"cause": towers}, observed, transform=north_up(), crs=rasterio.CRS.from_epsg(32632)
    )
    assert results(tmp_path, dataset, np.stack(samples))["large-cells"] == "sound"


class Memoriser(nn.Module):
    """A weight for each cell, which is all that it takes."""

    def __init__(self):
        super().__init__()
        self.slope, self.cells = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(SIDE, SIDE))

    def forward(self, condition):
        return self.slope * condition + self.cells


def test_a_network_that_is_trained_to_memorise_is_caught(tmp_path):
    dataset, observed, _ = world(6)
    network, condition = Memoriser(), torch.from_numpy(dataset.study.mosaic.covariates)
    optimiser = torch.optim.Rprop(network.parameters())
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.poisson_nll_loss(network(condition)[0][SEEN], torch.from_numpy(observed)[SEEN]).backward()
        optimiser.step()
    card = card_in(tmp_path) | {"output": {"kind": "rate", "transform": "log"}}
    audit = spatialgan.generate(network, dataset, tmp_path / "out.nc", card=card, samples=2, audit=True).audit
    assert {"membership", "large-cells"} <= {fault.kind for fault in audit.faults}
    page = spatialgan.write_report(audit, dataset, tmp_path / "audit.html").read_text()
    assert "Do not publish this file" in page


def test_the_command_audits_our_own_model_and_the_file_decides(examples, tmp_path):
    file, out, points = write_town(tmp_path / "town"), tmp_path / "houses.tif", tmp_path / "points.csv"
    file.write_text(file.read_text().replace('path = "houses.tif"', 'path = "houses.tif"\nlicence = "CC <b>BY</b>"'))
    options = ["--samples", 2, "--total", 30_000, "--points", points, "--report", tmp_path / "audit.html"]
    done = run_here("generate", examples["healthy"], "--data", file, "--out", out, *options)
    assert done.returncode == 0 and "neither test found disclosure" in done.stdout, done.stdout + done.stderr
    page = (tmp_path / "audit.html").read_text()
    hashes = map(spatialgan.storage.file_hash, (out, file, file.with_name(out.name)))
    for wanted in ("30,000", "CC &lt;b&gt;BY", *hashes, "none of this guarantees"):
        assert wanted in page

    dataset, cells = spatialgan.load_dataset(file), read_raster(out)
    row, column = np.argwhere(dataset.study.mosaic.forbidden)[0]
    cells[1, row, column], cells[0, 5, 5] = 7, -1
    write_raster(out, cells, dataset.grid.transform, nodata=-1)
    table = pd.read_csv(points)
    table.loc[0, ["x", "y"]] = dataset.grid.coordinates(row + 0.5, column + 0.5)
    table.to_csv(points, index=False)
    faults = {each.kind: each.summary for each in spatialgan.audit(out, file, points=points, total=30_000).faults}
    assert faults.keys() == {"forbidden", "coverage", "known totals", "points"}
    assert faults["forbidden"].startswith("1 forbidden") and faults["points"].startswith("1 points")


def test_what_cannot_be_tested_is_said(examples, tmp_path):
    file = write_town(tmp_path, target=False)
    audit = spatialgan.generate(examples["healthy"], file, tmp_path / "out.tif", audit=True).audit
    assert "could not rule out disclosure" in audit.finding and audit.diagnosis is None
    assert "no target" in spatialgan.write_report(audit, file, tmp_path / "audit.html").read_text()
    with pytest.raises(OutputError, match="audits samples"):
        spatialgan.generate(examples["healthy"], file, tmp_path / "mean.tif", samples=2, quantiles=[], audit=True)
