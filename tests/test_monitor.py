"""Diagnosing inside a training loop, and being a good guest in the user's program."""

import os
import random
import subprocess
import sys

import lightning
import numpy as np
import pytest
import pytorch_lightning
import torch
from torch import nn

import spatialgan
from spatialgan.errors import ModelError
from spatialgan.lightning import MonitorCallback
from spatialgan.workflows.history import histories
from tests.making import TOWN_CARD, TownProcess, export_town_process

CONDITION = np.random.default_rng(0).normal(size=(8, 1, 32, 32)).astype("float32")
CARD = {"tile": 32, "inputs": [{"covariate": "a"}]}


@pytest.fixture(scope="module")
def small():
    target = CONDITION + np.random.default_rng(1).normal(size=CONDITION.shape)
    return spatialgan.dataset_from_arrays({"a": CONDITION[:, 0]}, target[:, 0], kind="continuous")


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.utils.spectral_norm(nn.Conv2d(1, 4, 1)), nn.BatchNorm2d(4), nn.Dropout(0.1), nn.Conv2d(4, 1, 1)
        )

    def forward(self, condition):
        return self.layers(condition) + torch.randn_like(condition) + 1e-3 * (random.random() + np.random.rand())  # noqa: NPY002


def seeded_generator():
    lightning.seed_everything(0, verbose=False)
    return Generator()


def test_metrics_and_a_folder_that_triage_shows_by_step(tmp_path, town):
    monitor = spatialgan.Monitor(town, TOWN_CARD, tmp_path)
    good, flat = monitor(TownProcess(), 200), monitor(TownProcess(use=0), 400)
    assert {type(value) for value in (*good.values(), *flat.values())} == {float}
    assert (good["spatialgan/healthy"], flat["spatialgan/healthy"], flat["spatialgan/fault/flat"]) == (1, 0, 1)
    assert (good["spatialgan/gain"], flat["spatialgan/gain"]) == pytest.approx((1, 0), abs=0.15)
    assert good["spatialgan/skill"] == spatialgan.diagnose(TownProcess(), town, TOWN_CARD).scores.skill
    (tmp_path / "step-0000600.diagnosis.json").write_text("{")
    (history,) = histories(spatialgan.triage(tmp_path, town).diagnoses)
    assert [(each.step, each.verdict) for each in history.diagnoses] == [
        (200, "healthy"),
        (400, "flat"),
        (600, "broken"),
    ]


@pytest.mark.parametrize("mode", [None, "train"])
def test_training_goes_exactly_as_it_would_have(tmp_path, monkeypatch, small, mode):
    monkeypatch.chdir(tmp_path)

    def trained(monitor):
        module = seeded_generator()
        module.layers[2].eval()
        optimiser, condition = torch.optim.Adam(module.parameters(), 0.1), torch.tensor(CONDITION)
        for _ in range(2):
            loss = (module(condition) - condition).square().mean()
            monitor(module)  # even between the two passes
            loss.backward()
            optimiser.step()
        return module.state_dict(), [layer.training for layer in module.modules()], module(condition)

    monitor = spatialgan.Monitor(small, CARD | {"mode": mode})
    torch.testing.assert_close(trained(monitor), trained(lambda module: None), rtol=0, atol=0)
    assert [each.step for each in histories(spatialgan.triage(monitor.folder, small).diagnoses)[0].diagnoses] == [0, 1]
    assert f"{mode or 'eval'} mode" in monitor.latest.assumptions[0]


def test_a_wrong_card_is_refused_at_once_but_a_diverged_model_does_not_stop_the_loop(tmp_path, small):
    with pytest.raises(ModelError, match="needs the covariate 'landuse'"):
        spatialgan.Monitor(small, TOWN_CARD)
    assert spatialgan.Monitor(small, CARD, tmp_path)(lambda x: x * torch.nan)["spatialgan/fault/broken"] == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("package", [lightning.pytorch, pytorch_lightning], ids=lambda package: package.__name__)
def test_the_lightning_callback(tmp_path, small, package):
    class Training(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.generator = seeded_generator()

        def training_step(self, batch):
            return (self.generator(batch) - batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    best = package.callbacks.ModelCheckpoint(monitor="spatialgan/skill", mode="max", every_n_train_steps=4)
    logger = package.loggers.CSVLogger(tmp_path)
    callbacks = [MonitorCallback(small, CARD, "generator", every=4), best]
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    trainer = package.Trainer(max_steps=10, callbacks=callbacks, logger=logger, **quiet)
    trainer.fit(Training(), torch.utils.data.DataLoader(torch.tensor(CONDITION), 2))
    (history,) = histories(spatialgan.triage(f"{logger.log_dir}/spatialgan", small).diagnoses)
    assert [each.step for each in history.diagnoses] == [4, 8, 10]
    assert float(best.best_model_score) == pytest.approx(max(each.scores.skill for each in history.diagnoses[:2]))
    assert "spatialgan/gain" in (tmp_path / logger.log_dir / "metrics.csv").read_text()


def test_dir_lists_the_api():
    assert {"diagnose", "diagnose_ensemble", "Monitor", "train"} <= set(dir(spatialgan))
    assert all(getattr(spatialgan, name) for name in dir(spatialgan))


def test_library_calls_write_nothing_to_the_home_folder(tmp_path):
    (home := tmp_path / "home").mkdir()
    export_town_process(tmp_path / "g.onnx")
    script = """if __name__ == "__main__":
        import spatialgan
        run = spatialgan.train("demo", "run", steps=2)
        spatialgan.check("demo")
        spatialgan.generate(run.model_path, "demo", "samples.tif", samples=2)
        spatialgan.triage(["g.onnx", run.model_path], "demo", workers=spatialgan.Workers(1))
        spatialgan.diagnose_ensemble("samples.tif", "demo")
        spatialgan.Monitor("demo", "g.toml")(lambda x: x[:, :1])
    """
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("SPATIALGAN", "XDG"))}
    environment |= {"HOME": str(home), "USERPROFILE": str(home)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert list(home.iterdir()) == []
