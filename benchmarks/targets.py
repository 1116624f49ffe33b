"""Made targets of the kinds that users bring, for our own generator. Each takes a seed."""

from functools import partial

import numpy as np

from spatialgan import dataset_from_arrays
from spatialgan.data.town import smooth_field

continuous = partial(dataset_from_arrays, kind="continuous")


def fields(seed, scenes, side):
    """A function from a grain's width to a stack of fresh smooth fields."""
    random = np.random.default_rng(seed)
    return lambda width: np.stack([smooth_field(random, (side, side), width) for _ in range(scenes)])


def coarse(cells, factor):
    return cells.reshape(*cells.shape[:-2], cells.shape[-2] // factor, factor, -1, factor).mean((-3, -1))


def rain(seed):
    field = fields(seed, 200, 48)
    amounts = 4 * (field(6) + 0.5 * field(1.2) - 0.3).clip(0) ** 2
    return continuous({"coarse": coarse(amounts, 4)}, amounts)


def forecast(seed):
    field = fields(seed, 200, 48)
    fronts = field(7)
    amounts, foretold = (
        4 * (fronts + each - 0.5).clip(0) ** 2 for each in (0.4 * (field(4) + field(1.2)), 0.3 * field(5))
    )
    return continuous({"forecast": coarse(foretold, 8)}, amounts)


def wind(seed):
    field = fields(seed, 300, 32)
    east, south = np.gradient(5 * field(5) + 0.6 * field(1.5), axis=(1, 2))
    return continuous({"u": coarse(east, 4), "v": coarse(-south, 4)}, np.stack([east, -south], 1))


def large_scenes(seed):
    field = fields(seed, 40, 160)
    warmth = 280 + 3 * field(12) + field(3) + 0.3 * field(1) + 0.7 * field(1.2)[0]
    return continuous({"coarse": coarse(warmth, 4)}, warmth)


def smog(seed):
    field = fields(seed, 1, 256)
    towns, roads = field(10)[0], field(3)[0]
    return continuous({"towns": towns, "roads": roads}, np.exp(2 + 0.9 * towns + 0.4 * roads + 0.6 * field(2)[0]))


def count_stack(seed):
    field = fields(seed, 60, 48)
    weather = field(6)
    counts = np.random.default_rng(seed).poisson(np.exp(0.8 * field(1.5)[0] + 0.6 * weather + 0.3 * field(2)))
    return dataset_from_arrays({"weather": weather}, counts, kind="count")


def census(seed):
    field = fields(seed, 1, 240)
    lights = field(2)[0]
    people = np.random.default_rng(seed).poisson(np.exp(field(12)[0] + 0.7 * lights + 0.5 * field(1.5)[0]))
    return dataset_from_arrays({"lights": lights, "totals": 64 * coarse(people, 8)}, people, kind="count")


def class_stack(seed):
    field = fields(seed, 80, 48)
    wet, steep = field(5), field(8)
    scores = [1.5 * wet + field(2), 1.5 * steep + field(2), field(2) - wet, field(2) - 0.5]
    return dataset_from_arrays({"wet": wet, "steep": steep}, np.argmax(scores, 0), kind="categorical")


TARGETS = {each.__name__: each for each in (rain, forecast, wind, large_scenes, smog, count_stack, census, class_stack)}
