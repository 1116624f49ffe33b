"""Running our networks on arrays."""

from typing import Any

import numpy as np
import torch

from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.models.architecture import Architecture, FieldArchitecture
from spatialgan.models.device import best_device, one_thread
from spatialgan.models.field_network import FieldGenerator
from spatialgan.models.network import CountGenerator
from spatialgan.models.noise import placed_noise, tile_noise

BATCH_CELLS = 24_000  # enough to spread the cost of a call, and few enough to stay in the cache


class Inference:
    def __init__(self, architecture: Architecture | FieldArchitecture, weights: dict[str, np.ndarray]) -> None:
        self.device = best_device()
        self.module = (
            CountGenerator(architecture) if isinstance(architecture, Architecture) else FieldGenerator(architecture)
        )
        try:
            self.module.to(self.device).load_state_dict(
                {name: torch.tensor(values) for name, values in weights.items()}
            )
        except RuntimeError as error:
            raise ModelError("The model's file is damaged: its weights do not fit its network.") from error

    def _field(self, condition: np.ndarray, margin: int) -> Any:
        return self.module.field(torch.from_numpy(condition).to(self.device), margin)

    def _draw(self, field: Any, noise: list[torch.Tensor], rim: int) -> np.ndarray:
        drawn = self.module.draw(field, [each.to(self.device) for each in noise]).cpu().numpy()
        return drawn[..., rim : drawn.shape[-2] - rim, rim : drawn.shape[-1] - rim]

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int) -> np.ndarray:
        random, module = torch.Generator().manual_seed(seed), self.module
        size, rim = max(1, BATCH_CELLS // condition[0, 0].size), min(margin, module.architecture.rim)
        results = []
        with torch.inference_mode(), one_thread():
            for start in range(0, len(condition), size):
                tiles = condition[start : start + size]
                shape = (draws, len(tiles), module.planes, *(side - 2 * (margin - rim) for side in tiles.shape[-2:]))
                noise = tile_noise(shape, random, module.spacings)
                results.append(self._draw(self._field(tiles, margin - rim), noise, rim))
        return np.concatenate(results, 1)

    def run_placed(self, condition: np.ndarray, window: Window, seed: int, draws: int) -> np.ndarray:
        """Draws for one window of a grid, given with its margin. Neighbouring windows join without a seam."""
        module, rim = self.module, self.module.architecture.rim
        with torch.inference_mode(), one_thread():
            field, drawn = self._field(condition, module.architecture.margin - rim), window.grown(rim)
            noises = (placed_noise(drawn, module.planes, seed, draw, module.spacings) for draw in range(draws))
            return np.concatenate([self._draw(field, [each[None, None] for each in noise], rim)[0] for noise in noises])
