"""Running our network on arrays."""

import numpy as np
import torch

from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.models.architecture import MARGIN, Architecture
from spatialgan.models.device import best_device, one_thread
from spatialgan.models.network import Cells, CountGenerator
from spatialgan.models.noise import placed_noise, tile_noise

BATCH_CELLS = 24_000  # enough to spread the cost of a call, and few enough to stay in the cache

STRIP_VALUES = 2**19  # a large window's features are joined a strip at a time, for the same reason


class Inference:
    def __init__(self, architecture: Architecture, weights: dict[str, np.ndarray]) -> None:
        self.device = best_device()
        self.module = CountGenerator(architecture).to(self.device)
        try:
            self.module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        except RuntimeError as error:
            raise ModelError("The model's file is damaged: its weights do not fit its network.") from error

    def _describe(self, condition: np.ndarray, margin: int) -> tuple[Cells, torch.Tensor]:
        """All that does not depend on the noise."""
        parts = self.module.context(torch.from_numpy(condition).to(self.device), margin)
        rows = max(1, STRIP_VALUES // sum(part[:, 0].numel() for part in parts))
        strips = zip(*(part.split(rows, 1) for part in parts), strict=True)
        return self.module.describe(torch.cat([self.module.hidden(torch.cat(strip, -1)) for strip in strips], 1))

    def _draw(self, cells: Cells, mix: torch.Tensor, noise: list[torch.Tensor]) -> np.ndarray:
        quantiles = self.module.quantiles(mix, [field.to(self.device) for field in noise])
        return self.module.values(cells, quantiles)[0].movedim(-1, -3).cpu().numpy()

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int) -> np.ndarray:
        random = torch.Generator().manual_seed(seed)
        size = max(1, BATCH_CELLS // condition[0, 0].size)
        results = []
        with torch.inference_mode(), one_thread():
            for start in range(0, len(condition), size):
                cells, mix = self._describe(condition[start : start + size], margin)
                shape = (draws, len(mix), self.module.attributes, *mix.shape[1:3])
                results.append(self._draw(cells, mix, tile_noise(shape, random)))
        return np.concatenate(results, 1)

    def run_placed(self, condition: np.ndarray, window: Window, seed: int, draws: int) -> np.ndarray:
        """Draws for one window of a grid, given with its margin. Neighbouring windows join without a seam."""
        with torch.inference_mode(), one_thread():
            cells, mix = self._describe(condition, MARGIN)
            noises = (placed_noise(window, self.module.attributes, seed, draw) for draw in range(draws))
            return np.concatenate([self._draw(cells, mix, noise) for noise in noises])
