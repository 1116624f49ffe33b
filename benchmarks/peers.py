"""Other ways to make the same samples. Each yields (training seconds, samples) at a few points along the way."""

import time

import numpy as np
import torch
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor

from benchmarks.pix2pix import Training
from spatialgan.data.tiles import tiles_over
from spatialgan.data.windows import Window, paste
from spatialgan.gan.blueprint import design_card
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.device import one_thread
from spatialgan.models.encoding import encode

SAMPLES = 32
MOMENTS = (0.2, 0.3, 0.45, 0.7, 1, 1.5, 2.5, 4, 6, 10, 15, 22, 30, 45, 60, 90, 120)


def _channels(dataset):
    scene = dataset.study.mosaic
    return encode(design_card(dataset, scene.valid), scene.tiles([dataset.grid.whole]), dataset.names)[0]


def poisson_regression(dataset, seconds):
    started, scene = time.perf_counter(), dataset.study.mosaic
    features = np.moveaxis(_channels(dataset), 0, -1)
    model = PoissonRegressor(alpha=1e-5, max_iter=300).fit(features[scene.valid], scene.total[scene.valid])
    spent = time.perf_counter() - started
    rates = model.predict(features.reshape(-1, features.shape[-1])).reshape(scene.valid.shape)
    yield spent, np.random.default_rng(0).poisson(rates, (SAMPLES, *rates.shape))


def boosted_trees(dataset, seconds):
    """On neighbourhood means; a sample is drawn from the training cells with a similar prediction."""
    started, scene, channels = time.perf_counter(), dataset.study.mosaic, _channels(dataset)
    features = np.concatenate([ndimage.uniform_filter(channels, (1, side, side)) for side in (1, 3, 9, 27)])
    features, counts = np.moveaxis(features, 0, -1), scene.total[scene.valid]
    model = HistGradientBoostingRegressor(loss="poisson", min_samples_leaf=200, random_state=0)
    predicted = model.fit(features[scene.valid], counts).predict(features.reshape(-1, features.shape[-1]))
    spent = time.perf_counter() - started
    order = np.argsort(predicted[scene.valid.ravel()])
    places = np.searchsorted(predicted[scene.valid.ravel()][order], predicted)
    near = places + np.random.default_rng(0).integers(-500, 500, (SAMPLES, len(places)))
    yield spent, counts[order][near.clip(0, len(order) - 1)].reshape(SAMPLES, *scene.valid.shape)


def _timed(step, sample, seconds, spent):
    for moment in (moment for moment in MOMENTS if spent < moment <= seconds):
        while spent < moment:
            started = time.perf_counter()
            step()
            spent += time.perf_counter() - started
        yield spent, sample()


def ours(dataset, seconds, **settings):
    """Building the trainer, with its features and patches, is on the clock."""
    with one_thread():
        started = time.perf_counter()
        trainer = Trainer(dataset, TrainSettings(**settings))

        def sample():
            return trainer.generator().rates_over(
                dataset.study.mosaic, dataset.names, [dataset.grid.whole], 0, SAMPLES
            )[:, 0, 0]

        yield from _timed(trainer.advance, sample, seconds, time.perf_counter() - started)


def article_recipe(dataset, seconds):
    """Pooled projection, mismatched pairs at full weight and no paired loss, on our own small networks."""
    return ours(dataset, seconds, projection="pooled", mismatch_weight=1, paired_weight=0)


def pix2pix(dataset, seconds, tile=64):
    """On both cores."""
    torch.manual_seed(0)
    scene, random = dataset.study.mosaic, np.random.default_rng(0)
    half = float(np.log1p(scene.total.max())) / 2
    stack = torch.from_numpy(
        np.concatenate([_channels(dataset), [np.log1p(scene.total) / half - 1, scene.valid]]).astype("float32")
    )
    loop = Training(len(stack) - 2)
    corners = np.argwhere(scene.valid[tile // 2 : -tile // 2, tile // 2 : -tile // 2])

    def step():
        row, column = random.choice(corners)
        loop.step(*stack[None, :, row : row + tile, column : column + tile].split([len(stack) - 2, 1, 1], 1))

    @torch.no_grad()
    def sample():
        samples, whole = np.zeros((SAMPLES, *scene.valid.shape), "float32"), Window(0, 0, *scene.valid.shape)
        for window, _ in tiles_over(whole, (tile, tile), whole):
            if scene.cut(window).inside.any():
                raw = loop.generator(stack[(None, slice(-2), *window.within(whole))].expand(SAMPLES, -1, -1, -1))
                paste(torch.expm1((raw[:, 0] + 1) * half).round().numpy(), window, samples, whole)
        return samples

    yield from _timed(step, sample, seconds, 0.0)
