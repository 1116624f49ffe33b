"""Ways of making a right model wrong. Each kind has two: one for setting thresholds, and one for reporting."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from benchmarks.worlds import TILE, World, around
from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window
from spatialgan.models.encoding import encode
from spatialgan.models.sampler import Sampler


@dataclass(frozen=True)
class Altered:
    """A `Network` around another, with its condition or its output changed."""

    network: object
    before: object = None
    after: object = None
    margin: int = 0

    def run(self, condition, seed, draws, margin=0):
        output = self.network.run(self.before(condition) if self.before else condition, seed, draws)
        random = np.random.default_rng([seed, 1])
        return (self.after(output, condition, random) if self.after else output).astype(np.float32)


@dataclass(frozen=True)
class Subject:
    """A right model and its data: a world's own process, or a trained network."""

    sampler: Sampler
    dataset: Dataset
    world: World | None = None
    seed: int = 0

    @cached_property
    def observed(self):
        mosaic = self.dataset.study.mosaic
        return mosaic.target[:, mosaic.allowed]

    @property
    def is_rate(self):
        return self.sampler.card.output.kind == "rate"

    @property
    def adds_up(self):
        return self.dataset.target.adds_up

    @property
    def has_floor(self):
        return self.observed.min() == 0

    @property
    def ordered(self):
        return self.dataset.target.ordered

    @cached_property
    def mean(self):
        return self.observed.mean(1)[:, None, None]

    @cached_property
    def unit(self):
        """What a fault's size is a share of: the mean, or the spread within tiles of the samples."""
        tiles = self.dataset.study.mosaic.tiles([Window(0, 0, TILE, TILE)])
        return self.mean if self.adds_up else 2 * self.sampler.rates(tiles, self.dataset.names, 0, 4).std(0).mean()

    @cached_property
    def tiles(self):
        """The encoded condition and the target of every tile that the model is run on."""
        grid = self.dataset.grid
        corners = [[min(start, size - TILE) for start in range(0, size, TILE)] for size in grid.whole[2:]]
        windows = [Window(row, column, TILE, TILE) for row in corners[0] for column in corners[1]]
        scenes = [self.dataset.read(window, scene) for scene in range(len(self.dataset.scenes)) for window in windows]
        conditions = np.concatenate([encode(self.sampler.card, each[None], self.dataset.names) for each in scenes])
        return conditions, np.stack([np.where(each.valid, each.target, self.observed[:, :1, None]) for each in scenes])

    def remembered(self, condition):
        """The observed tiles whose condition is most like these."""
        known, given = (each[..., ::5, ::5].reshape(len(each), -1) for each in (self.tiles[0], condition))
        return self.tiles[1][(np.square(known).sum(1) - 2 * given @ known.T).argmin(1)]

    def altered(self, before=None, after=None, **card):
        network = Altered(self.sampler.network, before, after)
        return Sampler("planted", network, self.sampler.card.model_copy(update=card))

    def drawn(self, after):
        """Changed after any Poisson draw."""
        output = self.sampler.card.output.model_copy(update={"kind": "value"})
        return self.altered(
            after=lambda made, condition, random: after(
                random.poisson(np.nan_to_num(made).clip(0, 1e9)) if self.is_rate else made, condition, random
            ),
            output=output,
        )

    def scaled(self, factor):
        """By a factor for each cell, or for a field by as much in its own unit."""
        return self.altered(after=lambda made, *_: made * factor if self.adds_up else made + (factor - 1) * self.unit)

    def process(self, **options):
        return self.world.sampler(**options) if self.world else None

    def linear(self, change):
        return self.process(linear=lambda condition: change(self.world.linear(condition), condition))


def _slid(cells, down, across):
    return ndimage.shift(cells, (*[0] * (cells.ndim - 2), down, across), order=0, mode="nearest")


def _on_mean(subject, size):
    """A threshold and a power leave the mean of rain about half as sensitive as its link."""
    return size * (1.8 if subject.world and subject.world.kind.target == "rain" else 1)


def weak(subject, size, second):
    if not subject.world or (second and subject.adds_up and subject.world.kind.outputs == 1):
        return subject.altered(
            after=lambda made, *_: (1 - size) * made + size * subject.mean * (made > 0 if subject.world else 1)
        )
    return subject.linear(lambda linear, _: (1 - _on_mean(subject, size)) * linear)


def exaggerated(subject, size, second):
    if subject.has_floor and not subject.adds_up:  # a stronger link leaves the shape of rain as it is
        return None
    return subject.linear(lambda linear, _: (1 + size) * linear)


