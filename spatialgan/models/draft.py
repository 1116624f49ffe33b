"""The cards that an external model is likely to have, from what its file says and from the data."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.models.adapters.about import About, Port
from spatialgan.models.adapters.inputs import NO_NAME
from spatialgan.models.card import Card, InputSpec, OutputSpec
from spatialgan.models.codings import class_forms, usual_outputs, usual_scalings

USUAL_SIDES = (64, 128, 256, 32)
LARGEST_WHOLE_SCENE = 256
MOST_LEFT_OUT_OF = 10  # with more covariates than this, a model is taken to use them all
MOST_PLACINGS, MOST_LAYOUTS = 64, 24
MOST_NOISE_CHANNELS = 32


class Layout(NamedTuple):
    """Which covariates go to which input, in how many channels and on which grid; not yet scaled."""

    inputs: tuple[InputSpec, ...]
    noise_channels: int
    oddity: int  # how many steps it is from the usual one


def coarseness(covariate: Covariate) -> int:
    """The factor at which it could be fed on its own grid."""
    whole = covariate.source_cells == round(covariate.source_cells) and not covariate.scalar
    return max(1, round(covariate.source_cells)) if whole else 1


def usual_tiles(about: About, dataset: Dataset) -> list[tuple[int, int]]:
    """Sizes at which the model may run, likeliest first. A stack of small scenes is usually run whole."""
    if about.shape and 8 <= min(about.shape) <= max(about.shape) <= limits.TILE:
        return [about.shape]
    factors = [factor for factor in map(coarseness, dataset.covariates) if factor <= USUAL_SIDES[-1]]
    step, scene = math.lcm(about.multiple, *factors), (dataset.grid.height, dataset.grid.width)
    shapes = [(-(-side // step) * step,) * 2 for side in USUAL_SIDES]
    whole = len(dataset.scenes) > 1 and max(scene) <= LARGEST_WHOLE_SCENE
    if (whole or max(scene) < USUAL_SIDES[0]) and min(scene) >= 8 and not any(side % step for side in scene):
        shapes.insert(0, scene)
    return [(rows, columns) for rows, columns in dict.fromkeys(shapes)]


def _placings(ports: Sequence[Port], covariates: Sequence[Covariate]) -> Iterator[tuple[Port, ...]]:
    """An input for each covariate. Those whose names match go together, and the files' order is tried first."""
    choices = []
    for covariate in covariates:
        able = [port for port in ports if covariate.scalar or not port.scalar]
        named = [port for port in able if (port.name or "").casefold() == covariate.name.casefold()]
        choices.append(named or sorted(able, key=lambda port: port.scalar != covariate.scalar))
    nameless = [port for port in ports if NO_NAME.fullmatch(port.name or "")]
    placings = list(islice(product(*choices), MOST_PLACINGS**2))
    for placing in sorted(placings, key=lambda placing: -len(set(placing))):
        unfed = [port for port in ports if port not in placing]
        # One input with no real name may be noise, unless it is the `x` that comes before named ones.
        if not unfed or (
            len(unfed) == 1 and unfed[0] in nameless and (unfed[0] != ports[0] or nameless == list(ports))
        ):
            yield placing


def _grids(port: Port, covariates: Sequence[Covariate], shape: tuple[int, int]) -> list[dict[str, int | bool]]:
    if port.scalar:
        return [{"scalar": True}]
    if port.grid:
        factor = shape[0] // port.grid[0]
        return [{"factor": factor}] if (factor * port.grid[0], factor * port.grid[1]) == shape else []
    if all(covariate.scalar for covariate in covariates):
        return [{"scalar": True}, {}]
    factor = math.gcd(*(coarseness(covariate) for covariate in covariates if not covariate.scalar))
    return [{"factor": factor}, {}] if factor > 1 and not any(side % factor for side in shape) else [{}]


def _fillings(port: Port, specs: list[InputSpec], alone: bool) -> Iterator[tuple[list[InputSpec], int]]:
    """The ways for these channels to fill an input, each with the channels of noise that follow them."""
    channels = sum(spec.channels for spec in specs)
    if port.channels in (None, channels):
        yield specs, 0
    if alone and channels == 1 and port.channels in (None, 3):  # grey, as a picture
        yield specs * 3, 0
    if alone and port.channels and 0 < port.channels - channels <= MOST_NOISE_CHANNELS:
        yield specs, port.channels - channels


