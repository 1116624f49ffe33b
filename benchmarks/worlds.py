"""Worlds whose true process is known: made or real covariates, and a target of any kind drawn from that process."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from benchmarks.common import SHARED
from spatialgan import Card, dataset_from_arrays, load_dataset
from spatialgan.data.town import smooth_field
from spatialgan.data.windows import block_sum
from spatialgan.models.card import InputSpec, OutputSpec
from spatialgan.models.encoding import encode
from spatialgan.models.sampler import Sampler

TILE, BANK, FACTOR = 64, 512, 4
CODES = np.array([10, 20, 30], np.float32)
SHAPES = {
    "rising": lambda z: 0.7 * np.clip(z, -2.5, 2.5),
    "falling": lambda z: -1.1 * np.tanh(z),
    "hump": lambda z: 1.8 * np.exp(-(z**2)),
    "useless": lambda z: 0 * z,
}


@dataclass(frozen=True)
class Kind:
    side: int = 0
    classes: int = 0
    bands: tuple[str, ...] = ()  # the shape of each continuous covariate's effect
    region: str | None = None  # real covariates, from the shared data
    target: str = "count"  # or amount, field, rain, classes
    mean: float = 2.0
    clumping: float = 0.6  # the standard deviation of the latent field
    reach: float = 1.5
    correlation: float = 0.0
    ragged: bool = False
    outputs: int = 1
    scenes: int = 0
    downscaling: bool = False
    interaction: float = 0.7
    neighbourhood: float = 0.8


# Thresholds were set on these, with seeds under 100 ...
TUNING = {
    "classes and a slope": Kind(192, 6, ("rising",)),
    "Berlin, counts": Kind(region="berlin", bands=("falling", "useless")),
    "correlated": Kind(256, bands=("rising", "hump"), correlation=0.6),
    "only Poisson": Kind(192, 3, ("rising",), clumping=0),
    "two bands": Kind(192, 5, ("falling",), outputs=2, mean=4),
    "field": Kind(192, 5, ("rising",), target="field"),
    "rain": Kind(256, 4, ("falling",), target="rain"),
    "three classes": Kind(256, 5, ("rising",), target="classes"),
    "stack": Kind(64, 4, ("rising",), target="field", scenes=40),
    "downscaling": Kind(64, bands=("rising", "falling"), target="field", scenes=48, downscaling=True, clumping=0.3),
}
# ... and the figures in the docs come from these.
REPORTED = {
    "Münster, counts": Kind(region="muenster", mean=1.5, reach=2),
    "La Mancha, counts": Kind(region="fires", bands=("rising",), mean=3, clumping=0.5),
    "sparse": Kind(384, 4, ("falling",), mean=0.3),
    "twenty classes": Kind(288, 20, ("hump",), ragged=True, reach=2.5),
    "amounts": Kind(224, 4, ("falling", "rising"), target="amount", mean=300),
    "Berlin, field": Kind(region="berlin", bands=("falling", "rising"), target="field", clumping=0.8, reach=2),
    "Münster, rain": Kind(region="muenster", target="rain", clumping=0.7),
    "two fields": Kind(224, 6, ("hump",), target="field", outputs=2, clumping=0.4),
    "Berlin, classes": Kind(region="berlin", bands=("rising", "useless"), target="classes", clumping=0.8),
    "stack of counts": Kind(64, 5, ("falling",), scenes=30, mean=3),
    "downscaling, rough": Kind(64, bands=("falling", "rising"), target="field", scenes=36, downscaling=True, reach=1),
}
KINDS = TUNING | REPORTED


@cache
def real_covariates(region):
    dataset = load_dataset(SHARED / "data" / region / "dataset.toml")
    mosaic = dataset.study.mosaic
    landuse, *others = np.where(mosaic.inside, mosaic.covariates, np.nan)
    numbers = np.searchsorted(np.unique(landuse[mosaic.inside & ~mosaic.forbidden]), landuse) + 1.0
    return np.where(mosaic.inside, numbers * ~mosaic.forbidden, np.nan), others


def around(cells, sigma):
    return ndimage.gaussian_filter(cells, sigma, mode="reflect", axes=(-2, -1))


def within_coarse(cells):
    return cells - (block_sum(cells, FACTOR) / FACTOR**2).repeat(FACTOR, -2).repeat(FACTOR, -1)


class World:
    """Class 0 of the land use is a lake, which is forbidden where the target is an amount."""

    def __init__(self, kind, seed):
        self.kind, self.seed = kind, seed
        self.random = random = np.random.default_rng([seed, kind.side, kind.classes, len(kind.bands)])
        self.covariates = self._real() if kind.region else self._made()
        landuse = self.covariates.get("landuse")
        self.classes = 0 if landuse is None else int(np.nanmax(landuse))
        self.effects = random.permutation(np.linspace(-1.0, 1.0, self.classes)).astype(np.float32)
        if kind.region:  # so that the commonest classes differ, as they do where land use matters
            commonest = np.argsort(-np.bincount(np.nan_to_num(landuse).astype(int).ravel())[1:])[:3]
            self.effects[commonest] = random.permutation([-0.8, 0.1, 0.8])
        self.adds_up = kind.target in ("count", "amount")
        self.forbidden = landuse == 0 if self.adds_up and self.classes and (landuse == 0).any() else None
        inputs = [
            InputSpec(covariate=name, classes=tuple(range(self.classes + 1)))
            if name == "landuse"
            else InputSpec(covariate=name, mean=np.nanmean(cells), std=np.nanstd(cells))
            for name, cells in self.covariates.items()
        ]
        output = OutputSpec(kind="rate" if kind.target == "count" else "value")
        self.card = Card(tile=TILE, inputs=tuple(inputs), output=output)

        blank = self._dataset(None)
        scenes = [blank.read(blank.grid.whole, scene) for scene in range(len(blank.scenes))]
        self.condition = np.concatenate([encode(self.card, each[None], blank.names) for each in scenes])
        self.inside = np.stack([each.inside for each in scenes])
        self.centre = self.marker_mean = 0.0
        self.marker_mean = self.marker(self.condition)[self.inside].mean()
        linear = self.linear(self.condition)[self.inside]
        self.centre = np.log(np.exp(linear).mean()) if self.adds_up else linear.mean()
        self.bank = smooth_field(random, (BANK, BANK), kind.reach).astype(np.float32)
        shape = (len(scenes), 2, *self.inside.shape[1:])
        latent = np.reshape([smooth_field(random, shape[2:], kind.reach) for _ in range(2 * len(scenes))], shape)
        values = self.values(self.condition, self.linear(self.condition), latent.astype(np.float32), random)
        self.target = random.poisson(values).astype(np.float32) if kind.target == "count" else values

    def _real(self):
        landuse, others = real_covariates(self.kind.region)
        return {"landuse": landuse} | {f"covariate {at + 1}": cells for at, cells in enumerate(others)}

    def _made(self):
        kind, random, covariates = self.kind, self.random, {}
        shape = (kind.side, kind.side + 24 * (not kind.scenes))

        def fields(scale):
            """In a stack, a field that moves on from scene to scene."""
            if not kind.scenes:
                return smooth_field(random, shape, scale)
            steps = np.stack([smooth_field(random, shape, scale) + random.normal(0, 0.5) for _ in range(kind.scenes)])
            return (steps + 0.6 * np.roll(steps, 1, 0)) / 1.3

        if kind.classes:
            scores = [smooth_field(random, shape, 4) + random.normal(0, 0.25) for _ in range(kind.classes)]
            covariates["landuse"] = np.where(smooth_field(random, shape, 5) > 1.6, 0, np.argmax(scores, 0) + 1.0)
        common = smooth_field(random, shape, 6)
        for at in range(len(kind.bands)):
            own = (
                fields(random.uniform(4, 8)) if at == 0 else smooth_field(random, shape, 1.5 if kind.downscaling else 6)
            )
            cells = kind.correlation**0.5 * common + (1 - kind.correlation) ** 0.5 * own
            covariates[f"covariate {at + 1}"] = (cells + random.uniform(2, 4)) * 10 ** random.uniform(0, 3)
        if kind.downscaling:
            covariates["covariate 1"] = 280 + 3 * block_sum(fields(8), FACTOR) / FACTOR**2
        if kind.ragged:
            outside = smooth_field(random, shape, 25) > 0.8
            covariates = {name: np.where(outside, np.nan, cells) for name, cells in covariates.items()}
        return covariates

    def _dataset(self, target):
        kinds = {"count": "count", "amount": "count", "classes": "categorical"}
        described = {} if target is None else {"kind": kinds.get(self.kind.target, "continuous")}
        legends = {"landuse": {}} if self.classes else {}
        covariates = dict(self.covariates)
        if self.kind.downscaling and target is None:  # the grid is then the first covariate's
            covariates["covariate 1"] = covariates["covariate 1"].repeat(FACTOR, -2).repeat(FACTOR, -1)
        return dataset_from_arrays(
            covariates, target, legends=legends, forbidden=self.forbidden, name=f"world {self.seed}", **described
        )

    @cached_property
    def dataset(self):
        return self._dataset(self.target if self.kind.scenes else self.target[0])

    def parts(self, condition):
        """Each covariate's own effect, from (tiles, channels, rows, columns)."""
        first = self.classes + 1 if self.classes else 0
        parts = [np.einsum("c,nchw->nhw", self.effects, condition[:, 1:first])] if self.classes else []
        return parts + [SHAPES[name](condition[:, first + at]) for at, name in enumerate(self.kind.bands)]

    def marker(self, condition):
        """Cells whose first covariate is favourable."""
        return (self.parts(condition)[0] > 0.3).astype(np.float32)

    def linear(self, condition, gains=None, interaction=1.0, neighbourhood=1.0):
        """The true effect on the link's scale. The options plant faults."""
        kind, parts = self.kind, self.parts(condition)
        linear = sum(gain * part for gain, part in zip(gains or [1] * len(parts), parts, strict=True))
        if kind.downscaling:
            return (gains or [1, 1])[1] * parts[1] + interaction * kind.interaction * parts[0] * parts[1]
        marker = self.marker(condition)
        if len(parts) > 1:
            linear = linear + interaction * kind.interaction * 2 * (marker - self.marker_mean) * np.tanh(parts[1])
        return linear + neighbourhood * kind.neighbourhood * 2 * (around(marker, 3) - self.marker_mean) - self.centre

    def values(self, condition, linear, latent, random, clumping=1.0, shared=0.8):
        """(..., tiles, bands, rows, columns), from a latent field for each of two bands."""
        kind, first, second = self.kind, latent[..., 0, :, :], latent[..., 1, :, :]
        latent = np.stack([first, shared * first + (1 - shared**2) ** 0.5 * second][: kind.outputs], -3)
        linear = np.stack([linear, -0.7 * linear][: kind.outputs], -3)
        sigma = kind.clumping * clumping
        if self.adds_up:
            land = 1 if self.forbidden is None else 1 - condition[:, :1]
            return kind.mean * land * np.exp(linear + sigma * latent - sigma**2 / 2)
        field = linear + sigma * (latent + 0.3 * random.standard_normal(latent.shape, np.float32))
        if kind.downscaling:
            coarse = condition[:, :1] * self.card.inputs[0].std + self.card.inputs[0].mean
            return coarse + within_coarse(around(coarse - 280, FACTOR / 2) + field)
        if kind.target == "classes":
            return CODES[np.digitize(field, [-0.6, 0.7])]
        return 4 * np.maximum(field, 0) ** 1.5 if kind.target == "rain" else 280 + 3 * field

    def sampler(self, **options):
        return Sampler("planted", Process(self, **options), self.card)


@dataclass(frozen=True)
class Process:
    """A `Network` that runs a world's process. Each option plants a fault."""

    world: World
    linear: object = None  # in place of the world's
    clumping: float = 1.0
    shared: float = 0.8
    latent: object = None  # changes the latent fields
    margin: int = 0

    def run(self, condition, seed, draws, margin=0):
        random = np.random.default_rng(seed)
        rows, columns = random.integers(BANK - TILE, size=(2, draws, len(condition), 2))
        latent = np.lib.stride_tricks.sliding_window_view(self.world.bank, (TILE, TILE))[rows, columns]
        latent = self.latent(latent, random) if self.latent else latent
        with np.errstate(over="ignore", invalid="ignore"):
            linear = (self.linear or self.world.linear)(condition)
            return self.world.values(condition, linear, latent, random, self.clumping, self.shared).astype(np.float32)


def signal_free_world(seed):
    """A clumped target and a smooth covariate that has nothing to do with it."""
    random = np.random.default_rng(seed)
    kind = Kind(int(random.choice([96, 128, 192])), bands=("useless",), mean=random.choice([0.2, 3]), clumping=1.0)
    return World(replace(kind, reach=random.uniform(2, 10), neighbourhood=0), seed)
