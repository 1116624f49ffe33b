"""Sampler quality on held-out blocks of real data, scored by ../shared/tools/score_ensemble.py.

`scores` trains with the defaults through the commands; `race` runs the peers beside our trainer and plots them.
"""

import argparse
import runpy
import tempfile
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

import spatialgan
from benchmarks import peers
from benchmarks.common import SHARED, measure

PEERS = {
    "spatialgan": (peers.ours, 120),
    "Poisson regression": (peers.poisson_regression, 0),
    "boosted trees": (peers.boosted_trees, 0),
    "pix2pix": (peers.pix2pix, 120),
    "the article's recipe": (peers.article_recipe, 120),
}


def scorer(place):
    tool, folder = runpy.run_path(str(SHARED / "tools" / "score_ensemble.py")), SHARED / "data" / place
    target, training = (tool["read"](folder / name)[0] for name in ("buildings.tif", "buildings_train.tif"))
    held_out = pd.notna(target) & pd.isna(training)
    return tool["read"], lambda samples: tool["score"](samples.astype("float32"), target, held_out)


def scores(options):
    for place in ("berlin", "muenster"):
        (read, score), data, rows = scorer(place), SHARED / "data" / place / "holdout.toml", []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder:
                run, samples = Path(folder, "run"), Path(folder, "samples.tif")
                measure(
                    f"train {place}, seed {seed}",
                    "train",
                    data,
                    "--out",
                    run,
                    "--seconds",
                    options.seconds,
                    "--seed",
                    seed,
                )
                spatialgan.generate(run, data, samples, samples=peers.SAMPLES)
                rows.append(score(read(samples)))
        table = pd.DataFrame(rows)
        print(pd.concat([table, table.median().to_frame("median").T]).to_string(), flush=True)


def race(options):
    dataset, score = spatialgan.load_dataset(SHARED / "data" / "berlin" / "holdout.toml"), scorer("berlin")[1]
    allowed = ~dataset.study.mosaic.forbidden
    table = pd.DataFrame(
        {"method": name, "seconds": round(spent, 2)} | score(samples * allowed)
        for name, (method, seconds) in PEERS.items()
        for spent, samples in method(dataset, seconds)
    )
    print(table.to_string(index=False))
    ours = table[table.method == "spatialgan"]
    best = table.loc[table[table.method.isin(["pix2pix", "the article's recipe"])].crps_4.idxmin()]
    matched = ours[ours.crps_4 <= best.crps_4].seconds.min()
    print(f"The best GAN peer, {best.method}, reached {best.crps_4} after {best.seconds} s; we did after {matched} s.")
    print(f"We reached 1.40 after {ours[ours.crps_4 <= 1.4].seconds.min()} s.")
    lines = [go.Scatter(name=name, x=rows.seconds, y=rows.crps_4) for name, rows in table.groupby("method", sort=False)]
    figure = go.Figure(lines, {"xaxis": {"type": "log", "title": "seconds of training"}, "yaxis": {"title": "crps_4"}})
    figure.update_layout(template="plotly_white").write_html(options.plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "race"])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--plot", default=Path(tempfile.gettempdir(), "race.html"))
    options = parser.parse_args()
    {"scores": scores, "race": race}[options.part](options)


if __name__ == "__main__":
    main()
