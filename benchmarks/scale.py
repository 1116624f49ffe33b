"""Seconds and peak memory of each command, from a Berlin-sized grid to 10,000 x 10,000 cells. Start-up is included."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.common import measure, write_country


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=int, nargs="*", default=[411, 1300, 10_000])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPATIALGAN_WORKSPACE"] = scratch
        measure("--help", "--help")
        for side in parser.parse_args().sides:
            folder = Path(scratch, str(side))
            data, model = write_country(folder, side), folder / "run" / "model.safetensors"
            print(f"\n{side:,} x {side:,} cells")
            measure("check", "check", data)
            measure("train, 400 steps", "train", data, "--out", model.parent, "--steps", 400)
            measure("diagnose", "diagnose", model, "--data", data)
            seconds, _ = measure("generate", "generate", model, "--data", data, "--out", folder / "sample.tif")
            print(f"generated {side**2 / seconds / 1e6:.1f} million cells a second")


if __name__ == "__main__":
    main()
