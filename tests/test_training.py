import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import spatialgan
from spatialgan.errors import ModelError, OutputError, RunError
from spatialgan.gan.run import Run
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.native import Architecture, save_model
from spatialgan.models.network import Cells, CountGenerator
from spatialgan.models.noise import tile_noise
from spatialgan.workflows import jobs
from tests.making import made_counts, read_raster, wait_for

FIXTURES = Path(__file__).parent / "formats"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return spatialgan.train("demo", tmp_path_factory.mktemp("unbroken") / "run", steps=440, seed=3)


def test_a_run_folder(unbroken, town):
    assert unbroken.status().state == "finished"
    assert [path.stem for path in unbroken.snapshots()] == ["step-0000200", "step-0000400"]
    assert {"real", "fake", "mismatched", "paired"} <= [entry for entry in unbroken.metrics() if "real" in entry][
        -1
    ].keys()
    assert spatialgan.diagnose(unbroken.model_path, town).ok
    with pytest.raises(RunError, match="is not empty"):
        spatialgan.train("demo", unbroken.folder)
    with pytest.raises(RunError, match="started with seed = 3"):
        spatialgan.train("demo", unbroken.folder, resume=True, seed=4)


def test_a_resume_that_would_lose_something_is_refused(unbroken, tmp_path):
    with pytest.raises(RunError, match="no run in"):
        spatialgan.train("demo", tmp_path / "mistyped", resume=True)
    assert not list(tmp_path.iterdir())
    run = Run(shutil.copytree(unbroken.folder, tmp_path / "run"))
    with pytest.raises(RunError, match="already trained for 440 steps, so it cannot end at 100"):
        spatialgan.train("demo", run.folder, resume=True, steps=100)
    with pytest.raises(RunError, match=r"seconds, so it cannot end at 0\.001"):
        spatialgan.train("demo", run.folder, resume=True, seconds=0.001)
    run.state_path.unlink()
    with pytest.raises(RunError, match="is missing"):
        spatialgan.train("demo", run.folder, resume=True, steps=500)
    assert (run.plan(), run.model_path.read_bytes()) == (unbroken.plan(), unbroken.model_path.read_bytes())


def test_a_killed_run_resumes_to_the_same_model(unbroken, tmp_path):
    run = Run(tmp_path / "run")
    command = [
        sys.executable,
        "-m",
        "spatialgan",
        "train",
        "demo",
        "--out",
        run.folder,
        "--steps",
        "440",
        "--seed",
        "3",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: run.status().step > 210)
        assert run.status().state == "running"
        with pytest.raises(RunError, match="Another process"):
            spatialgan.train("demo", run.folder, resume=True)
        process.kill()
    assert run.status().state == "interrupted"
    assert run.snapshots()[0].read_bytes() == unbroken.snapshots()[0].read_bytes()
    # Stopping once more, in the adversarial phase, tests the discriminator's state too.
    spatialgan.train("demo", run.folder, resume=True, should_stop=lambda: run.status().step >= 300)
    assert run.status().state == "stopped"
    spatialgan.train("demo", run.folder, resume=True)
    assert run.model_path.read_bytes() == unbroken.model_path.read_bytes()
    steps = [entry["step"] for entry in run.metrics() if "paired" in entry]
    assert steps == sorted(set(steps))


def test_a_full_disk_loses_no_snapshot(unbroken, tmp_path, monkeypatch):
    run = spatialgan.train("demo", tmp_path / "run", steps=200, seed=3)
    write = Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(
            Path,
            "write_bytes",
            lambda path, content: (write_half if path.suffix == ".safetensors" else write)(path, content),
        )
        with pytest.raises(OutputError, match="No space left"):
            spatialgan.train("demo", run.folder, resume=True, steps=210)
    assert run.status().state == "failed"
    assert run.model_path.read_bytes() == unbroken.snapshots()[0].read_bytes()
    assert not list(run.folder.rglob(".partial*"))


