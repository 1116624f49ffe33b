"""A patch discriminator, in each of the three arrangements."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.gan.settings import TrainSettings

FINE, COARSE = 16, 32
STRIDE = 4


class Discriminator(nn.Module):
    """Scores each 4 x 4 square. Tensors are (patches, rows, columns, channels)."""

    def __init__(self, attributes: int, channels: int, settings: TrainSettings) -> None:
        super().__init__()
        self.concatenates = settings.arrangement == "concat"
        self.projects = settings.arrangement == "projection"
        self.pooled = settings.projection == "pooled"
        self.fine = nn.Conv2d(attributes + 1 + channels * self.concatenates, FINE, 3, padding=1)
        self.gather = nn.Conv2d(FINE, COARSE, STRIDE, STRIDE)
        self.coarse = nn.Conv2d(COARSE, COARSE, 3, padding=1)
        self.realism = nn.Linear(COARSE, 1)
        if self.projects:
            self.embed_fine = nn.Linear(channels, FINE)
            self.embed_coarse = nn.Sequential(nn.Linear(channels, COARSE), nn.LeakyReLU(0.2), nn.Linear(COARSE, COARSE))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def look(self, sample: Tensor, usable: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Features of the sample per cell and per square. They depend on the condition only if it is concatenated."""
        seen = torch.cat([sample, usable, condition] if self.concatenates else [sample, usable], -1) * usable
        fine = functional.leaky_relu(self.fine(seen.movedim(-1, 1)), 0.2)
        coarse = functional.leaky_relu(self.coarse(functional.leaky_relu(self.gather(fine), 0.2)), 0.2)
        return fine.movedim(1, -1), coarse.movedim(1, -1)

    def score(self, features: tuple[Tensor, Tensor], usable: Tensor, condition: Tensor) -> Tensor:
        fine, coarse = features
        score = self.realism(coarse)
        if not self.projects:
            return score
        embedded = self.embed_coarse(squares(condition * usable))
        if self.pooled:
            return score + (coarse.mean((1, 2), True) * embedded.mean((1, 2), True)).sum(-1, True)
        per_cell = (fine * self.embed_fine(condition)).sum(-1, True) * usable
        return score + (coarse * embedded).sum(-1, True) + squares(per_cell)


def squares(cells: Tensor) -> Tensor:
    return functional.avg_pool2d(cells.movedim(-1, 1), STRIDE).movedim(1, -1)
