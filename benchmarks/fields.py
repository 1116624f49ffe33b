"""Our generator on continuous targets, beside its peers in the same run, on scenes that none of them saw."""

import argparse
import time
from functools import partial, update_wrapper

import numpy as np
import pandas as pd
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

import spatialgan
from benchmarks.common import SHARED
from benchmarks.pix2pix import Training
from spatialgan.data.town import smooth_field
from spatialgan.data.windows import Window
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.device import one_thread

MEMBERS = 16


def scenes_of(dataset):
    return dataset.study.mosaic.tiles([panel.place for panel in dataset.study.panels])


def scores(members, observed):
    """Fair CRPS, and spread over skill."""
    count = len(members)
    spread = np.tensordot(2 * np.arange(count) - count + 1, np.sort(members, 0), 1) / (count * (count - 1))
    ratio = members.var(0, ddof=1).mean() * (1 + 1 / count) / np.square(members.mean(0) - observed).mean()
    return {"crps": (np.abs(members - observed).mean(0) - spread).mean(), "spread / skill": np.sqrt(ratio)}


def for_seconds(step, seconds):
    """CPU seconds on one thread, so that other work on the machine does not count."""
    end = time.process_time() + seconds
    while time.process_time() < end:
        step()


def ours(training, test, seconds, seed, steps=None):
    started, trainer = time.process_time(), Trainer(training, TrainSettings(seed=seed))
    while trainer.step < steps if steps else time.process_time() - started < seconds:
        trainer.advance()
    print(f"ours: {trainer.step:,} steps in {time.process_time() - started:.0f} s of CPU", flush=True)
    sampler, scenes = trainer.generator(), scenes_of(test)
    whole = [Window(0, 0, *scenes.inside.shape[1:])]
    each = (sampler.rates_over(scenes[at], test.names, whole, at, MEMBERS) for at in range(len(scenes.inside)))
    return np.concatenate(list(each), 1)[:, :, 0]


def dressed(model, known, wanted, new):
    """The model's prediction plus whole residual fields from cross-validation."""
    residuals = wanted - cross_val_predict(model, known, wanted, cv=KFold(5))
    drawn = np.random.default_rng(0).integers(len(wanted), size=(MEMBERS, len(new)))
    return model.fit(known, wanted).predict(new) + residuals[drawn]


def whole_field_ridge(training, test, seconds, seed):
    known, new = scenes_of(training), scenes_of(test)
    flat = (part.reshape(len(part), -1) for part in (known.covariates, known.target, new.covariates))
    return dressed(RidgeCV(np.logspace(-1, 4, 11)), *flat).reshape(MEMBERS, *new.inside.shape)


def local_ridge(training, test, seconds, seed):
    """For each coarse cell, on its 5 x 5 neighbours."""
    known, new = scenes_of(training), scenes_of(test)
    members = np.empty((MEMBERS, *new.inside.shape))
    for square in training.grid.whole.squares(4):
        near = square.grown(8).overlap(training.grid.whole)
        given, later = (each.covariates[:, 0, *near.slices][:, ::4, ::4].astype(float) for each in (known, new))
        flat = (part.reshape(len(part), -1) for part in (given, known.target[:, 0, *square.slices], later))
        members[..., *square.slices] = dressed(Ridge(1.0), *flat).reshape(MEMBERS, -1, 4, 4)
    return members


def boosted_trees(training, test, seconds, seed):
    """On neighbourhood means; a member is drawn from the training cells with a similar prediction."""

    def features(scenes):
        means = [ndimage.uniform_filter(scenes.covariates, (1, 1, side, side)) for side in (1, 3, 9, 27)]
        return np.moveaxis(np.concatenate(means, 1), 1, -1).reshape(scenes.inside.size, -1)

    known, new = scenes_of(training), scenes_of(test)
    values = known.target.ravel()
    model = HistGradientBoostingRegressor(min_samples_leaf=200, random_state=seed).fit(features(known), values)
    fitted = model.predict(features(known))
    order = np.argsort(fitted)
    places = np.searchsorted(fitted[order], model.predict(features(new)))
    near = places + np.random.default_rng(seed).integers(-500, 500, (MEMBERS, len(places)))
    return values[order][near.clip(0, len(order) - 1)].reshape(MEMBERS, *new.inside.shape)


