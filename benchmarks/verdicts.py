"""How often verdicts, data-path fixes, checks and the signal test are right, on worlds with planted truths.

Thresholds were set on seeds below 100. The figures in the docs come from the default seeds, which were not.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

import spatialgan
from benchmarks.worlds import KINDS, TILE, World, check_faults, data_path_faults, planted_faults, signal_free_world
from spatialgan.data.windows import Window
from spatialgan.diagnostics.verdicts import VERDICTS
from spatialgan.models.encoding import encode


def article_verdict(diagnosis, generator):
    """The article's rules on the covariate that matters most, read as generously as they allow."""
    if diagnosis.conditioning is None:
        return "broken"
    found = max(diagnosis.conditioning.covariates, key=lambda each: each.effect)
    observed = np.array(found.response.observed.mean)
    if not found.article.spread_passes:
        return "flat"
    if not found.article.spearman_passes:
        return "inverted" if found.article.spearman < 0 else "unrelated"
    if found.article.spread < 0.5 * np.ptp(observed) / observed.mean():
        return "weak"
    samples_vary = diagnosis.conditioning.noise.has_source or generator.card.output.kind == "rate"
    return "healthy" if samples_vary else "collapsed"


def is_sound(world, generator, card):
    """Whether the network under this card really has the true relation: 95% of it explained, whatever the level."""
    tiles = world.scene.tiles(list(Window(0, 0, world.kind.side, world.kind.side).squares(TILE)))
    truth, made = (
        mean(encode(each, tiles, world.dataset.names))[tiles.allowed]
        for mean, each in ((world.mean, world.card), (generator.network.mean, card))
    )
    return np.mean((made / made.mean() - truth / truth.mean()) ** 2) < 0.05 * np.var(truth / truth.mean())


def _row(world, name, part, planted, truth, generator, found):
    fix = found.data_path_fix
    return {
        "world": name,
        "seed": world.seed,
        "part": part,
        "planted": planted,
        "truth": truth,
        "verdict": found.verdict,
        "article": article_verdict(found, generator),
        "failed": found.failed_checks,
        "fix": fix and (fix.kind, fix.covariate, fix.change),
        "sound": bool(fix) and is_sound(world, generator, fix.card),
        "evidence": " ".join(found.evidence),
    }


def run_world(name, seed, parts=("verdict", "data path", "check")):
    world, random = World(KINDS[name], seed), np.random.default_rng(seed)
    cases = {
        "verdict": lambda: planted_faults(world, random),
        "data path": lambda: data_path_faults(world, random),
        "check": lambda: ((check, check, generator) for check, generator in check_faults(world)),
        "true process": lambda: [("the true process", "healthy", world.generator())],
    }
    return [
        _row(world, name, part, planted, truth, generator, spatialgan.diagnose(generator, world.dataset, seed=seed))
        for part in parts
        for planted, truth, generator in cases[part]()
    ]


def run_signal_free(seed):
    world = signal_free_world(seed)
    found = spatialgan.check(world.dataset, seed).covariates[0]
    verdict = spatialgan.diagnose(world.generator(), world.dataset).verdict
    return {"usable": found.usable, "article": found.article_usable, "derived": found.looks_derived, "verdict": verdict}


def is_named(row):
    return bool(row["fix"]) and row["fix"][0] == row["planted"] and row["fix"][1] in row["truth"]


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({np.mean(hits):.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=4, help="worlds of each kind")
    parser.add_argument("--nulls", type=int, default=400)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    more_seeds = range(seeds.stop, seeds.stop + 4 * options.seeds)
    jobs = [(name, seed) for name in KINDS for seed in seeds]
    jobs += [(name, seed, ("true process",)) for name in KINDS for seed in more_seeds]
    table = pd.DataFrame([row for _, rows in spatialgan.Workers().run(run_world, jobs) for row in rows])
    table["fix"] = table.fix.map(lambda fix: fix if isinstance(fix, tuple) else None)
    verdicts, paths, checks = (table[table.part == part] for part in ("verdict", "data path", "check"))

    for column in ("verdict", "article"):
        matrix = pd.crosstab(verdicts.truth, verdicts[column])
        print(
            matrix.loc[
                [v for v in VERDICTS if v in matrix.index], [v for v in VERDICTS if v in matrix.columns]
            ].to_string()
        )
        print(f"{column}: right {share(verdicts.truth == verdicts[column])}")
        healthy = table[table.truth == "healthy"][column]
        print(f"healthy models condemned {share(~healthy.isin(['healthy', 'inconclusive']))}", end="; ")
        print(f"inconclusive {share(healthy == 'inconclusive')}\n")
    named = paths.apply(is_named, axis=1)
    print("data-path faults named", share(named), {kind: share(hits) for kind, hits in named.groupby(paths.planted)})
    others = table[table.part != "data path"]
    false = others.fix.notna() & ~others.sound
    print(
        "fixes offered to other models", share(others.fix.notna()), "; that do not give the true relation", share(false)
    )
    caught = checks.apply(lambda row: row.truth in row.failed, axis=1)
    print("checks that caught their fault", {check: share(hits) for check, hits in caught.groupby(checks.truth)})
    true = table[table.planted == "the true process"]
    print("false alarms on the true process", share(true.failed.map(bool)), Counter(true.failed.sum()))

    null_seeds = [(options.first_seed * 1000 + number,) for number in range(options.nulls)]
    nulls = pd.DataFrame([row for _, row in spatialgan.Workers().run(run_signal_free, null_seeds)])
    if len(nulls):
        print("useless covariates called usable", share(nulls.usable), "by the 0.02 rule", share(nulls.article))
        print("called derived", share(nulls.derived), "; a model that ignores them is", Counter(nulls.verdict))

    print("\nMisses")
    misses = [verdicts[verdicts.truth != verdicts.verdict], true[true.verdict != "healthy"], paths[~named]]
    for row in pd.concat([*misses, others[false], checks[~caught]]).itertuples():
        print(f"- {row.world} {row.seed}, {row.planted}: {row.verdict}, {row.failed}, fix {row.fix}. {row.evidence}")


if __name__ == "__main__":
    main()
