"""Our generator: fully convolutional, with no normalisation layers.

A pyramid of neighbourhood means feeds 1 x 1 convolutions, which give each cell a distribution (a chance of being
occupied, and a Weibull size if it is) and a mix of noise fields. The mixed noise picks each cell's quantile, so it
sets the texture and leaves the distribution alone.
"""

import math
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from spatialgan import limits
from spatialgan.models.noise import SPACINGS
from spatialgan.records import Settings

POOLS = (1, 2, 4, 8)
MARGIN = 16  # exactly the pyramid's reach beyond a window whose edges are multiples of the largest pool
INPUT_LIMIT = 6.0  # standard deviations; outliers would otherwise be extrapolated
GATE_SOFTNESS = 0.25
SMALLEST = 1e-4
HEAPED_COUNTS = 12  # the smallest counts each get a learned width, since real counts pile up on some values


class Architecture(Settings):
    indicators: tuple[bool, ...] = Field(min_length=1, max_length=limits.COVARIATES * limits.CLASSES)  # 0/1 channels
    width: int = Field(32, ge=1, le=512)
    whole_numbers: bool
    least: tuple[float, ...] = Field(min_length=1, max_length=limits.ATTRIBUTES)  # the smallest value above zero
    typical: tuple[float, ...]  # the mean of an occupied cell above `least`
    most: tuple[float, ...]


class Cells(NamedTuple):
    """Each cell's distribution, as (..., attributes) tensors."""

    occupancy: Tensor  # logit
    log_size: Tensor
    tail: Tensor  # the reciprocal of the Weibull shape


