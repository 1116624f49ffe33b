"""Seconds and peak memory of each command, from a Berlin-sized grid to 10,000 x 10,000 cells. Start-up is included."""

import argparse
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.common import measure, write_country

KINDS = ("count", "continuous")


@contextmanager
def dask_cluster():
    """A new one each time, so that its workers' imports are timed too. Gives its address and its workers."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address, [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=int, nargs="*", default=[411, 1300, 10_000])
    parser.add_argument("--kind", choices=KINDS, help="of the target; by default both")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--only-generate", action="store_true", help="leave out check and diagnose")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPATIALGAN_WORKSPACE"] = scratch
        measure("--help", "--help")
        for side in options.sides:
            country = write_country(Path(scratch, str(side)), side)
            for kind in [options.kind] if options.kind else KINDS:
                data, run = country.with_name(f"{kind}.toml"), country.with_name(kind)
                data.write_text(country.read_text().replace("[target]", f'[target]\nkind = "{kind}"'))
                print(f"\n{side:,} x {side:,} cells, {kind}")
                measure(f"train, {options.steps} steps", "train", data, "--out", run, "--steps", options.steps)
                if not options.only_generate:
                    measure("check", "check", data)
                    measure("diagnose", "diagnose", run / "model.safetensors", "--data", data)
                generate = "generate", run, "--data", data, "--overwrite", "--out"
                measure("generate a .tif", *generate, run / "sample.tif")
                measure("generate a .nc", *generate, run / "sample.nc")
                with dask_cluster() as (address, workers):
                    label = "generate a .tif on Dask, with its two workers"
                    measure(label, *generate, run / "sample.tif", "--scheduler", address, beside=workers)


if __name__ == "__main__":
    main()
