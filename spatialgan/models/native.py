"""Our own models and their self-contained `.safetensors` file. Torch is imported only when one is run."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy
from affine import Affine
from pydantic import model_validator

from spatialgan.data.dataset import Dataset
from spatialgan.errors import ModelError, first_line
from spatialgan.models.architecture import Architecture, Coarse, FieldArchitecture
from spatialgan.models.card import Card
from spatialgan.models.encoding import covariate_index
from spatialgan.models.files import damaged, safetensors_metadata
from spatialgan.models.sampler import Sampler, SeenSquares, TrainingRecord
from spatialgan.records import Result
from spatialgan.storage import write_whole

if TYPE_CHECKING:
    from spatialgan.models.inference import Inference

FORMAT_VERSION = 3
MODEL_NAME = "model.safetensors"  # in a run folder
METADATA_KEY, MAPS_KEY = "spatialgan", "place_maps"


class Contents(Result):
    format_version: int
    architecture: Architecture | FieldArchitecture
    card: Card
    record: TrainingRecord

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        built = self.architecture
        fits = (built.band_count, built.channels - built.map_planes) == (len(self.record.bands), self.card.channels)
        if not fits or not self.record.seen.squares().size:
            raise ValueError("its card does not fit its network")
        return self


@dataclass(frozen=True, eq=False)
class NativeNetwork:
    architecture: Architecture | FieldArchitecture
    weights: dict[str, np.ndarray]

    @property
    def margin(self) -> int:
        return self.architecture.margin

    def require_fit(self, dataset: Dataset, card: Card, seen: SeenSquares) -> None:
        built, grid = self.architecture, dataset.grid
        for coarse in () if dataset.described_target else built.coarse_copies.values():
            _require_finer_grid(dataset, card, coarse)
        moved = (
            grid.crs
            and seen.crs
            and not grid.transform.almost_equals(Affine(*seen.transform), abs(grid.transform.a) / 100)
        )
        if built.own_grid and ((grid.height, grid.width) != built.own_grid or moved):
            raise ModelError(
                "The model knows the places of the grid that it was trained on, and this is another grid; "
                "for a model that runs anywhere, train with --no-places."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeNetwork, (self.architecture, self.weights)

    @cached_property
    def inference(self) -> "Inference":
        from spatialgan.models.inference import Inference

        return Inference(self.architecture, self.weights)

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int = 0) -> np.ndarray:
        return self.inference.run(condition, seed, draws, margin)


def _require_finer_grid(dataset: Dataset, card: Card, coarse: Coarse) -> None:
    """With no target, a coarse covariate may have set the grid, and then there are no finer cells to make."""
    name = [spec.covariate for spec in card.inputs for _ in range(spec.channels)][coarse.channel]
    at, side = covariate_index(name, dataset.names), dataset.grid.sides[1]
    if dataset.covariates[at].source_cells >= 1.5:
        return
    steps = np.abs(np.diff(dataset.read(dataset.showcase(256)).covariates[at])) > 0
    if steps.any(0).mean() > 1.2 / coarse.factor:  # so its file is not an enlarged copy either
        raise ModelError(
            f"The model makes cells {coarse.factor} times as fine as those of {name}, which set this data set's grid; "
            f"add cell_size = {side / coarse.factor:.10g} under [target], or list a fine covariate first."
        )


def model_bytes(generator: Sampler) -> bytes:
    network = generator.network
    if not isinstance(network, NativeNetwork) or generator.record is None:
        raise ModelError(f"{generator.name} was not trained here, so only its card can be saved.")
    contents = Contents(
        format_version=FORMAT_VERSION, architecture=network.architecture, card=generator.card, record=generator.record
    )
    maps = {} if generator.place_maps is None else {MAPS_KEY: generator.place_maps}
    return safetensors.numpy.save(network.weights | maps, {METADATA_KEY: contents.model_dump_json(by_alias=True)})


def save_model(generator: Sampler, path: Path) -> None:
    write_whole(path, model_bytes(generator))


def is_native(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors" and METADATA_KEY in safetensors_metadata(path)


def load_native(path: Path) -> Sampler:
    content = path.read_bytes()  # once, since training may save the file again meanwhile
    try:
        stored = json.loads(safetensors_metadata(path, content)[METADATA_KEY])
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path.name} has format version {version}; upgrade spatialgan to open it.")
        contents = Contents.model_validate(stored)
        weights = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise damaged(path) from error
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path.name} is damaged: {first_line(error)}.") from error
    if not all(np.isfinite(values).all() for values in weights.values()):
        raise ModelError(f"{path.name} has weights that are NaN or infinite.")
    maps = weights.pop(MAPS_KEY, None)
    if (None if maps is None else maps.shape) != contents.architecture.place_maps:
        raise ModelError(f"{path.name} is damaged: its maps of places do not fit its network.")
    network = NativeNetwork(contents.architecture, weights)
    card, digest = contents.card, hashlib.sha256(content).hexdigest()
    return Sampler(
        str(path),
        network,
        card,
        contents.record,
        path,
        path.parent,
        digest,
        step=card.step,
        files=(path,),
        place_maps=maps,
    )
