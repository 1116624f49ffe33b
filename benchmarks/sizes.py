"""The smallest size of each fault that is found in nine worlds of ten, beside a classifier two-sample test.

The peer (Lopez-Paz and Oquab, 2017) gets the same samples, and a limit set on true processes in the same run.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingClassifier

import spatialgan
from benchmarks.faults import FAULTS, planted
from benchmarks.verdicts import saved_samples, subject_of
from spatialgan.data.windows import block_numbers

WORLDS = ("La Mancha, counts", "amounts", "two fields", "Münster, counts", "Münster, rain")
BLOCK, FITTED = 16, 40_000
FALSE_ALARMS = 0.05


def classifier_z(subject, samples):
    """Boosted trees tell the data from a sample by each cell's value, surroundings and covariates; z is over blocks."""
    mosaic = subject.dataset.study.mosaic
    cells, blocks = mosaic.valid, block_numbers(mosaic.valid.shape, BLOCK)[mosaic.valid]
    folds, covariates = (
        np.random.default_rng(0).integers(2, size=blocks.max() + 1)[blocks],
        np.nan_to_num(mosaic.covariates),
    )

    def described(field):
        field = np.where(cells, field, field[:, cells].mean(1)[:, None, None]).astype(np.float32)
        both = np.concatenate([field, covariates])
        near, far = (ndimage.uniform_filter(both, (1, side, side)) for side in (3, 7))
        steps = [np.diff(field, axis=axis, prepend=0) for axis in (1, 2)]
        return np.concatenate([both, near, far, field - near[: len(field)], *steps])[:, cells].T

    real, made, lead = described(mosaic.target), described(samples[0, 0]), np.zeros(len(blocks))
    for fold in (0, 1):
        known = np.flatnonzero(folds != fold)
        known = known[:: 2 * len(known) // FITTED + 1]
        trees = HistGradientBoostingClassifier(learning_rate=0.2, max_iter=30, max_leaf_nodes=15, early_stopping=False)
        trees.fit(np.concatenate([real[known], made[known]]), np.repeat([0, 1], len(known)))
        lead[folds == fold] = np.subtract(*(trees.predict_proba(each[folds == fold])[:, 1] for each in (made, real)))
    sums = np.bincount(blocks, lead - lead.mean())
    return lead.sum() / (np.linalg.norm(sums) + 1e-9)


def run_true(name, seed):
    subject = subject_of(name, seed)
    diagnosis = spatialgan.diagnose(subject.sampler, subject.dataset, seed=seed)
    z = classifier_z(subject, saved_samples(subject.sampler, subject.dataset, seed, 1))
    return {"fault": bool(diagnosis.faults), "fault or note": bool(diagnosis.findings), "z": z}


def run_ladder(fault, count, limit):
    """Each method's smallest size. A size is given up at its second miss, and a method at its first good size."""
    subjects = (subject_of(WORLDS[at % len(WORLDS)], 2000 + at) for at in range(10 * count))
    subjects = (each for each in subjects if planted(each, fault, True))
    subjects, smallest = [next(subjects) for _ in range(count)], {}
    for size in FAULTS[fault].ladder:
        misses = dict.fromkeys({"fault", "fault or note", "classifier"} - set(smallest), 0)
        for subject in subjects:
            hopeful = {method for method, missed in misses.items() if missed <= count // 10}
            sampler, hits = planted(subject, fault, True, size), {}
            if hopeful - {"classifier"}:
                diagnosis = spatialgan.diagnose(sampler, subject.dataset, seed=subject.seed)
                hits["fault"] = FAULTS[fault].kind in [each.kind for each in diagnosis.faults]
                hits["fault or note"] = FAULTS[fault].kind in [each.kind for each in diagnosis.findings]
            if "classifier" in hopeful:
                hits["classifier"] = (
                    classifier_z(subject, saved_samples(sampler, subject.dataset, subject.seed, 1)) > limit
                )
            misses |= {method: misses[method] + (not hits[method]) for method in hopeful}
        smallest |= {method: size for method, missed in misses.items() if missed <= count // 10}
    return {
        "kind": FAULTS[fault].kind,
        **smallest,
        "largest tried": FAULTS[fault].ladder[-1],
        "unit": FAULTS[fault].unit,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=10, help="for each size")
    parser.add_argument("--true", type=int, default=60, help="true processes that set the peer's limit")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    workers = spatialgan.Workers(options.workers)
    jobs = [(WORLDS[at % len(WORLDS)], 3000 + at) for at in range(options.true)]
    true = pd.DataFrame([row for _, row in workers.run(run_true, jobs, seconds_each=2)])
    limit = true.z.quantile(1 - FALSE_ALARMS)
    print(
        f"True processes with a fault {true.fault.mean():.1%}, with a fault or note {true['fault or note'].mean():.1%}"
    )
    print(f"The classifier's z is over {limit:.2f} for {FALSE_ALARMS:.0%} of them", flush=True)
    jobs = [(name, options.worlds, limit) for name, fault in FAULTS.items() if fault.ladder]
    rows = [row for _, row in workers.run(run_ladder, jobs, ordered=True, seconds_each=60)]
    print(
        pd.DataFrame(rows)[["kind", "fault", "fault or note", "classifier", "largest tried", "unit"]].to_string(
            index=False, na_rep="none"
        )
    )


if __name__ == "__main__":
    main()
