"""Train our own generator into faults, apply the advised settings, and count how many turn healthy."""

import tempfile
from pathlib import Path

import pandas as pd

import spatialgan
from benchmarks.common import BERLIN
from spatialgan.gan.settings import TrainSettings
from spatialgan.workflows.demo import EXAMPLES


def remedy(data, fault, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = spatialgan.train(data, Path(folder, "before"), **EXAMPLES["demo"][fault].settings | {"seed": seed})
        before = after = spatialgan.diagnose(spatialgan.load_model(run.folder), data)
        if before.advice.settings is not None:
            settings = TrainSettings.like(before.training | {"steps": before.step}, before.advice.settings)
            run = spatialgan.train(data, Path(folder, "after"), **settings.model_dump())
            after = spatialgan.diagnose(spatialgan.load_model(run.folder), data)
    return {
        "data": before.dataset,
        "aimed at": fault,
        "before": before.verdict,
        "after": after.verdict,
        "remedy": before.advice.remedy[:40],
    }


def main():
    datasets = ["demo", *([BERLIN / "dataset.toml"] if BERLIN.is_dir() else [])]
    jobs = [(data, fault, seed) for data in datasets for fault in ("flat", "weak", "collapsed") for seed in range(3)]
    print(pd.DataFrame(row for _, row in spatialgan.Workers().run(remedy, jobs, ordered=True)).to_string(index=False))


if __name__ == "__main__":
    main()
