"""How often the default model is healthy. Each run has its own seed of training and of diagnosis."""

import argparse
import tempfile

import pandas as pd

import spatialgan
from benchmarks.common import SHARED
from benchmarks.targets import TARGETS

PLACES = ["demo", *(place for place in ("berlin", "muenster", "sao_miguel") if (SHARED / "data" / place).is_dir())]


def run(place, seed):
    source = place if place.startswith("demo") else SHARED / "data" / place / "dataset.toml"
    dataset = TARGETS[place](seed) if place in TARGETS else spatialgan.load_dataset(source)
    with tempfile.TemporaryDirectory() as folder:
        diagnosis = spatialgan.diagnose(spatialgan.train(dataset, folder, seed=seed).model_path, dataset, seed=seed)
    total = next(each for each in (*diagnosis.findings, *diagnosis.checks) if each.kind == "total")
    return {
        "place": place,
        "seed": seed,
        "verdict": diagnosis.verdict,
        "faults": ", ".join(fault.kind for fault in diagnosis.faults),
        "held_out": diagnosis.scores.held_out,
        "spread_skill": round(diagnosis.scores.spread_skill, 2),
        "total": round(total.size.value, 3),
        "skill": round(diagnosis.scores.skill, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", default=PLACES, help=f"also {', '.join(TARGETS)}")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--workers", type=int)
    options, rows = parser.parse_args(), []
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    jobs = [(place, seed) for seed in seeds for place in options.places]
    for _, row in spatialgan.Workers(options.workers).run(run, jobs, ordered=True, seconds_each=15):
        rows.append(row)
        print(row, flush=True)
    table = pd.DataFrame(rows).assign(healthy=lambda runs: runs.verdict == "healthy").groupby("place", sort=False)
    spans = ["min", "median", "max"]
    print(table.agg({"seed": "size", "healthy": "sum", "spread_skill": spans, "total": spans}).to_string())


if __name__ == "__main__":
    main()
