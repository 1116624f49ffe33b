"""Our generator of counts: fully convolutional, with no normalisation layers.

A pyramid of neighbourhood means feeds 1 x 1 convolutions, which give each cell a distribution (a chance of being
occupied, and a Weibull size if it is) and a mix of noise fields. The mixed noise picks each cell's quantile, so it
sets the texture and leaves the distribution alone.
"""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.models.architecture import Architecture
from spatialgan.models.coarse_cells import CoarseCells, coarse_cells_of
from spatialgan.models.noise import SPACINGS

POOLS = (1, 2, 4, 8)
INPUT_LIMIT = 6.0  # standard deviations; outliers would otherwise be extrapolated
GATE_SOFTNESS = 0.25
SMALLEST = 1e-4
STRIP_VALUES = 2**19  # a large window's features are joined a strip at a time, to stay in the cache
HEAPED_COUNTS = 12  # the smallest counts each get a learned width, since real counts pile up on some values
BENDS = (-9, -6, -4.5, -3.2, -2.2, -1.4, -0.7, 0, 0.5, 1, 1.4, 1.8, 3)  # logs of a standard exponential variable


class Cells(NamedTuple):
    """Each cell's distribution, as (..., bands) tensors."""

    occupancy: Tensor  # logit
    log_size: Tensor
    tail: Tensor  # the reciprocal of the Weibull shape


