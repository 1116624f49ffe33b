"""An external model joined to a card, whether it runs in the sandbox or in the user's own program."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spatialgan.models.adapters.about import About, Binding
from spatialgan.models.card import Card

GUESSED = (
    "Its card was guessed, by choosing what makes the model look right. So it cannot reveal a data-path fault, "
    "and a fault that it shows may be the guess's. Check it against the training code."
)


class Bound(Protocol):
    @property
    def binding(self) -> Binding: ...

    def run(self, condition: np.ndarray, seed: int, draws: int) -> np.ndarray: ...


class Source(Protocol):
    about: About

    def bind(self, card: Card) -> Bound: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class ExternalNetwork:
    source: Source
    card: Card  # the one that it was bound with
    bound: Bound
    margin: int = 0

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int = 0) -> np.ndarray:
        return self.bound.run(condition, seed, draws)

    def rebound(self, card: Card) -> "ExternalNetwork":
        return self if card.wiring == self.card.wiring else ExternalNetwork(self.source, card, self.source.bind(card))

    def assumptions(self, card: Card) -> tuple[str, ...]:
        return (*self.bound.binding.assumed, *_readings(card))


def _readings(card: Card) -> Iterator[str]:
    meaning = "a rate, with counts drawn from it by Poisson" if card.output.kind == "rate" else "the sample itself"
    yield f"Its output was read as {'classes' if card.output.classes else meaning}; cells with no data were fed as 0."
    if card.guessed:
        yield GUESSED


def completed(card: Card, about: About) -> Card:
    """With the sizes that the card leaves out and the model's file fixes."""
    if card.tile is None and about.shape:
        card = card.model_copy(update={"tile": about.shape[0] if about.shape[0] == about.shape[1] else about.shape})
    rows, columns = card.shape
    for index, spec in enumerate(card.inputs):
        name = spec.input or card.condition_input
        port = next((port for port in about.ports if port.name == name or (len(about.ports) == 1 and not name)), None)
        if port is None or spec.factor > 1:
            continue
        if port.scalar:
            card = card.with_input(index, scalar=True)
        elif port.grid and about.shape == card.shape != port.grid:
            factor = rows // port.grid[0]
            if (port.grid[0] * factor, port.grid[1] * factor) == (rows, columns):
                card = card.with_input(index, factor=factor)
    return card
