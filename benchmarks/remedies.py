"""Train docs/pix2pix_loop.py into each fault, apply exactly the lines that its diagnosis prints, and train it again."""

import argparse
import re
from pathlib import Path

import pandas as pd

import spatialgan
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS
from spatialgan.models.device import one_thread

LOOP = Path(__file__).parents[1] / "docs" / "pix2pix_loop.py"
BLIND = """\
netD = Discriminator(output_nc)
pred_real = netD(patches()[1])
pred_fake = netD(fake_B.detach())
pred_G = netD(fake_B)
"""
NOISY = "from spatialgan.gan.pieces import WithNoise\nnetG = WithNoise(Generator(input_nc + 3, output_nc))\n"
# What each faulty loop has in place of the example's lines.
FAULTS = {
    "flat": BLIND + NOISY + "loss_G_L1 = 0",
    "weak": BLIND + NOISY + "loss_G_L1 = 0.04 * nn.functional.l1_loss(fake_B, real_B)",
    "collapsed": "",
    "blurred": "",
    "tile-normalised": "norm_layer = nn.InstanceNorm2d",
    "checkerboard": NOISY + "loss_G_L1 = 0\nlr = 2e-4",
}


def applied(source, code):
    """Follow a remedy's instructions to the letter."""
    for line in code.splitlines():
        if line.startswith("from "):
            source = source.replace("import spatialgan\n", f"import spatialgan\n{line}\n", 1)
        elif not line.startswith("#"):
            names, operator = re.match(r"([\w, ]+?) (\+?=) ", line).groups()
            old = re.search(rf"^( *){names} = .*$", source, re.MULTILINE)
            kept = f"{old[0]}\n" * (operator == "+=")
            source = f"{source[: old.start()]}{kept}{old[1]}{line}{source[old.end() :]}"
    return source


def trained(source):
    names = {"__name__": "loop"}
    with one_thread():
        exec(source, names)
    return names


def diagnosed(source):
    loop = trained(source)
    return spatialgan.diagnose(loop["netG"], loop["data"], loop["card"], seed=loop["seed"])


def trial(fault, seed):
    source = applied(LOOP.read_text(), f"seed = {seed}\n{FAULTS[fault]}".strip())
    before = diagnosed(source)
    row = {"aimed at": fault, "seed": seed, "before": ", ".join(dict.fromkeys(each.kind for each in before.faults))}
    if not (finding := next((each for each in before.faults if each.kind == fault and each.code), None)):
        return row
    after = diagnosed(applied(source, finding.code))
    left = list(dict.fromkeys(each.kind for each in after.faults))
    # Trading one wrong response for another is no cure.
    gone = not {fault, "broken", "blank", *(CONDITION_FAULTS if fault in CONDITION_FAULTS else ())} & set(left)
    return row | {"after": ", ".join(left), "gone": gone}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", default=list(FAULTS), help=", ".join(FAULTS))
    parser.add_argument("--runs", type=int, default=10, help="with the fault; up to three times as many are tried")
    parser.add_argument("--first-seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    for fault in options.faults:
        for seed in range(options.first_seed, options.first_seed + 3 * options.runs):
            rows.append(trial(fault, seed))
            print(rows[-1], flush=True)
            if sum(row["aimed at"] == fault and "gone" in row for row in rows) == options.runs:
                break
    table = pd.DataFrame(rows, columns=["aimed at", "gone"]).groupby("aimed at", sort=False).gone
    print(table.agg(trained="size", had_the_fault="count", gone="sum").to_string())


if __name__ == "__main__":
    main()
