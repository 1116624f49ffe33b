"""Made worlds whose true process is known, and generators that run that process with a planted fault."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spatialgan import Card, dataset_from_arrays
from spatialgan.data.town import smooth_field
from spatialgan.models.card import InputSpec, OutputSpec
from spatialgan.models.encoding import encode
from spatialgan.models.sampler import Sampler

TILE = 64
BANK = 512
SHAPES = {
    "rising": lambda z: 0.8 * np.clip(z, -3, 3),
    "falling": lambda z: -1.3 * np.tanh(z),
    "hump": lambda z: 2.0 * np.exp(-(z**2)),
    "useless": lambda z: 0 * z,
}


@dataclass(frozen=True)
class Kind:
    side: int
    classes: int = 0
    bands: tuple[str, ...] = ()
    mean: float = 2.0
    clumping: float = 0.6  # the standard deviation of the log of the latent field
    reach: float = 1.5
    correlation: float = 0.0
    coarse: int = 1
    ragged: bool = False
    fractional: bool = False
    attributes: int = 1


KINDS = {
    "classes": Kind(128, classes=5),
    "classes and a slope": Kind(192, classes=6, bands=("rising",)),
    "hump": Kind(160, bands=("hump",)),
    "correlated bands": Kind(256, bands=("rising", "hump"), correlation=0.7),
    "sparse": Kind(320, classes=4, bands=("falling",), mean=0.06),
    "twenty classes": Kind(288, classes=20),
    "with a useless band": Kind(160, classes=4, bands=("useless",), reach=3),
    "fractional": Kind(144, bands=("falling", "rising"), mean=300, fractional=True),
    "only Poisson": Kind(96, classes=3, bands=("rising",), clumping=0),
    "coarse band": Kind(256, bands=("rising",), coarse=8),
    "two attributes": Kind(160, classes=5, attributes=2, mean=4),
    "ragged, wide clumps": Kind(300, classes=5, bands=("falling",), ragged=True, reach=5),
}


class World:
    def __init__(self, kind: Kind, seed: int):
        self.kind, self.seed = kind, seed
        random = np.random.default_rng([seed, kind.side, kind.classes, len(kind.bands)])
        shape = (kind.side, kind.side + 24)
        covariates, inputs, forbidden = {}, [], None
        self.effects = random.permutation(np.linspace(-1.4, 1.4, kind.classes)) + random.normal(0, 0.15, kind.classes)
        if kind.classes:
            # Class 0 is a lake.
            fields = [smooth_field(random, shape, 5) + random.normal(0, 0.25) for _ in range(kind.classes)]
            forbidden = smooth_field(random, shape, 6) > 1.6
            covariates["landuse"] = np.where(forbidden, 0, np.argmax(fields, 0) + 1).astype(float)
            inputs.append(InputSpec(covariate="landuse", classes=tuple(range(kind.classes + 1))))
        common = smooth_field(random, shape, 6)
        for name in kind.bands:
            own = smooth_field(random, shape, random.uniform(4, 8))
            cells = kind.correlation**0.5 * common + (1 - kind.correlation) ** 0.5 * own
            cells = cells[:: kind.coarse, :: kind.coarse].repeat(kind.coarse, 0).repeat(kind.coarse, 1)
            spread = 10 ** random.uniform(1, 3)
            covariates[name] = (cells[: shape[0], : shape[1]] + random.uniform(2, 4)) * spread
            inputs.append(InputSpec(covariate=name, mean=covariates[name].mean(), std=covariates[name].std()))
        if kind.ragged:
            outside = smooth_field(random, shape, 25) > 0.6
            covariates = {name: np.where(outside, np.nan, cells) for name, cells in covariates.items()}
        self.card = Card(
            tile=TILE, inputs=tuple(inputs), output=OutputSpec(kind="value" if kind.fractional else "rate")
        )
        self._arrays = {"legends": {"landuse": {}}, "forbidden": forbidden}
        self._covariates = covariates

        blank = dataset_from_arrays(covariates, **self._arrays)
        self.scene = blank.study.mosaic
        self.condition = encode(self.card, self.scene.tiles([blank.grid.whole]), blank.names)
        self.level = 1.0
        self.level = kind.mean / self.mean(self.condition)[0][self.scene.allowed].mean()
        self.bank = smooth_field(random, (BANK, BANK), kind.reach).astype(np.float32)
        latent = np.stack([smooth_field(random, shape, kind.reach) for _ in range(2)])
        rates = self.clumped(self.mean(self.condition)[0], latent)
        self.target = rates if kind.fractional else random.poisson(rates)

    @cached_property
    def dataset(self):
        return dataset_from_arrays(self._covariates, self.target, name=f"world {self.seed}", **self._arrays)

    def land(self, condition):
        return 1 - condition[:, 0] if self.kind.classes else 1.0

    def mean(self, condition, ignored=None):
        """The true expected value, from (tiles, channels, rows, columns)."""
        first = self.kind.classes + 1 if self.kind.classes else 0
        log = np.einsum("c,nchw->nhw", self.effects.astype(np.float32), condition[:, 1:first])
        for index, name in enumerate(self.kind.bands):
            log = log + SHAPES[name](condition[:, first + index]) * (name != ignored)
        return (self.level * np.exp(log) * self.land(condition)).clip(0)

    def clumped(self, mean, latent, clumping=None, shared=0.8):
        """(..., rows, columns) means and (..., 2, rows, columns) normal fields to (..., attributes, rows, columns)."""
        clumping = self.kind.clumping if clumping is None else clumping
        first, second = latent[..., 0, :, :], latent[..., 1, :, :]
        fields = np.stack([first, shared * first + (1 - shared**2) ** 0.5 * second][: self.kind.attributes], -3)
        return mean[..., None, :, :] / self.kind.attributes * np.exp(clumping * fields - clumping**2 / 2)

    def generator(self, mean=None, card=None, **options):
        return Sampler("planted", Planted(self, mean or self.mean, **options), card or self.card)

    def true_curves(self, mean):
        """Gain, amplitude and correlation of a noise-free mean against the truth, by covariate that matters."""
        allowed = self.scene.allowed
        truth, made = (function(self.condition)[0][allowed] for function in (self.mean, mean))
        found = []
        for spec, cells in zip(self.card.inputs, self.scene.covariates[:, allowed], strict=True):
            if spec.covariate != "useless":
                edges = np.unique(cells)[1:] if spec.classes else np.quantile(cells, np.arange(1, 8) / 8)
                level = np.searchsorted(edges, cells, "right")
                o, g = (
                    (np.bincount(level, each) / np.bincount(level))[level] / each.mean() - 1 for each in (truth, made)
                )
                gain, amplitude = (o @ g) / (o @ o), np.sqrt((g @ g) / (o @ o))
                found.append((gain, amplitude, gain / (amplitude + 1e-12)))
        return np.array(found).T


@dataclass(frozen=True)
class Planted:
    """A `Network` that runs a world's process around any mean."""

    world: World
    mean: object
    clumping: float | None = None
    shared: float = 0.8
    white: bool = False
    finish: object = None
    margin: int = 0

    def run(self, condition, seed, draws, margin=0):
        random = np.random.default_rng(seed)
        shape = (draws, len(condition), 2)
        rows, columns = random.integers(BANK - TILE, size=(2, *shape))
        latent = np.lib.stride_tricks.sliding_window_view(self.world.bank, (TILE, TILE))[rows, columns]
        latent = random.standard_normal(latent.shape, np.float32) if self.white else latent
        with np.errstate(over="ignore", invalid="ignore"):
            rates = self.world.clumped(self.mean(condition), latent, self.clumping, self.shared).astype(np.float32)
        return self.finish(rates, random) if self.finish else rates