def _layouts(about: About, dataset: Dataset, shape: tuple[int, int]) -> Iterator[Layout]:
    """All whose channels add up for every input, with the covariates in the data set's order."""
    count, ports = len(dataset.names), about.ports or (Port(),)
    sizes = range(count, 0, -1) if count <= MOST_LEFT_OUT_OF else [count]
    for used in (used for size in sizes for used in combinations(dataset.covariates, size)):
        forms = [list(enumerate(class_forms(dataset, covariate.name))) for covariate in used]
        choices = sorted(islice(product(*forms), MOST_PLACINGS**2), key=lambda choice: sum(at for at, _ in choice))
        for placing, choice in product(islice(_placings(ports, used), MOST_PLACINGS), choices[:MOST_PLACINGS]):
            fed = {port: [at for at, other in enumerate(placing) if other == port] for port in placing}
            ways = [
                [
                    (
                        [spec.model_copy(update=grid | {"input": port.name if ports[1:] else None}) for spec in specs],
                        noise,
                    )
                    for specs, noise in _fillings(port, [choice[at][1] for at in places], len(fed) == 1)
                    for grid in _grids(port, [used[at] for at in places], shape)
                ]
                for port, places in fed.items()
            ]
            for way in product(*ways):
                inputs, noise = tuple(spec for specs, _ in way for spec in specs), way[0][1]
                oddity = count - len(used) + sum(at for at, _ in choice) + (len(inputs) > len(used)) + 2 * bool(noise)
                first = sum(spec.channels for spec in way[0][0])
                yield Layout(inputs, noise, oddity + 2 * (about.first_layer not in (None, first)))


def usual_cards(about: About, dataset: Dataset, shape: tuple[int, int]) -> Iterator[tuple[int, list[Card]]]:
    """For each layout that fits: its oddity, and cards with all covariates standardised, all raw, and so on."""
    layouts = sorted(islice(_layouts(about, dataset, shape), MOST_PLACINGS**2), key=lambda layout: layout.oddity)
    for layout in layouts[:MOST_LAYOUTS]:
        styles = _styles(layout, dataset)
        yield layout.oddity, [_card(about, dataset, shape, inputs, layout.noise_channels) for inputs in styles]


def _styles(layout: Layout, dataset: Dataset) -> list[tuple[InputSpec, ...]]:
    def scaled(options: dict[str, InputSpec], style: str) -> InputSpec:
        """The last part of a style serves a covariate that cannot take its transform."""
        return options.get(style) or options.get(style.rpartition(", ")[2]) or next(iter(options.values()))

    scalings = [usual_scalings(spec, dataset) for spec in layout.inputs]
    styles = dict.fromkeys(style for options in sorted(scalings, key=len, reverse=True) for style in options)
    return list(dict.fromkeys(tuple(scaled(options, style) for options in scalings) for style in styles))


def _card(
    about: About, dataset: Dataset, shape: tuple[int, int], inputs: tuple[InputSpec, ...], noise: int = 0
) -> Card:
    tile, output = shape[0] if shape[0] == shape[1] else shape, _draft_output(about, dataset)
    return Card(tile=tile, dropout=about.dropout, noise_channels=noise, inputs=inputs, output=output)


@lru_cache(maxsize=8)
def _draft_output(about: About, dataset: Dataset) -> OutputSpec:
    """What needs no run to say: an output that ends in a tanh spans the target's range."""
    if not dataset.target or not about.tanh:
        return OutputSpec()
    stand_in = np.linspace(-1, 1, 100) * np.ones((len(dataset.bands), 1, 1))
    ranges = [output for words, output in usual_outputs(stand_in, dataset) if words.endswith("-1..1")]
    logs = [output for output in ranges if output.transform == "log1p" and dataset.target.kind == "count"]
    return next(iter(logs + ranges), OutputSpec())


def draft_input(dataset: Dataset, name: str) -> InputSpec:
    return next(iter(usual_scalings(class_forms(dataset, name)[0], dataset).values()))


def draft_card(about: About, dataset: Dataset) -> Card:
    """The likeliest of the usual cards; if none fits, one with every covariate, for the user to correct."""
    shape = usual_tiles(about, dataset)[0]
    for _, cards in usual_cards(about, dataset, shape):
        return cards[0]
    return _card(about, dataset, shape, tuple(draft_input(dataset, name) for name in dataset.names))
