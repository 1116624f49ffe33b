"""Seconds to diagnose one loaded model, a folder of 100, the same folder again, and a full-size pix2pix."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import torch

import spatialgan
from benchmarks.common import BERLIN, SHARED, measure
from benchmarks.pix2pix import UNet
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.native import save_model

DATA = BERLIN / "dataset.toml"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPATIALGAN_WORKSPACE"] = scratch
        dataset, folder = spatialgan.load_dataset(DATA), Path(scratch, "checkpoints")
        # Eighty snapshots of a default run and twenty of a faulty one, whose diagnoses also search for a fix.
        for name, count, settings in (("default", 80, {}), ("blind", 20, {"arrangement": "generator-only"})):
            trainer = Trainer(dataset, TrainSettings(**settings))
            for _ in range(count):
                for _ in range(10):
                    trainer.advance()
                save_model(trainer.generator(), folder / f"{name}-{trainer.step}.safetensors")
            model, times = trainer.generator(), []
            for seed in range(6):
                started = time.perf_counter()
                verdict = spatialgan.diagnose(model, dataset, seed=seed).verdict
                times.append(time.perf_counter() - started)
            print(f"one loaded model ({verdict}): first {times[0]:.2f} s, then {statistics.median(times[1:]):.2f} s")
        measure("a folder of 100", "diagnose", folder, "--data", DATA)
        measure("the same again", "diagnose", folder, "--data", DATA)

        large = Path(scratch, "large.pth")
        torch.manual_seed(0)  # the time depends on the verdict, and so on the weights
        torch.save(UNet(8).state_dict(), large)
        card = shutil.copy(SHARED / "checkpoints" / "pix2pix_unet.toml", large.with_suffix(".toml"))
        card.write_text(card.read_text().replace("tile = 64", "tile = 256"))
        measure(
            f"an untrained pix2pix U-Net of {large.stat().st_size / 2**20:.0f} MiB", "diagnose", large, "--data", DATA
        )


if __name__ == "__main__":
    main()