def flat(subject, size, second):
    if second and subject.world and not subject.world.kind.downscaling:
        return subject.linear(lambda linear, _: 0 * linear)
    typical = subject.tiles[0][:, :, TILE // 2, TILE // 2]
    typical = typical[np.square(typical - typical.mean(0)).sum(1).argmin()][:, None, None]
    return subject.altered(before=lambda condition: typical + 0 * condition)


def shifted(subject, size, second):
    cells = int(size)
    if second:
        return subject.altered(after=lambda made, *_: _slid(made, 0, -cells))
    return subject.altered(before=lambda condition: _slid(condition, cells, 0))


def blurred(subject, size, second):
    if subject.world and not subject.world.classes and not subject.world.kind.downscaling:
        return None  # smooth covariates have no edges to blur
    if second and subject.world:
        return subject.linear(lambda linear, _: ndimage.uniform_filter(linear, (1, *[2 * round(size) + 1] * 2)))
    return subject.altered(before=lambda condition: around(condition, size * 0.8))


def _without(subject, size, term):
    """As a model fitted without the term would be: the covariates' own effects take up what they can of it."""
    world = subject.world

    def part(condition):
        return world.linear(condition) - world.linear(condition, **{term: 0})

    def design(condition):
        classes = (
            condition[:, : world.classes + 1].swapaxes(0, 1) if world.classes else np.ones((1, *part(condition).shape))
        )
        return np.stack([*classes, *world.parts(condition)], -1)

    roots = np.exp(world.linear(world.condition)[world.inside] / 2 * world.adds_up)[:, None]
    terms, wanted = design(world.condition)[world.inside] * roots, part(world.condition)[world.inside] * roots[:, 0]
    own = np.linalg.lstsq(terms, wanted)[0]
    scale = size * np.linalg.norm(roots) / np.linalg.norm(wanted - terms @ own)
    return subject.linear(lambda linear, condition: linear - scale * (part(condition) - design(condition) @ own))


def missed_interaction(subject, size, second):
    if subject.world and len(subject.world.covariates) > 1 and subject.world.kind.bands[0] != "useless":
        return _without(subject, size, "interaction")
    return None


def missed_neighbourhood(subject, size, second):
    return _without(subject, size, "neighbourhood") if subject.world and subject.world.classes else None


def tile_normalised(subject, size, second):
    if (second or not subject.ordered) and subject.world and not subject.world.kind.downscaling:
        return subject.linear(
            lambda linear, _: (
                linear - size * (linear.mean((1, 2), keepdims=True) - subject.world.linear(subject.tiles[0]).mean())
            )
        )

    def after(made, condition, _):
        known = condition.any(1)[:, None]
        own = (made * known).sum((-2, -1), keepdims=True) / known.sum((-2, -1), keepdims=True).clip(1)
        return (
            made * (subject.mean / own.clip(1e-6)) ** size if subject.has_floor else made + size * (subject.mean - own)
        )

    return subject.altered(after=after)


def _on_link(subject, pattern):
    """Classes cannot be scaled, so there the pattern goes into their scores."""
    if subject.ordered and (subject.adds_up or not subject.has_floor):
        return subject.scaled(1 + pattern)
    return subject.linear(lambda linear, _: linear + 1.5 * pattern)


def tile_edges(subject, size, second):
    inwards = np.minimum(np.arange(TILE), np.arange(TILE)[::-1])
    rings = np.minimum.outer(inwards, inwards)
    return _on_link(subject, -size * (np.exp(-rings / 3) if second else rings < 3))


def checkerboard(subject, size, second):
    steps = np.arange(TILE)
    waves = np.add.outer(*[np.cos(np.pi * steps / 2)] * 2) if second else (-1.0) ** np.add.outer(steps, steps)
    return _on_link(subject, size * waves)


def few_modes(subject, size, second):
    network, count = subject.sampler.network, round(1 / size)

    class Picking:
        margin = 0

        def run(self, condition, seed, draws, margin=0):
            picks = np.random.default_rng(seed).integers(count, size=(draws, len(condition) if second else 1))
            made = {pick: network.run(condition, int(pick), 1)[0] for pick in np.unique(picks)}
            picks = np.broadcast_to(picks, (draws, len(condition)))
            return np.array([[made[pick][at] for at, pick in enumerate(row)] for row in picks])

    is_noisy = not subject.world or subject.world.kind.clumping
    return Sampler("planted", Picking(), subject.sampler.card) if is_noisy else None


def collapsed(subject, size, second):
    if subject.world and subject.world.kind.clumping and subject.ordered:
        return subject.process(clumping=1 - size)
    if subject.world:
        return subject.process(clumping=0) if subject.world.kind.clumping else None
    return subject.altered(after=lambda made, condition, _: 0 * made + subject.sampler.network.run(condition, 0, 1))


def calibration(subject, size, second):
    if subject.world and subject.world.kind.target in ("field", "amount"):
        return subject.process(clumping=1 + size if second else 1 / (1 + size))
    return None


def clustering(subject, size, second):
    if not subject.world or not subject.world.kind.clumping:
        return None

    def regrained(latent, random):
        other = random.standard_normal(latent.shape, np.float32)
        other = ndimage.gaussian_filter(other, 6, mode="wrap", axes=(-2, -1)) * 21 if second else other
        return np.sqrt(1 - size) * latent + np.sqrt(size) * other

    return subject.process(latent=regrained)


def correlation(subject, size, second):
    return subject.process(shared=0.8 - size) if len(subject.observed) > 1 else None


def total(subject, size, second):
    if subject.has_floor and not subject.adds_up:
        return subject.altered(after=lambda made, *_: made * (1 + 2 * size))
    return subject.scaled(1 / (1 + size) if second else 1 + size) if subject.ordered else None


def histogram(subject, size, second):
    if not subject.ordered:
        return None
    if second:
        cap = np.quantile(subject.observed, 1 - size / 4, axis=1, method="lower")[:, None, None]
        return subject.drawn(lambda made, *_: np.minimum(made, cap))
    step = max(2, round(4 * size)) if subject.is_rate else 2 * size * subject.unit
    return subject.drawn(lambda made, _, random: step * np.floor(made / step + random.random(made.shape)))


def forbidden(subject, size, second):
    mosaic = subject.dataset.study.mosaic
    if not subject.world or not mosaic.forbidden.any():
        return None
    lake = (lambda cells: cells * (around(cells, 1.5) < 0.8)) if second else (lambda cells: cells)
    return subject.altered(after=lambda made, condition, _: made + size * subject.mean * lake(condition[:, :1]))


def copied_in_part(subject, size, second):
    if second or not subject.ordered:
        part = np.arange(TILE) < size * TILE
        return subject.drawn(lambda made, condition, _: np.where(part, subject.remembered(condition), made))
    return subject.altered(after=lambda made, condition, _: (1 - size) * made + size * subject.remembered(condition))


def copied_flipped(subject, size, second):
    def after(made, _, random):
        busy = subject.tiles[1][np.argsort(-subject.tiles[1].std((1, 2, 3)))[:12]]
        others = busy[random.integers(len(busy), size=made.shape[:2])]
        return np.rot90(others, 1, (-2, -1)) if second else others[..., ::-1]

    return subject.drawn(after)


def copied_spikes(subject, size, second):
    if not subject.is_rate:
        return None
    limit = np.quantile(subject.observed, 1 - size, axis=1)[:, None, None]
    return subject.drawn(
        lambda made, condition, _: np.where((seen := subject.remembered(condition)) > limit, seen, made)
    )


def blank(subject, size, second):
    return subject.drawn(lambda made, *_: 0 * made + subject.observed.min())


def out_of_range(subject, size, second):
    """The card lacks two of the classes, as if they had not been there in training."""
    card = subject.sampler.card
    if len(card.inputs[0].classes) < 4:
        return None
    order = np.argsort(-subject.tiles[0][:, : len(card.inputs[0].classes)].sum((0, 2, 3)))
    classes = [
        900 + at if at in order[1 + second : 3 + second] else code for at, code in enumerate(card.inputs[0].classes)
    ]
    return subject.altered(inputs=card.with_input(0, classes=tuple(classes)).inputs)


def _wrong_cards(subject, random):
    """Changes to the card, by name, each of which makes it disagree with the network."""
    card = subject.sampler.card
    useful = [at for at, spec in enumerate(card.inputs) if not spec.classes][:1] if subject.world else []
    changes = {"flipped": lambda card: card.with_output(orientation="flip-rows")}
    if classes := card.inputs[0].classes:
        order = tuple(random.permutation(classes).tolist())
        changes["reversed"] = lambda card: card.with_input(0, classes=classes[::-1])
        changes["rolled"] = lambda card: card.with_input(0, classes=classes[1:] + classes[:1])
        changes["shuffled"] = lambda card: card.with_input(0, classes=order if order != classes else classes[::-1])
    for at in useful:
        changes["raw"] = lambda card, at=at: card.with_input(at, mean=0.0, std=1.0)
        if subject.world.kind.bands[0] != "hump":  # a hump is its own mirror image
            changes["sign"] = lambda card, at=at: card.with_input(at, std=-card.inputs[at].std)
    if len(card.inputs) > 1:
        changes["band order"] = lambda card: card.model_copy(update={"inputs": card.inputs[::-1]})
    if subject.has_floor and subject.ordered:
        changes["output"] = lambda card: card.with_output(transform="sqrt")
    return changes


def data_path(subject, size, second):
    random = np.random.default_rng([subject.seed, size])
    changes, card = _wrong_cards(subject, random), subject.sampler.card
    class_order = [name for name in changes if name in ("reversed", "rolled", "shuffled")]
    names = [name for name in changes if name not in class_order] + list(random.permutation(class_order)[:1])
    chosen = sorted(random.permutation(names)[: int(size)], key=lambda name: name == "band order")
    for name in chosen:
        card = changes[name](card)
    return replace(subject.altered(), card=card, name=" and ".join(chosen))


@dataclass(frozen=True)
class Fault:
    kind: str  # the first finding that is right
    plant: object
    size: float  # in the benchmark of verdicts
    ladder: tuple[float, ...] = ()  # sizes for the smallest that is found
    unit: str = ""
    quiet: bool = True
    needs_model: bool = False  # saved samples cannot show it


FAULTS = {
    "two-thirds of the response": Fault(
        "weak", weak, 1 / 3, (0.06, 0.09, 0.12, 0.18, 0.25, 0.33, 0.5), "of the response lost"
    ),
    "half as much again": Fault("exaggerated", exaggerated, 0.5),
    "shift": Fault("shifted", shifted, 1, (1, 2, 3, 4), "cells"),
    "shift of three": Fault("shifted", shifted, 3),
    "blur": Fault("blurred", blurred, 2, (1, 2, 3, 4), "cells' radius"),
    "missed interaction": Fault(
        "missed-effect", missed_interaction, 0.3, (0.05, 0.1, 0.15, 0.2, 0.3, 0.45), "on the link, root mean square"
    ),
    "missed neighbourhood": Fault("missed-effect", missed_neighbourhood, 0.3),
    "tiles alike": Fault("tile-normalised", tile_normalised, 1, (0.25, 0.5, 0.75, 1), "of the differences lost"),
    "dim rim": Fault("tile-edges", tile_edges, 0.5, (0.1, 0.2, 0.3, 0.5, 0.7, 0.9), "dimmer at the edge"),
    "checkerboard": Fault("checkerboard", checkerboard, 0.2, (0.03, 0.06, 0.1, 0.2, 0.3, 0.45), "in amplitude"),
    "few patterns": Fault("few-modes", few_modes, 1 / 4, (1 / 64, 1 / 32, 1 / 16, 1 / 4, 1 / 2), "of pairs alike"),
    "wrong spread": Fault("calibration", calibration, 0.8, (0.1, 0.2, 0.35, 0.5, 0.8), "more noise"),
    "wrong grain": Fault("clustering", clustering, 1, (0.15, 0.3, 0.5, 0.75, 1), "of the noise at another scale"),
    "bands apart": Fault("correlation", correlation, 0.8, (0.1, 0.2, 0.4, 0.8), "less correlation"),
    "wrong total": Fault("total", total, 0.35, (0.05, 0.1, 0.2, 0.35, 0.6), "off"),
    "capped or heaped": Fault("histogram", histogram, 0.6, (0.04, 0.08, 0.16, 0.3, 0.6), "× 25% of cells capped"),
    "houses in the lake": Fault("forbidden", forbidden, 0.05, (0.003, 0.01, 0.05, 0.25), "of the mean on the shore"),
    "half copied": Fault("copying", copied_in_part, 0.5, (0.125, 0.25, 0.5, 1), "of the area copied"),
    "large cells copied": Fault("copying", copied_spikes, 0.001),
    "flipped copies": Fault("copying", copied_flipped, 1, quiet=False),
    "no response": Fault("flat", flat, 1, quiet=False),
    "no noise": Fault("collapsed", collapsed, 0.9, quiet=False),
    "blank": Fault("blank", blank, 1, quiet=False),
    "unseen classes": Fault("out-of-range", out_of_range, 1, quiet=False, needs_model=True),
    "one wrong key": Fault("data-path", data_path, 1, quiet=False, needs_model=True),
    "two wrong keys": Fault("data-path", data_path, 2, quiet=False, needs_model=True),
}


def planted(subject, name, second, size=None):
    """The subject's model with that fault, or None where its world cannot have it."""
    return FAULTS[name].plant(subject, size or FAULTS[name].size, second)