def test_diverged_training_stops_and_keeps_the_last_good_snapshot(tmp_path, monkeypatch):
    advance = Trainer.advance

    def poisoned(trainer):
        if trainer.step == 205:
            trainer.network.second.weight.data.fill_(np.nan)
        return advance(trainer)

    monkeypatch.setattr(Trainer, "advance", poisoned)
    run = spatialgan.train("demo", tmp_path / "run", steps=400)
    assert (run.status().state, spatialgan.load_model(run.folder).step) == ("diverged", 200)
    assert "snapshot of step 200" in run.status().message


@pytest.mark.parametrize(
    ("settings", "sees"),
    [
        ({"arrangement": "generator-only"}, False),
        ({"arrangement": "concat"}, True),
        ({}, True),
        ({"projection": "pooled"}, True),
    ],
)
def test_the_scores_show_whether_the_discriminator_sees_the_condition(town, settings, sees):
    trainer = Trainer(town, TrainSettings(paired_weight=0, **settings))
    scores = [trainer.advance() for _ in range(60)][20:]
    gap = np.mean([each["real"] - each["mismatched"] for each in scores])
    assert gap > 0.02 if sees else gap == 0


def test_held_out_targets_never_reach_the_model(town):
    scene, split = town.study.mosaic, Trainer(town, TrainSettings()).split
    unseen = scene.valid & ~split.training & ~split.validation
    assert 0.08 < unseen.mean() < 0.16
    models = []
    for spoiled in (False, True):
        data = spatialgan.dataset_from_arrays(
            dict(zip(town.names, scene.covariates, strict=True)), scene.total, legends={"landuse": {}}
        )
        trainer_split = Trainer(data, TrainSettings()).split
        data.study.mosaic.target[:, unseen] += 50 * spoiled
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("spatialgan.gan.trainer.split_cells", lambda *_, fixed=trainer_split: fixed)
            trainer = Trainer(data, TrainSettings())
        for _ in range(30):
            trainer.advance()
        models.append(trainer.generator().network.weights["first.weight"])
    np.testing.assert_array_equal(*models)


def test_patches_show_rare_classes_more_than_their_share(town):
    patches, random = Trainer(town, TrainSettings()).learner.patches, np.random.default_rng(0)
    centres = torch.cat([patches.patches(random).features[:, 10, 10, 4] for _ in range(100)])
    assert centres.mean() > 1.3 * (town.study.mosaic.covariates[0] == 5).mean()


@pytest.mark.parametrize(("kind", "steps"), [("fractional", 200), ("two bands", 500), ("sparse", 200)])
def test_other_kinds_of_counts_train_to_health(tmp_path, kind, steps):
    dataset = made_counts(kind)
    diagnosis = spatialgan.diagnose(spatialgan.train(dataset, tmp_path / "run", steps=steps).model_path, dataset)
    assert diagnosis.verdict == "healthy", diagnosis


def test_a_saved_model_has_the_total_of_the_cells_that_it_saw():
    dataset = made_counts("fractional")
    trainer, cells = Trainer(dataset, TrainSettings()), dataset.study.mosaic
    for _ in range(100):
        trainer.advance()
    trainer.average.distribution.bias[1] += 0.08
    seen = trainer.split.training | trainer.split.validation
    samples = trainer.generator().rates_over(cells, dataset.names, [dataset.grid.whole], 0, 32)[:, 0, 0]
    assert samples[:, seen].mean() == pytest.approx(cells.total[seen].mean(), rel=0.025)


