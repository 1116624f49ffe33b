"""The seam between models and everything else: covariates and a seed in, physical values out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic import AliasChoices, Field

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.models.encoding import LARGEST_VALUE, arranged, decode, encode
from spatialgan.models.external import ExternalNetwork
from spatialgan.models.fit import require_fit
from spatialgan.records import Result


class Network(Protocol):
    """A function of encoded tiles. It knows nothing of covariates or units."""

    @property
    def margin(self) -> int:
        """Cells of surroundings that it wants on each side; 0 if it runs at one size only."""
        ...

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int = 0) -> np.ndarray:
        """(tiles, channels, rows, columns) to (draws, tiles, bands, rows, columns), less any margin.

        The same seed and shape give the same noise, whatever the condition holds.
        """
        ...


class SeenSquares(Result):
    """The squares of a grid whose target was used in training."""

    transform: tuple[float, ...]
    crs: str | None
    side: int
    rows: tuple[str, ...]  # one character a square: 1 seen, 0 not
    scenes: tuple[str, ...] | None = None  # the labels of those that were seen; None for all

    def squares(self) -> np.ndarray:
        return np.frombuffer("".join(self.rows).encode(), np.uint8).reshape(len(self.rows), -1) == ord("1")


class TrainingRecord(Result):
    """How one of our own models was made."""

    dataset: str
    bands: tuple[str, ...] = Field(
        validation_alias=AliasChoices("bands", "attributes"), serialization_alias="attributes"
    )
    settings: dict[str, Any]
    seen: SeenSquares
    note: str = ""


class Guess(Result):
    """A card that was chosen against the data, and why."""

    card: Card  # the best of those tried
    fits: bool  # otherwise it is only a draft
    evidence: tuple[str, ...]  # what was tried, and how well it fits


@dataclass(frozen=True)
class Sampler:
    """A network joined to a replaceable card."""

    name: str
    network: Network
    card: Card
    record: TrainingRecord | None = None
    path: Path | None = None
    card_folder: Path | None = None
    fingerprint: str = ""  # of the weights' file, where there is one
    assumptions: tuple[str, ...] = ()
    step: int | None = None
    files: tuple[Path, ...] = ()  # all that were read to make it: the weights, their data files and the card
    guess: Guess | None = None
    place_maps: np.ndarray | None = field(default=None, compare=False)  # what ours learned of each cell of a stack

    @property
    def native(self) -> bool:
        """Whether it was trained here."""
        return self.record is not None

    @property
    def masks(self) -> bool:
        """Whether forbidden cells are zeroed as part of the model, as they are in ours."""
        return self.native

    @property
    def open_choices(self) -> bool:
        """Whether its file leaves parts of the architecture unsaid."""
        return isinstance(self.network, ExternalNetwork) and self.network.source.about.open_choices

    def close(self) -> None:
        """Hand an external file's process to the next file now, not when garbage is next collected."""
        if isinstance(self.network, ExternalNetwork):
            self.network.source.close()

    def with_card(self, card: Card) -> "Sampler":
        """The same weights under another card."""
        if isinstance(self.network, ExternalNetwork):
            network = self.network.rebound(card)
            return replace(self, network=network, card=card, assumptions=network.assumptions(card))
        if self.native and card.channels != self.card.channels:
            raise ModelError(f"The card gives {card.channels} channels, but {self.name} takes {self.card.channels}.")
        return replace(self, card=card)

    def other_modes(self, unstated: bool = False) -> list[tuple[str, Card]]:
        """The other ways of running the same weights that would change the output, each with its words.

        If `unstated`, only those that change nothing which the card says.
        """
        modes = self.network.bound.binding.modes if isinstance(self.network, ExternalNetwork) else ()
        return [
            (mode.words, self.card.model_copy(update=mode.changes))
            for mode in modes
            if not unstated or all(getattr(self.card, key) in (None, value) for key, value in mode.changes.items())
        ]

    def require_fit(self, dataset: Dataset) -> None:
        require_fit(self.card, dataset)
        if self.record and hasattr(self.network, "require_fit"):
            self.network.require_fit(dataset, self.card, self.record.seen)

    def condition(self, tiles: Scene, names: Sequence[str]) -> np.ndarray:
        return encode(self.card, tiles, names, self.place_maps)

    def raw(self, tiles: Scene, names: Sequence[str], seed: int, draws: int = 1, margin: int = 0) -> np.ndarray:
        """The output before it is decoded, all finite: (draws, tiles, channels, rows, columns), less the margin."""
        raw = self.network.run(self.condition(tiles, names), seed, draws, margin)
        rows, columns = (size - 2 * margin for size in tiles.inside.shape[-2:])
        if raw.shape[-2:] != (rows, columns):
            raise ModelError(f"The model turns {rows} × {columns} cells into {raw.shape[-2]} × {raw.shape[-1]}.")
        raw = arranged(self.card, raw, tiles, names)
        if np.isfinite(raw).all():
            return raw
        if (np.isnan(raw) & tiles.inside[:, None, margin : margin + rows, margin : margin + columns]).any():
            raise ModelError("The model gives NaN on cells that have data.")
        return np.nan_to_num(raw, posinf=LARGEST_VALUE, neginf=-LARGEST_VALUE)

    def rates(self, tiles: Scene, names: Sequence[str], seed: int, draws: int = 1, margin: int = 0) -> np.ndarray:
        """Decoded output before any mask or Poisson draw: (draws, tiles, bands, rows, columns), less the margin."""
        rates = decode(self.card.output, self.raw(tiles, names, seed, draws, margin))
        limits.require_within(rates.shape[2], limits.TARGET_BANDS, "The number of output bands", ModelError)
        return rates

    def masked(self, rates: np.ndarray, tiles: Scene) -> np.ndarray:
        """Rates as a user of the model would get them."""
        return np.where(tiles.forbidden[..., None, :, :], np.float32(0), rates) if self.masks else rates

    def samples(self, rates: np.ndarray, seed: int | Sequence[int]) -> np.ndarray:
        if self.card.output.kind == "value":
            return rates
        return np.random.default_rng(seed).poisson(rates).astype(np.float32)

    def rates_over(
        self, scene: Scene, names: Sequence[str], windows: Sequence[Window], seed: int, draws: int = 1
    ) -> np.ndarray:
        """`rates` for equal windows of a scene, each run with the surroundings that the network wants."""
        margin = self.network.margin
        return self.rates(scene.tiles([window.grown(margin) for window in windows]), names, seed, draws, margin)