def planted_faults(world, random):
    """Yield (what was done, the right verdict, the generator). A shape is planted only where the world allows it."""
    mean, level, kind = world.mean, world.kind.mean, world.kind

    def mixed(share):
        return lambda c: (share * mean(c) + (1 - share) * level * world.land(c)).clip(0)

    yield "the true process", "healthy", world.generator()
    yield "a little too weak", "healthy", world.generator(mixed(random.uniform(0.8, 0.95)))
    factor = random.choice([0.4, 3.0])
    yield "a wrong level", "healthy", world.generator(lambda c: factor * mean(c))
    yield "a constant", "flat", world.generator(lambda c: level + 0 * mean(c))
    yield "a constant behind a mask", "flat", world.generator(mixed(0))
    yield "mostly a constant", "weak", world.generator(mixed(random.uniform(0.22, 0.4)))
    if len(world.true_curves(mean)[0]) > 1:
        unused = world.generator(lambda c: mean(c, ignored=kind.bands[-1]))
        if world.true_curves(unused.network.mean)[0].min() > -0.05:
            yield "one band unused", "weak", unused
    inverse = random.choice(
        [lambda c: level**2 / (mean(c) + 0.1 * level), lambda c: (2 * level - mean(c)).clip(0.02 * level)]
    )
    yield "turned over", "inverted", world.generator(lambda c: inverse(c) * world.land(c))
    for power in (2, 3):
        if world.true_curves(lambda c, power=power: mean(c) ** power)[0].max() > 1.8:
            scale = level / (mean(world.condition) ** power)[0][world.scene.allowed].mean()
            yield (
                "raised to a power",
                "exaggerated",
                world.generator(lambda c, power=power, scale=scale: scale * mean(c) ** power),
            )
            break
    for _ in range(300):
        other = _random_relation(world, random)
        _, amplitude, correlation = world.true_curves(other)
        if (np.abs(correlation) < 0.2).all() and (amplitude > 0.5).all():
            yield "another relation", "unrelated", world.generator(other)
            break
    quiet = world.generator(clumping=kind.clumping * random.uniform(0, 0.12))
    yield ("little noise", "collapsed", quiet) if kind.clumping else ("Poisson draws only", "healthy", quiet)
    yield (
        "no noise",
        "collapsed",
        world.generator(card=world.card.model_copy(update={"output": OutputSpec()}), clumping=0),
    )
    yield "NaN", "broken", world.generator(lambda c: np.nan * mean(c))