@given(
    occupancy=st.floats(-2, 2), log_size=st.floats(-1, 1.5), tail=st.floats(0.4, 1.5), least=st.sampled_from([1.0, 3.0])
)
def test_samples_follow_the_likelihood_that_is_fitted(occupancy, log_size, tail, least):
    network = CountGenerator(
        Architecture(indicators=[True], whole_numbers=True, least=[least], typical=[4.0], most=[1e4])
    )
    cells = Cells(*(torch.tensor([value]) for value in (occupancy, log_size, tail)))
    with torch.no_grad():
        network.heaping.copy_(torch.linspace(-1, 1, 12))
        samples = network.values(cells, torch.special.ndtri(torch.linspace(1e-5, 1 - 1e-5, 20_000))[:, None])[0]
        values = torch.tensor([0, *range(int(least), 20)], dtype=torch.float32)[:, None]
        chances = torch.exp(-network.surprise(Cells(*(part.expand_as(values) for part in cells)), values))
    np.testing.assert_allclose((samples == values.T).float().mean(0), chances[:, 0], atol=1e-3)


@given(seed=st.integers(0, 99), tail=st.floats(0.4, 1.5))
def test_fractions_follow_the_likelihood_that_is_fitted(seed, tail):
    network = CountGenerator(Architecture(indicators=[True], whole_numbers=False, least=[0], typical=[4], most=[1e9]))
    cells, excess = Cells(torch.zeros(1), torch.zeros(1), torch.tensor([tail])), torch.logspace(-3, 1, 30)[:, None]
    with torch.no_grad():
        network.heaping.uniform_(-0.5, 0.5, generator=torch.Generator().manual_seed(seed))
        np.testing.assert_allclose(network.hazards(cells, network.amounts(cells, excess))[0], excess, rtol=1e-3)


def test_noise_fields_have_unit_variance_in_every_cell():
    for field in tile_noise((4000, 20, 20), torch.Generator().manual_seed(0)):
        assert (field.var(0) - 1).abs().max() < 0.12


@given(
    mean=st.floats(-1e6, 1e6),
    name=st.text(min_size=1, max_size=20).filter(lambda name: name == name.strip() and name.isprintable()),
)
def test_save_then_load(examples, tmp_path_factory, mean, name):
    model, path = spatialgan.load_model(examples["healthy"]), tmp_path_factory.mktemp("saved") / "m.safetensors"
    model = model.with_card(model.card.with_input(1, mean=mean, covariate=name))
    save_model(model, path)
    path.with_suffix(".toml").write_text(model.card.as_toml(), "utf-8")
    loaded = spatialgan.load_model(path)
    assert (loaded.card, loaded.record) == (model.card, model.record)
    assert spatialgan.models.loading.load_card(path.with_suffix(".toml")) == model.card
    np.testing.assert_equal(loaded.network.weights, model.network.weights)


def test_format_1_gives_the_same_samples_and_resumes(town, tmp_path):
    run = Run(shutil.copytree(FIXTURES / "1", tmp_path / "run"))
    samples = read_raster(spatialgan.generate(run.folder, town, tmp_path / "out.tif", samples=2, seed=7).path)
    # As 0.1.0 wrote them, but for counts on a rounding edge, which another processor may put on the other side.
    assert (samples[:, ::2, ::2] != np.load(FIXTURES / "1-samples.npz")["samples"]).mean() < 1e-4
    spatialgan.train(town, run.folder, resume=True, steps=230)
    assert (run.status().state, spatialgan.load_model(run.folder).step) == ("finished", 230)


def test_a_later_format_asks_for_an_upgrade(examples, tmp_path):
    (tmp_path / "m.safetensors").write_bytes(examples["healthy"].read_bytes().replace(b'version\\":1', b'version\\":9'))
    with pytest.raises(ModelError, match="format version 9; upgrade"):
        spatialgan.load_model(tmp_path / "m.safetensors")


def test_background_runs_queue_and_stop(town, tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALGAN_JOBS", "1")
    first = jobs.start_run(town, tmp_path / "first", False, steps=100_000)
    try:
        wait_for(lambda: first.status().step > 0)
        second = jobs.start_run(town, tmp_path / "second", False, steps=20)
        wait_for(lambda: first.status().step > 400)
        assert second.status().state == "queued"
    finally:
        jobs.stop(first)
    wait_for(lambda: (first.status().state, second.status().state) == ("stopped", "finished"))
    assert spatialgan.load_model(first.folder).step == first.status().step
