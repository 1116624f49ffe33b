"""Running an external network on many tiles: in batches where that changes nothing, and otherwise one by one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from spatialgan import limits
from spatialgan.errors import ModelError
from spatialgan.models.adapters.about import About, Binding
from spatialgan.models.adapters.inputs import shaped_noise
from spatialgan.models.card import Card

BATCH_CELLS = 2**16  # enough to spread the cost of a call; larger batches only fall out of the cache
SHARED_NOISE = 0.1  # two tiles of a batch that differ less than this share of two draws have the same noise
UNREPEATABLE = (
    "It draws noise from a generator that cannot be seeded from outside, so no two runs agree and the fixed-noise "
    "sweep is noisier than it should be; take the noise as an argument to mend that."
)


@dataclass(frozen=True)
class Runner:
    """A network as one card says to run it."""

    card: Card
    forward: Callable[[np.ndarray], np.ndarray]  # encoded tiles to (tiles, channels, rows, columns), with new noise
    seeded: Callable[[int], AbstractContextManager[Any]]
    binding: Binding
    batch: int = 1
    random: bool = True

    def run(self, condition: np.ndarray, seed: int, draws: int, pulse: Callable[[], None] = lambda: None) -> np.ndarray:
        """(draws, tiles, channels, rows, columns). `pulse` is called after each call of the network."""
        order = np.tile(np.arange(len(condition)), draws if self.random else 1)
        parts, random = [], np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])
        with self.seeded(seed):
            for start in range(0, len(order), self.batch):
                tiles = condition[order[start : start + self.batch]]
                if channels := self.card.noise_channels:
                    shape = (len(tiles), channels, *(tiles.shape[2:] if self.card.noise_per == "cell" else (1, 1)))
                    tiles[:, -channels:] = shaped_noise(random.standard_normal(shape, np.float32), self.card)
                parts.append(self.forward(tiles))
                pulse()
        output = np.concatenate(parts).reshape(-1, len(condition), *parts[0].shape[1:])
        return output if self.random else output.repeat(draws, 0)


class Opened(Protocol):
    about: About

    def bind(self, card: Card) -> Runner: ...

    def __hash__(self) -> int: ...


def batch_size(card: Card) -> int:
    return max(1, BATCH_CELLS // (card.shape[0] * card.shape[1]))


def trial_tiles(card: Card, count: int = 1) -> np.ndarray:
    """Made-up conditions of different levels, for finding out how a network behaves."""
    random, parts = np.random.default_rng(0), []
    levels = np.arange(1, count + 1)[:, None, None, None]
    for spec in card.inputs:
        cells = random.random((count, 1, *card.shape))
        one_hot = spec.channels > 1 and not spec.palette
        classes = (cells**levels * spec.channels).astype(int) == np.arange(spec.channels)[:, None, None]
        parts.append(classes if one_hot else (cells**2 * levels).repeat(spec.channels, 1))
    parts.append(np.ones((count, card.extra_channels, *card.shape)))
    return np.concatenate(parts, 1, dtype=np.float32)


def alike(one: np.ndarray, other: np.ndarray, tolerance: float = 1e-5) -> bool:
    one, other = (np.nan_to_num(cells, posinf=0, neginf=0).astype(float) for cells in (one, other))
    return one.shape == other.shape and bool(np.abs(one - other).max() <= tolerance * np.ptp(one))


@np.errstate(all="ignore")
def batched(runner: Runner, size: int) -> Runner:
    """With batches of `size`, if a trial shows that each tile keeps its own noise and feels no other tile."""
    if size == 1:
        return runner
    tiles, pairs = trial_tiles(runner.card, 2), replace(runner, batch=2)
    try:
        alone = runner.run(tiles[:1], 0, 1)[0]
        twice, redrawn = pairs.run(tiles[[0, 0]], 0, 2)
        before, after = (pairs.run(tiles[order], 0, 1)[0] for order in ([1, 0], [0, 1]))
    except Exception:  # it takes one tile at a time; any other failure will show again when it is run
        return runner
    within, between = np.median(np.abs(twice[0] - twice[1])), np.median(np.abs(twice - redrawn))
    shared = within < SHARED_NOISE * between or (alike(twice[0], twice[1], 0) and not alike(twice, redrawn, 0))
    apart = alone.shape[1:] == twice.shape[1:] and alike(before[1], twice[1]) and alike(after[0], twice[0])
    if apart and not shared:
        return replace(runner, batch=size)
    if alike(alone, runner.run(tiles[:1], 0, 1)[0], 1e-3):
        return runner
    return replace(
        runner, binding=runner.binding.model_copy(update={"assumed": (*runner.binding.assumed, UNREPEATABLE)})
    )


def taken(outputs: Mapping[str, Any] | Sequence[Any], card: Card) -> list[Any]:
    """The outputs that the card takes, by name or by position from 1; the first, if it does not say."""
    values = list(outputs.values() if isinstance(outputs, Mapping) else outputs)
    choices: dict[Any, Any] = dict(enumerate(values, 1)) | (dict(outputs) if isinstance(outputs, Mapping) else {})
    for wanted in card.output.take or (1,):
        if wanted not in choices:
            listed = ", ".join(map(str, outputs)) if isinstance(outputs, Mapping) else f"{len(values)}, with no names"
            raise ModelError(f"The card takes the output {wanted!r}, but the model gives {listed}.")
    return [choices[wanted] for wanted in card.output.take or (1,)]


def stacked(outputs: Sequence[np.ndarray], card: Card, count: int) -> np.ndarray:
    """Outputs for `count` tiles as one (tiles, channels, rows, columns), whether channels come first, last or not."""
    parts = [_channels_first(output, card, count) for output in outputs]
    output = (np.concatenate(parts, 1) if len(parts) > 1 else parts[0]).astype(np.float32, copy=False)
    limits.require_within(output.shape[1], limits.CLASSES, "The number of output channels", ModelError)
    return output


def _channels_first(output: np.ndarray, card: Card, count: int) -> np.ndarray:
    cells, shape = output, card.shape
    if count == 1 and (cells.ndim == 2 or (cells.ndim == 3 and len(cells) > 1)):
        cells = cells[None]
    if cells.ndim == 5 and 1 in cells.shape[1:]:  # one step of time
        cells = cells.squeeze(cells.shape.index(1, 1))
    if cells.ndim in (3, 4) and len(cells) == count:
        first, last = cells.shape[-2:] == shape, cells.ndim == 4 and cells.shape[1:3] == shape
        if last and (card.channels_last or not first):
            return np.moveaxis(cells, -1, 1)
        if first:
            return cells.reshape(count, -1, *shape)
    factor = output.shape[-2] // shape[0] if output.ndim > 1 else 0
    hint = f"; if it enlarges its input, give that input factor = {factor}" if factor > 1 else ""
    hint = hint or "; if it has several outputs, choose one with take under [output]"
    raise ModelError(
        f"The model's output has the shape {output.shape}, which is not a tile of {shape[0]} × {shape[1]} cells{hint}."
    )
