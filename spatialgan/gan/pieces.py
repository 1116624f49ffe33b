"""The parts of our trainer that fit into any PyTorch loop. Tensors are (batch, channels, rows, columns).

A `mask` is (batch, 1, rows, columns): 1 where a cell counts, and 0 where it has no data.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.gan.discriminator import ProjectionDiscriminator

__all__ = [
    "ProjectionDiscriminator",
    "StratifiedPatches",
    "WithNoise",
    "crps_loss",
    "mask_forbidden",
    "masked_mean",
    "mismatch_loss",
    "mismatched",
]


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """The mean over the cells that count. The mask is averaged down to the size of `values`."""
    if mask is None:
        return values.mean()
    if mask.shape[-2:] != values.shape[-2:]:
        mask = functional.adaptive_avg_pool2d(mask, (values.shape[-2], values.shape[-1]))
    return (values.mean(-3, True) * mask).sum() / mask.sum().clamp(min=1e-6)


def mismatched(condition: Tensor) -> Tensor:
    """For each patch, a condition from elsewhere: the next patch's or, in a batch of one, its own moved by half."""
    if len(condition) > 1:
        return condition.roll(1, 0)
    return condition.roll((condition.shape[-2] // 2, condition.shape[-1] // 2), (-2, -1))


def mismatch_loss(scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """A hinge loss on a discriminator's `scores` for real patches under `mismatched(condition)`, which it must reject.

    Patches must be drawn independently of each other: neighbours share their condition, so right pairs would count
    as wrong.
    """
    return masked_mean(functional.relu(1 + scores), mask)


def crps_loss(
    members: Tensor | Sequence[Tensor], observed: Tensor, mask: Tensor | None = None, scales: Sequence[int] = (1, 4, 16)
) -> Tensor:
    """The fair CRPS of two or more draws for the same condition, averaged over means of squares of each of `scales`.

    It is L1 less the draws' own spread. So it is least for the true distribution, where L1 is least with no noise.
    """
    errors = (members if isinstance(members, Tensor) else torch.stack(list(members))) - observed
    if len(errors) < 2:
        raise ValueError(f"The CRPS needs at least 2 draws for each condition, not {len(errors)}.")
    mask = torch.ones_like(observed[:, :1]) if mask is None else mask
    errors = torch.where(mask > 0, errors, 0)
    losses = []
    for scale in scales:
        pooled, counted = errors, mask
        if scale > 1:
            counted = functional.avg_pool2d(mask, scale, ceil_mode=True)
            sums = functional.avg_pool2d(errors.flatten(0, 1), scale, ceil_mode=True)
            pooled = sums.unflatten(0, errors.shape[:2]) / counted.clamp(min=1e-6)
        losses.append(masked_mean(fair_crps(pooled), counted))
    return torch.stack(losses).mean()


def fair_crps(errors: Tensor) -> Tensor:
    """Cell by cell, from (draws, ...) differences between the draws and what was observed."""
    apart = sum((errors[step:] - errors[:-step]).abs().sum(0) for step in range(1, len(errors)))
    return errors.abs().mean(0) - apart / (len(errors) * (len(errors) - 1))


def mask_forbidden(sample: Tensor, forbidden: Tensor, empty: float = 0.0) -> Tensor:
    """`sample`, with `empty` wherever `forbidden` is not 0; for a tanh output that is -1.

    Apply it to real and generated patches alike, and again when generating. Unlike a product, it clears NaN too.
    """
    return torch.where(forbidden != 0, empty, sample)


class WithNoise(nn.Module):
    """Gives `generator` fresh noise as `planes` more input channels, in grains of 1, 4, 16, ... cells.

    Dropout alone seldom gives enough variation, and never at a large scale.
    """

    def __init__(self, generator: nn.Module, planes: int = 3) -> None:
        super().__init__()
        self.generator, self.planes = generator, planes

    def forward(self, condition: Tensor) -> Tensor:
        (count, _, rows, columns), parts = condition.shape, [condition]
        for grain in (4**plane for plane in range(self.planes)):
            knots = torch.randn(count, 1, rows // grain + 2, columns // grain + 2).to(condition)
            noise = functional.interpolate(knots, scale_factor=float(grain), mode="bicubic")
            parts.append(noise[..., grain // 2 : grain // 2 + rows, grain // 2 : grain // 2 + columns])
        return self.generator(torch.cat(parts, 1))


class StratifiedPatches:
    """Draws patches around random cells, each class by the square root of its area, so that rare ones are seen more.

    `classes` is a (rows, columns) map of whole numbers, or several that count equally; bin a continuous covariate.
    `weights` is 0 where no patch may be centred. Where cells were sampled, it is how many each one stands for.
    """

    def __init__(self, classes: np.ndarray | Sequence[np.ndarray], weights: np.ndarray | None = None) -> None:
        maps = np.reshape(np.asarray(classes), (-1, *np.shape(classes)[-2:]))
        weights = np.ones(maps.shape[1:]) if weights is None else np.asarray(weights, float)
        self._cells, self._width = np.flatnonzero(weights), maps.shape[-1]
        weights, chances = weights.ravel()[self._cells], np.zeros(len(self._cells))
        for cells in maps:
            stratum = np.unique(cells.ravel()[self._cells], return_inverse=True)[1]
            # A class that was sampled heavily on purpose keeps that lead; within it, the weights undo the sampling.
            chance = weights * (np.sqrt(np.bincount(stratum)) / np.bincount(stratum, weights))[stratum]
            chances += chance / chance.sum()
        self._reached = np.cumsum(chances)

    def centres(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Their rows and columns."""
        drawn = self._cells[np.searchsorted(self._reached, random.random(count) * self._reached[-1])]
        return np.divmod(drawn, self._width)

    def draw(self, maps: Sequence[Tensor], count: int, side: int, random: np.random.Generator) -> list[Tensor]:
        """From each (channels, rows, columns) map, the same (count, channels, side, side) patches."""
        rows, columns = (
            np.clip(centres - side // 2, 0, size - side)
            for centres, size in zip(self.centres(count, random), maps[0].shape[-2:], strict=True)
        )
        corners = list(zip(rows, columns, strict=True))
        return [torch.stack([each[:, top : top + side, left : left + side] for top, left in corners]) for each in maps]
