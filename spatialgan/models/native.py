"""Our own models: running them, and their self-contained `.safetensors` file."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from pydantic import ValidationError

from spatialgan.data.grid import Window
from spatialgan.errors import ModelError, first_line
from spatialgan.models.card import Card
from spatialgan.models.device import best_device, one_thread
from spatialgan.models.generator import Generator, TrainingRecord
from spatialgan.models.loading import METADATA_KEY
from spatialgan.models.network import MARGIN, Architecture, Cells, CountGenerator
from spatialgan.models.noise import placed_noise, tile_noise
from spatialgan.records import Result
from spatialgan.storage import file_hash, write_whole

FORMAT_VERSION = 1


class Contents(Result):
    format_version: int
    architecture: Architecture
    card: Card
    record: TrainingRecord


class NativeNetwork:
    margin = MARGIN

    def __init__(self, module: CountGenerator) -> None:
        self.device = best_device()
        self.module = module.to(self.device)

    def _describe(self, condition: np.ndarray, margin: int = 0) -> tuple[Cells, torch.Tensor]:
        """All that does not depend on the noise, for one tile."""
        features = self.module.context(torch.from_numpy(condition).to(self.device))
        hidden = self.module.hidden(features)[margin : len(features) - margin, margin : features.shape[1] - margin]
        return self.module.cells(hidden), self.module.mix(hidden)

    def _draw(self, cells: Cells, mix: torch.Tensor, noise: list[torch.Tensor]) -> np.ndarray:
        quantiles = self.module.quantiles(mix, [field.to(self.device) for field in noise])
        return self.module.values(cells, quantiles)[0].movedim(-1, -3).cpu().numpy()

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int = 0) -> np.ndarray:
        random = torch.Generator().manual_seed(seed)
        shape = (draws, self.module.attributes, *(size - 2 * margin for size in condition.shape[-2:]))
        with torch.inference_mode(), one_thread():
            return np.stack(
                [self._draw(*self._describe(tile, margin), tile_noise(shape, random)) for tile in condition], 1
            )

    def run_placed(self, condition: np.ndarray, window: Window, seed: int, draws: int) -> np.ndarray:
        """Draws for a window of a grid, given with its margin. Neighbouring windows join without a seam."""
        with torch.inference_mode(), one_thread():
            described = self._describe(condition, self.margin)
            sources = self.module.attributes
            return np.stack(
                [self._draw(*described, placed_noise(window, sources, seed, draw)) for draw in range(draws)]
            )


def model_bytes(generator: Generator) -> bytes:
    network = generator.network
    if not isinstance(network, NativeNetwork) or generator.record is None:
        raise ModelError(f"{generator.name} was not trained here, so only its card can be saved.")
    contents = Contents(
        format_version=FORMAT_VERSION,
        architecture=network.module.architecture,
        card=generator.card,
        record=generator.record,
    )
    weights = {name: tensor.cpu() for name, tensor in network.module.state_dict().items()}
    return safetensors.torch.save(weights, {METADATA_KEY: contents.model_dump_json()})


def save_model(generator: Generator, path: Path) -> None:
    write_whole(path, model_bytes(generator))


def load_native(path: Path) -> Generator:
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = json.loads(file.metadata()[METADATA_KEY])
            if stored["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path.name} has format version {stored['format_version']}; upgrade spatialgan to open it."
                )
            contents = Contents.model_validate(stored)
            module = CountGenerator(contents.architecture)
            module.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            contents.record.seen.squares()
    except (safetensors.SafetensorError, ValidationError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ModelError(f"{path.name} is damaged: {first_line(error)}.") from error
    if not all(weights.isfinite().all() for weights in module.parameters()):
        raise ModelError(f"{path.name} has weights that are NaN or infinite.")
    return Generator(
        str(path),
        NativeNetwork(module),
        contents.card,
        contents.record,
        path,
        path.parent,
        file_hash(path),
        step=contents.card.step,
    )