def _random_relation(world, random):
    classes = world.kind.classes
    effects = random.normal(0, 1, classes).astype(np.float32)
    waves = random.uniform([2, 0], [4, 2 * np.pi], (len(world.kind.bands), 2))

    def relation(condition):
        log = np.einsum("c,nchw->nhw", effects, condition[:, 1 : classes + 1])
        for index, (frequency, phase) in enumerate(waves):
            log = log + 1.2 * np.sin(frequency * condition[:, classes + bool(classes) + index] + phase)
        return np.exp(log) * world.land(condition)

    scale = world.kind.mean / relation(world.condition)[0][world.scene.allowed].mean()
    return lambda condition: scale * relation(condition)


def data_path_faults(world, random):
    """Yield (its kind, the covariates that may be named, the generator): the true process under a wrong card."""
    card, inputs = world.card, world.card.inputs
    everything = [spec.covariate for spec in inputs]
    if world.kind.classes:
        classes = list(inputs[0].classes)
        # Two classes that differ; swapping near-equal ones would be no fault to speak of.
        ranked = np.argsort(world.effects) + 1
        third = max(1, len(ranked) // 3)
        low, high = random.choice(ranked[:third]), random.choice(ranked[-third:])
        swapped = [{low: high, high: low}.get(code, code) for code in classes]
        for order in (swapped, classes[::-1], classes[1:] + classes[:1], random.permutation(classes)):
            if list(order) != classes:
                yield (
                    "class order",
                    ["landuse"],
                    world.generator(card=card.with_input(0, classes=tuple(map(int, order)))),
                )
    useful = [index for index, spec in enumerate(inputs) if not spec.classes and spec.covariate != "useless"]
    if useful:
        index = random.choice(useful)
        spec = inputs[index]
        if spec.covariate != "hump":  # a hump is its own mirror image
            yield "sign", [spec.covariate], world.generator(card=card.with_input(index, std=-spec.std))
        yield "standardisation", [spec.covariate], world.generator(card=card.with_input(index, mean=0.0, std=1.0))
        yield "standardisation", [spec.covariate], world.generator(card=card.with_input(index, standardise="per-tile"))

        def wants_raw(condition):
            condition = condition.copy()
            channel = sum(each.channels for each in inputs[:index])
            condition[:, channel] = (condition[:, channel] - spec.mean) / spec.std
            return world.mean(condition)

        yield "standardisation", [spec.covariate], world.generator(wants_raw)
    if len(inputs) > 1:
        yield "band order", everything, world.generator(card=card.model_copy(update={"inputs": inputs[::-1]}))
    for turn in (lambda c: c[..., ::-1, :], lambda c: c[..., ::-1], lambda c: c.swapaxes(-1, -2)):
        yield "orientation", everything, world.generator(lambda c, turn=turn: world.mean(turn(c)))


def check_faults(world):
    """Yield (the check that must fail, the generator)."""
    kind, as_value = world.kind, world.card.model_copy(update={"output": OutputSpec()})
    if kind.classes:
        yield "forbidden", world.generator(lambda c: world.mean(c) + 0.2 * kind.mean * c[:, 0])
    yield "total", world.generator(lambda c: 1.6 * world.mean(c))

    def heaped(rates, random):
        return (
            4 * random.poisson(rates / 4).astype(np.float32)
            if not kind.fractional
            else rates * 2 * (random.random(rates.shape) < 0.5)
        )

    yield "histogram", world.generator(card=as_value, finish=heaped)
    if kind.clumping:
        yield "clustering", world.generator(white=True)
    if kind.attributes > 1:
        yield "correlation", world.generator(shared=-0.5)
    if kind.mean > 1:
        yield (
            "calibration",
            world.generator(card=as_value, finish=lambda rates, _: rates.mean(0, keepdims=True) + 0 * rates),
        )

        def copied(rates, random):
            tiles = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(world.target), (TILE, TILE), (1, 2))
            rows, columns = (random.integers(size, size=rates.shape[:2]) for size in tiles.shape[1:3])
            return np.moveaxis(tiles[:, rows, columns], 0, 2).astype(np.float32)

        yield "copying", world.generator(finish=copied)


def signal_free_world(seed):
    """A clumped target and a smooth covariate that has nothing to do with it."""
    random = np.random.default_rng(seed)
    kind = Kind(int(random.choice([96, 128, 192])), bands=("useless",), mean=random.choice([0.2, 3]), clumping=1.0)
    return World(replace(kind, reach=random.uniform(2, 10)), seed)
