"""How often the verdict and the first finding are right, on true processes and trained networks with planted faults.

Thresholds were set with --tuning. The default run uses other worlds, other seeds and other ways of making each fault.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

import spatialgan
from benchmarks.common import BERLIN, SHARED
from benchmarks.faults import FAULTS, Subject, planted
from benchmarks.worlds import KINDS, REPORTED, TILE, TUNING, World, signal_free_world
from spatialgan.data.tiles import tiles_over
from spatialgan.data.windows import paste
from spatialgan.workflows import demo

TRUE = "no fault"
NETWORKS = {
    "network on the town": lambda: (demo.FOLDER / "examples" / "healthy" / "model.safetensors", "demo"),
    "network on Berlin": lambda: (SHARED / "checkpoints" / "healthy.onnx", BERLIN / "dataset.toml"),
}


def subject_of(name, seed):
    if name in NETWORKS:
        model, data = NETWORKS[name]()
        return Subject(spatialgan.load_model(model), spatialgan.load_dataset(data), seed=seed)
    world = World(KINDS[name], seed)
    return Subject(world.sampler(), world.dataset, world, seed)


def saved_samples(sampler, dataset, seed, members=8):
    """(member, scene, band, row, column), made tile by tile as a user would."""
    whole, scenes = dataset.grid.whole, []
    tiles = list(tiles_over(whole, (TILE, TILE), whole))[::-1]
    for scene in range(len(dataset.scenes)):
        cells = dataset.read(whole, scene).tiles([tile.window for tile in tiles])
        rates = sampler.masked(sampler.rates(cells, dataset.names, 1000 * seed + scene, members), cells)
        samples = sampler.samples(rates, [seed, scene])
        scenes.append(np.zeros((members, samples.shape[2], *whole[2:]), np.float32))
        for at, tile in enumerate(tiles):
            paste(samples[:, at], tile.window, scenes[-1], whole)
    return np.stack(scenes, 1)


def run_world(name, seed, faults, second=True, as_samples=False):
    subject, rows = subject_of(name, seed), []
    for fault in faults:
        sampler = subject.sampler if fault == TRUE else planted(subject, fault, second)
        if sampler is None or (as_samples and fault != TRUE and FAULTS[fault].needs_model):
            continue
        if as_samples:
            samples = saved_samples(sampler, subject.dataset, seed)
            diagnosis = spatialgan.diagnose_ensemble(samples, subject.dataset, seed=seed)
        else:
            diagnosis = spatialgan.diagnose(sampler, subject.dataset, seed=seed)
        target, first = subject.dataset.target, diagnosis.faults[0].kind if diagnosis.faults else None
        group = "stacks" if len(subject.dataset.scenes) > 1 else target.kind if subject.world else "trained networks"
        rows.append(
            {
                "world": name,
                "seed": seed,
                "group": "saved samples" if as_samples else group,
                "fault": fault,
                "quiet": fault != TRUE and FAULTS[fault].quiet,
                "verdict": diagnosis.verdict,
                "first": first,
                "right": first == (None if fault == TRUE else FAULTS[fault].kind),
                "said": f"{sampler.name}: {[each.kind for each in diagnosis.faults]} {diagnosis.finding}",
                "diagnosis": diagnosis,
            }
        )
    return rows


def run_signal_free(seed):
    world = signal_free_world(seed)
    covariate = spatialgan.check(world.dataset, seed).covariates[0]
    verdict = spatialgan.diagnose(world.sampler(), world.dataset).verdict
    return {"usable": covariate.usable, "article": covariate.article_usable, "verdict": verdict}


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({np.mean(hits):.1%})" if len(hits) else "–"


def summary(table):
    true, faulty = table[table.fault == TRUE], table[table.fault != TRUE]
    return {
        "quiet faults called healthy": share(faulty[faulty.quiet].verdict == "healthy"),
        "first finding right": share(faulty.right),
        "true with a fault": share(~true.right),
        "true inconclusive": share(true.verdict == "inconclusive"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--seeds", type=int, default=2, help="worlds of each kind with faults")
    parser.add_argument("--true", type=int, default=8, help="more worlds of each kind, with the true process alone")
    parser.add_argument("--nulls", type=int, default=100, help="worlds whose covariate is useless")
    parser.add_argument("--worlds", nargs="*")
    parser.add_argument("--faults", nargs="*", default=[TRUE, *FAULTS])
    parser.add_argument("--no-samples", action="store_true")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    first = options.first_seed or (1 if options.tuning else 1000)
    names = options.worlds or ([*TUNING] if options.tuning else [*REPORTED, *NETWORKS])
    seeds, second = range(first, first + options.seeds), not options.tuning
    jobs = [(name, seed, options.faults, second) for name in names for seed in seeds]
    jobs += [(name, seeds.stop, options.faults, second, True) for name in names[::2] if not options.no_samples]
    more = range(seeds.stop + 1, seeds.stop + 1 + options.true)
    jobs += [(name, seed, [TRUE], second, seed % 4 == 0) for name in names for seed in more]
    workers = spatialgan.Workers(options.workers)
    table = pd.DataFrame([row for _, rows in workers.run(run_world, jobs, seconds_each=5) for row in rows])

    print(
        pd.DataFrame(
            {"all": summary(table)} | {name: summary(rows) for name, rows in table.groupby("group")}
        ).T.to_string()
    )
    faulty = table[table.fault != TRUE].groupby("fault", sort=False)
    print(
        faulty.agg(first_right=("right", share), healthy=("verdict", lambda each: share(each == "healthy"))).to_string()
    )
    nulls = pd.DataFrame(
        [row for _, row in workers.run(run_signal_free, [(first * 1000 + at,) for at in range(options.nulls)])]
    )
    if len(nulls):
        print("useless covariates called usable", share(nulls.usable), "by the 0.02 rule", share(nulls.article))
        print("a model that ignores them is", dict(Counter(nulls.verdict)))
    print("\nMisses")
    for row in (
        table[~table.right | ((table.fault == TRUE) & (table.verdict != "healthy"))].sort_values("fault").itertuples()
    ):
        print(f"- {row.fault} | {row.world} {row.seed} ({row.group}): {row.verdict}. {row.said}")


if __name__ == "__main__":
    main()