class CountGenerator(nn.Module):
    spacings = SPACINGS
    indicators: Tensor
    least: Tensor
    typical: Tensor
    most: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.planes = len(architecture.least)
        width = architecture.width
        # On channels-last tensors a linear layer is a 1 x 1 convolution.
        self.first = nn.Linear(len(architecture.indicators) * (len(POOLS) + 1), width)
        self.second = nn.Linear(width, width)
        self.distribution = nn.Linear(width, 3 * self.planes)
        self.texture = nn.Linear(width, len(SPACINGS))
        self.coupling = nn.Parameter(torch.eye(self.planes).repeat(len(SPACINGS), 1, 1))
        self.heaping = nn.Parameter(torch.zeros(self.planes, HEAPED_COUNTS))
        for name in ("indicators", "least", "typical", "most"):
            self.register_buffer(name, torch.tensor(getattr(architecture, name)), persistent=False)

    def field(self, condition: Tensor, margin: int) -> tuple[Cells, Tensor, dict[int, CoarseCells]]:
        """All that does not depend on the noise."""
        parts = self.context(condition, margin)
        rows = max(1, STRIP_VALUES // sum(part[:, 0].numel() for part in parts))
        strips = zip(*(part.split(rows, 1) for part in parts), strict=True)
        cells, mix = self._read(torch.cat([self._outputs(self.hidden(torch.cat(strip, -1))) for strip in strips], 2))
        return cells, mix, coarse_cells_of(self.architecture, condition, margin)

    def draw(self, field: tuple[Cells, Tensor, dict[int, CoarseCells]], noise: list[Tensor]) -> Tensor:
        """Samples, from noise fields of the same shape: (draws, tiles, bands, rows, columns)."""
        cells, mix, coarse = field
        quantiles = self.quantiles(mix, noise)
        sample, built = self.values(cells, quantiles)[0], self.architecture
        for band, given in coarse.items():
            of_band = self.mix_by_band(mix)[..., band * built.own_grains, :]
            sample[..., band] = given.counts_met(
                partial(self._band_values, cells, band),
                given.within(quantiles[..., band], of_band, SPACINGS),
                built.least[band],
                built.whole_numbers,
            )
        return sample.movedim(-1, -3)

    def _band_values(self, cells: Cells, band: int, quantiles: Tensor) -> Tensor:
        return self.values(cells, quantiles[..., None])[0][..., band]

    def context(self, condition: Tensor, margin: int) -> list[Tensor]:
        """(tiles, channels, rows, columns) to (tiles, rows, columns, features) less the margin, in several parts."""
        _, channels, rows, columns = condition.shape
        pooled = condition.contiguous(memory_format=torch.channels_last).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        if rows % POOLS[-1] or columns % POOLS[-1]:
            pooled = functional.pad(pooled, (0, -columns % POOLS[-1], 0, -rows % POOLS[-1]))
        box = pooled.new_full((channels, 1, 3, 3), 1 / 9)
        levels = [pooled]
        for pool in POOLS:
            pooled = _halved(pooled) if pool > 1 else pooled
            means = functional.conv2d(pooled, box, padding=1, groups=channels)
            # The root of a class's share tells 'a little of it' from 'none of it'. Taken as x * rsqrt(x), row by row,
            # because sqrt is slow on zeros and a short last axis is not vectorised.
            by_row = means.permute(0, 2, 3, 1).flatten(2)
            rooted = self.indicators.float().repeat(means.shape[-1])
            by_row *= torch.addcmul(1 - rooted, by_row.abs(), rooted).clamp_(min=1e-12).rsqrt_()
            levels.append(by_row.unflatten(2, (-1, channels)).permute(0, 3, 1, 2))
        # The coarse levels are doubled in size together, so only one pass is at full resolution.
        while len(levels) > 3:
            levels[-2:] = [torch.cat([levels[-2], _doubled(levels[-1])], 1)]
        levels[-1] = _doubled(levels[-1])
        core = (slice(None), slice(margin, rows - margin), slice(margin, columns - margin))
        return [level.permute(0, 2, 3, 1)[core] for level in levels]

    def hidden(self, features: Tensor) -> Tensor:
        if torch.is_grad_enabled() or features.ndim < 4:
            return self.second(self.first(features).relu_()).relu_()
        # For whole tiles the convolution kernels are the quicker way to the same sums.
        cells = features.movedim(-1, 1)
        for layer in (self.first, self.second):
            cells = functional.conv2d(cells, layer.weight[..., None, None], layer.bias).relu_()
        return cells.movedim(1, -1)

    def describe(self, hidden: Tensor) -> tuple[Cells, Tensor]:
        """Each cell's distribution, and the weight of each noise field in it. The weights' squares add up to 1."""
        return self._read(self._outputs(hidden))

    def _outputs(self, hidden: Tensor) -> Tensor:
        heads = (self.distribution, self.texture)
        weight, bias = torch.cat([head.weight for head in heads]), torch.cat([head.bias for head in heads])
        # Stored one output after another, since arithmetic on interleaved slices is not vectorised.
        planes = torch.addmm(bias[:, None], weight, hidden.reshape(-1, hidden.shape[-1]).T)
        return planes.view(len(planes), *hidden.shape[:-1])

    def _read(self, outputs: Tensor) -> tuple[Cells, Tensor]:
        planes = outputs.movedim(0, -1)
        occupancy, log_size, tail, texture = planes.split([self.planes] * 3 + [len(SPACINGS)], -1)
        cells = Cells(occupancy, log_size.clamp(-12, 12), torch.exp(2.2 * torch.tanh(tail / 2.2 + 0.55) - 1.1))
        mix = texture.clamp(-20, 20).mul(0.5).exp()
        return cells, mix * mix.square().sum(-1, keepdim=True).rsqrt()

    def quantiles(self, mix: Tensor, noise: list[Tensor]) -> Tensor:
        """Standard normal values, (..., rows, columns, bands), from fields of (..., bands, rows, columns)."""
        fields = [field.movedim(-3, -1) for field in noise]
        if self.planes > 1:
            couplings = functional.normalize(self.coupling, dim=-1)
            fields = [field @ coupling.T for field, coupling in zip(fields, couplings, strict=True)]
        weights = self.mix_by_band(mix).unbind(-1)
        total = fields[0] * weights[0]
        for field, weight in zip(fields[1:], weights[1:], strict=True):
            total = torch.addcmul(total, field, weight)
        return total

    def mix_by_band(self, mix: Tensor) -> Tensor:
        """(..., fields) to (..., bands or 1, fields). The length of a band's coupling is its taste for that field."""
        if not self.architecture.own_grains:
            return mix[..., None, :]
        return functional.normalize(mix[..., None, :] * self.coupling.norm(dim=-1).T, dim=-1)

    def values(self, cells: Cells, quantiles: Tensor) -> tuple[Tensor, Tensor | None]:
        """The sample and, when gradients are on, a smooth stand-in for it through which they can flow."""
        # Positive in a share sigmoid(occupancy) of draws, and then a standard exponential variable.
        above = torch.erfc(quantiles * math.sqrt(0.5)).clamp(min=1e-12).log()
        excess = functional.logsigmoid(cells.occupancy) + math.log(2) - above
        with torch.no_grad():
            sample = self.amounts(cells, excess.clamp(min=SMALLEST))
            sample *= excess.sign().relu_()
        if not torch.is_grad_enabled():
            return sample, None
        smooth = self._size(cells, functional.softplus(excess, 1 / GATE_SOFTNESS) + SMALLEST)
        return sample, torch.sigmoid(excess / GATE_SOFTNESS) * (self.least + smooth)

    def amounts(self, cells: Cells, excess: Tensor) -> Tensor:
        """What an occupied cell holds, given a standard exponential variable."""
        size = self._size(cells, excess)
        return torch.minimum(self.least + (self._count(size) if self.architecture.whole_numbers else size), self.most)

    def _size(self, cells: Cells, excess: Tensor) -> Tensor:
        return self.typical * torch.addcmul(cells.log_size, cells.tail, self._bent(excess.log())).exp()

    def _bent(self, logs: Tensor, back: bool = False) -> Tensor:
        """Fractions do not heap. For them `heaping` holds log slopes, which bend the Weibull to the data's shape."""
        if self.architecture.whole_numbers:
            return logs
        slopes, knots = self.heaping.clamp(-3, 3).T, logs.new_tensor(BENDS)[:, None]
        if back:
            reached = functional.pad((slopes.exp() * knots.diff(dim=0)).cumsum(0), (0, 0, 1, 0))
            slopes, knots = -slopes, reached - reached[BENDS.index(0)]
        bent = logs
        for extra, low, high in zip(slopes.expm1(), knots[:-1], knots[1:], strict=True):
            bent = torch.addcmul(bent, extra, logs.clamp(low, high) - torch.zeros_like(low).clamp(low, high))
        return bent

    def _edges(self) -> Tensor:
        """(bands, counts): the size at which each count above the least begins."""
        return functional.pad(self.heaping.clamp(-5, 3).exp().cumsum(-1), (1, 0))

    def _count(self, size: Tensor) -> Tensor:
        edges = self._edges()
        count = (size - edges[:, -1]).relu_().floor_()
        reached = torch.empty_like(size)
        for edge in edges.T[1:]:
            count += torch.ge(size, edge, out=reached)
        return count

    def hazards(self, cells: Cells, target: Tensor) -> tuple[Tensor, Tensor]:
        """Minus the log of an occupied cell's chance of reaching each value, and of passing it."""
        size = (target - self.least).clamp(min=0)
        if self.architecture.whole_numbers:
            counts = torch.stack([size, size + 1])
            heaped = counts.clamp(max=HEAPED_COUNTS)
            edges = self._edges().T.gather(0, heaped.long().view(-1, self.planes))
            bounds = edges.view_as(counts) + counts - heaped
        else:
            # Narrow bins, so that a pile of equal values cannot score without bound.
            bounds = torch.stack([size, 1.02 * size + SMALLEST * self.typical])
        power = (torch.log((bounds / self.typical).clamp(min=1e-12)) - cells.log_size) / cells.tail
        power = self._bent(power, back=True)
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


def _halved(cells: Tensor) -> Tensor:
    """The same as avg_pool2d, which is slow for few channels."""
    rows = cells[..., ::2, :] + cells[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def _doubled(cells: Tensor) -> Tensor:
    return functional.interpolate(cells, scale_factor=2, mode="bilinear")