class CountGenerator(nn.Module):
    indicators: Tensor
    least: Tensor
    typical: Tensor
    most: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.attributes = len(architecture.least)
        width = architecture.width
        # On channels-last tensors a linear layer is a 1 x 1 convolution, and faster.
        self.first = nn.Linear(len(architecture.indicators) * (len(POOLS) + 1), width)
        self.second = nn.Linear(width, width)
        self.distribution = nn.Linear(width, 3 * self.attributes)
        self.texture = nn.Linear(width, len(SPACINGS))
        self.coupling = nn.Parameter(torch.eye(self.attributes).repeat(len(SPACINGS), 1, 1))
        self.heaping = nn.Parameter(torch.zeros(self.attributes, HEAPED_COUNTS))
        for name in ("indicators", "least", "typical", "most"):
            self.register_buffer(name, torch.tensor(getattr(architecture, name)), persistent=False)

    def context(self, condition: Tensor) -> Tensor:
        """(channels, rows, columns) to (rows, columns, features): each channel, then its ever wider means."""
        channels, rows, columns = condition.shape
        pooled = functional.pad(condition[None], (0, -columns % POOLS[-1], 0, -rows % POOLS[-1]))
        pooled = pooled.contiguous(memory_format=torch.channels_last).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        box = pooled.new_full((channels, 1, 3, 3), 1 / 9)
        levels = [pooled]
        for pool in POOLS:
            pooled = functional.avg_pool2d(pooled, 2) if pool > 1 else pooled
            means = functional.conv2d(pooled, box, padding=1, groups=channels)
            # The root of a class's share tells 'a little of it' from 'none of it'.
            means = torch.where(self.indicators[:, None, None], means.abs().sqrt_(), means)
            levels.append(functional.interpolate(means, scale_factor=pool, mode="bilinear") if pool > 1 else means)
        return torch.cat([level[0].permute(1, 2, 0)[:rows, :columns] for level in levels], -1)

    def hidden(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).relu_()

    def cells(self, hidden: Tensor) -> Cells:
        occupancy, log_size, tail = _planes(self.distribution, hidden).chunk(3, -1)
        return Cells(occupancy, log_size.clamp(-12, 12), torch.exp(2.2 * torch.tanh(tail / 2.2 + 0.55) - 1.1))

    def mix(self, hidden: Tensor) -> Tensor:
        """Each noise field's weight in each cell. The squares add up to 1."""
        weights = _planes(self.texture, hidden).clamp(-20, 20).mul(0.5).exp()
        return weights * weights.square().sum(-1, keepdim=True).rsqrt()

    def quantiles(self, mix: Tensor, noise: list[Tensor]) -> Tensor:
        """Standard normal values, (..., rows, columns, attributes), from fields of (..., attributes, rows, columns)."""
        fields = [field.movedim(-3, -1) for field in noise]
        if self.attributes > 1:
            couplings = functional.normalize(self.coupling, dim=-1)
            fields = [field @ coupling.T for field, coupling in zip(fields, couplings, strict=True)]
        total = fields[0] * mix[..., :1]
        for index, field in enumerate(fields[1:], 1):
            total = torch.addcmul(total, field, mix[..., index : index + 1])
        return total

    def values(self, cells: Cells, quantiles: Tensor) -> tuple[Tensor, Tensor | None]:
        """The sample and, when gradients are on, a smooth stand-in for it through which they can flow."""
        # Positive in a share sigmoid(occupancy) of draws, and then a standard exponential variable.
        above = torch.erfc(quantiles * math.sqrt(0.5)).clamp(min=1e-12).log()
        excess = functional.logsigmoid(cells.occupancy) + math.log(2) - above
        with torch.no_grad():
            size = self._size(cells, excess.clamp(min=SMALLEST))
            sample = torch.minimum(
                self.least + (self._count(size) if self.architecture.whole_numbers else size), self.most
            )
            sample = sample * (excess > 0)
        if not torch.is_grad_enabled():
            return sample, None
        smooth = self._size(cells, functional.softplus(excess, 1 / GATE_SOFTNESS) + SMALLEST)
        return sample, torch.sigmoid(excess / GATE_SOFTNESS) * (self.least + smooth)

    def _size(self, cells: Cells, excess: Tensor) -> Tensor:
        return self.typical * torch.addcmul(cells.log_size, cells.tail, excess.log()).exp()

    def _edges(self) -> Tensor:
        """(attributes, counts): the size at which each count above the least begins."""
        return functional.pad(self.heaping.clamp(-5, 3).exp().cumsum(-1), (1, 0))

    def _count(self, size: Tensor) -> Tensor:
        edges = self._edges()
        count = (size - edges[:, -1]).relu_().floor_()
        for edge in edges.T[1:]:
            count += size >= edge
        return count

    def hazards(self, cells: Cells, target: Tensor) -> tuple[Tensor, Tensor]:
        """Minus the log of an occupied cell's chance of reaching each value, and of passing it."""
        size = (target - self.least).clamp(min=0)
        if self.architecture.whole_numbers:
            counts = torch.stack([size, size + 1])
            heaped = counts.clamp(max=HEAPED_COUNTS)
            edges = self._edges().T.gather(0, heaped.long().view(-1, self.attributes))
            bounds = edges.view_as(counts) + counts - heaped
        else:
            # Narrow bins, so that a pile of equal values cannot score without bound.
            bounds = torch.stack([size, 1.02 * size + SMALLEST * self.typical])
        power = (torch.log((bounds / self.typical).clamp(min=1e-12)) - cells.log_size) / cells.tail
        # Linear past e^3, so that one outlier cannot blow up a step.
        reaching, passing = power.clamp(-30, 3).exp() * (1 + (power - 3).relu())
        return reaching * (size > 0), passing

    def surprise(self, cells: Cells, target: Tensor, hazards: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Each observed value's negative log-likelihood."""
        occupied = (target > 0).float()
        reaching, passing = hazards or self.hazards(cells, target)
        of_size = reaching - torch.log(1e-12 - torch.expm1(reaching - passing))
        return (
            functional.binary_cross_entropy_with_logits(cells.occupancy, occupied, reduction="none")
            + occupied * of_size
        )


def _planes(layer: nn.Linear, hidden: Tensor) -> Tensor:
    """`layer(hidden)`, stored one output after another, since arithmetic on interleaved slices is not vectorised."""
    flat = torch.addmm(layer.bias[:, None], layer.weight, hidden.reshape(-1, hidden.shape[-1]).T)
    return flat.view(len(flat), *hidden.shape[:-1]).movedim(0, -1)
