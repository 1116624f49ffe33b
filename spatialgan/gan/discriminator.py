"""A patch discriminator, in each of the three arrangements."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.models.card import Arrangement

FINE, COARSE = 16, 32
STRIDE = 4


class ProjectionDiscriminator(nn.Module):
    """Scores each 4 x 4 square of a sample of `bands` bands, given a condition of `channels` channels.

    The score is a square's realism plus the inner product of the sample's features with an embedding of the condition,
    cell by cell, so it can tell what is in the wrong place. `pooled` averages both over the patch first, and the other
    arrangements concatenate the condition or leave it out; they are there to be compared with.
    """

    def __init__(
        self, bands: int, channels: int, arrangement: Arrangement = "projection", pooled: bool = False
    ) -> None:
        super().__init__()
        self.concatenates, self.projects, self.pooled = arrangement == "concat", arrangement == "projection", pooled
        self.fine = nn.Conv2d(bands + 1 + channels * self.concatenates, FINE, 3, padding=1)
        self.gather = nn.Conv2d(FINE, COARSE, STRIDE, STRIDE)
        self.coarse = nn.Conv2d(COARSE, COARSE, 3, padding=1)
        self.realism = nn.Linear(COARSE, 1)
        if self.projects:
            self.embed_fine = nn.Linear(channels, FINE)
            self.embed_coarse = nn.Sequential(nn.Linear(channels, COARSE), nn.LeakyReLU(0.2), nn.Linear(COARSE, COARSE))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, sample: Tensor, condition: Tensor, mask: Tensor | None = None) -> Tensor:
        """(batch, 1, rows / 4, columns / 4) scores, high for what looks real."""
        mask = torch.ones_like(sample[:, :1]) if mask is None else mask
        return self.score(self.look(sample, condition, mask), condition, mask)

    def look(self, sample: Tensor, condition: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Features of the sample per cell and per square. They depend on the condition only if it is concatenated."""
        parts = [sample, mask, condition] if self.concatenates else [sample, mask]
        seen = torch.cat([_channels_last(part) for part in parts], -1) * _channels_last(mask)
        fine = functional.leaky_relu(self.fine(seen.movedim(-1, 1)), 0.2)
        coarse = functional.leaky_relu(self.coarse(functional.leaky_relu(self.gather(fine), 0.2)), 0.2)
        return _channels_last(fine), _channels_last(coarse)

    def score(self, features: tuple[Tensor, Tensor], condition: Tensor, mask: Tensor) -> Tensor:
        fine, coarse = features
        score, condition, mask = self.realism(coarse), _channels_last(condition), _channels_last(mask)
        if self.projects:
            embedded = self.embed_coarse(_squares(condition * mask))
            if self.pooled:
                score = score + (coarse.mean((1, 2), True) * embedded.mean((1, 2), True)).sum(-1, True)
            else:
                per_cell = (fine * self.embed_fine(condition)).sum(-1, True) * mask
                score = score + (coarse * embedded).sum(-1, True) + _squares(per_cell)
        return score.movedim(-1, 1)


def _channels_last(cells: Tensor) -> Tensor:
    """On such tensors a linear layer is a 1 x 1 convolution, and the quickest one."""
    return cells.movedim(1, -1)


def _squares(cells: Tensor) -> Tensor:
    return _channels_last(functional.avg_pool2d(cells.movedim(-1, 1), STRIDE))