def pix2pix(training, test, seconds, seed, tile=64):
    torch.manual_seed(seed)
    random, known = np.random.default_rng(seed), scenes_of(training)
    mean, std = known.covariates.mean((0, 2, 3), keepdims=True), known.covariates.std((0, 2, 3), keepdims=True)
    half = float(known.target.max()) / 2
    stack = torch.from_numpy(np.concatenate([(known.covariates - mean) / std, known.target / half - 1], 1))
    loop = Training(stack.shape[1] - 1)

    def step():
        scene, row, column = random.integers(np.subtract(known.inside.shape, (0, tile, tile)))
        pair = stack[None, scene, :, row : row + tile, column : column + tile]
        loop.step(pair[:, :-1], pair[:, -1:])

    for_seconds(step, seconds)
    with torch.no_grad():
        new = torch.from_numpy((scenes_of(test).covariates - mean) / std)
        return np.stack([(loop.generator(new)[:, 0].numpy() + 1) * half for _ in range(MEMBERS)])


def porous_flow(count, side, seed):
    """Log-permeability, and the steady pressure between 1 on the west side and 0 on the east."""
    random = np.random.default_rng(seed)
    fields = np.stack([smooth_field(random, (side, side), 2.5) for _ in range(count)])
    step, same = sparse.diags([-1.0, 1.0], [0, 1], (side - 1, side)), sparse.identity(side)
    gradient = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)]).tocsr()
    west, east = (np.tile(np.arange(side) == column, side) for column in (0, side - 1))
    pressures = []
    for permeability in np.exp(fields.reshape(count, -1)):
        faces = sparse.diags(2 / (abs(gradient) @ (1 / permeability)))
        system = gradient.T @ faces @ gradient + sparse.diags(2 * permeability * (west | east))
        pressures.append(spsolve(system.tocsc(), 2 * permeability * west).reshape(side, side))
    return spatialgan.dataset_from_arrays({"log permeability": fields}, np.stack(pressures), kind="continuous")


def canopy_folds():
    dataset = spatialgan.load_dataset(SHARED / "data" / "canopy" / "dataset.toml")
    scenes = scenes_of(dataset)

    def part(kept):
        covariates = dict(zip(dataset.names, scenes.covariates[kept].swapaxes(0, 1), strict=True))
        return spatialgan.dataset_from_arrays(covariates, scenes.target[kept], kind="continuous")

    return [(part(np.arange(3) != out), part(np.arange(3) == out)) for out in range(3)]


def uk_folds():
    folder = SHARED / "data" / "uk_temperature"
    return [tuple(spatialgan.load_dataset(folder / f"{name}.toml") for name in ("train", "test"))]


PROBLEMS = {
    "uk": (uk_folds, [local_ridge, whole_field_ridge]),
    "canopy": (canopy_folds, [boosted_trees, pix2pix]),
    "porous": (lambda: [(porous_flow(1000, 32, 0), porous_flow(100, 32, 1))], [whole_field_ridge]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="train ours for so many steps instead; the peers keep their seconds")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    own = update_wrapper(partial(ours, steps=options.steps), ours)
    for name in options.problems:
        folds, peers = PROBLEMS[name]
        with one_thread():
            table = pd.DataFrame(
                {"method": method.__name__, "fold": fold}
                | scores(method(training, test, options.seconds, options.seed), scenes_of(test).target[:, 0])
                for fold, (training, test) in enumerate(folds())
                for method in (own, *peers * (not options.no_peers))
            )
        print(
            name,
            table.pivot_table(index="method", columns="fold", margins=True).iloc[:-1].round(4).to_string(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
