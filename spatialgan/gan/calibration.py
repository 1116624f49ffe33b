"""The last touch to a network that was fitted by likelihood: a few moments are matched on the cells that it saw.

A likelihood weighs all cells alike, so it can leave the total a few percent off, the largest values too far apart,
and the texture too grainy.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.gan.patches import Patches
from spatialgan.models.network import BENDS, Cells, CountGenerator
from spatialgan.models.noise import tile_noise

CELLS, PATCHES = 30_000, 250
SQUARE, SPREAD_SLACK, SPREAD_WEIGHT = 4, 0.1, 3.0
DOUBT = 0.03  # about the noise in a measure of the grain
LAGS = (1, 3, 6)
NODES = 12
UPPER_TAIL = 1  # the bend above which a fifteenth of the values lie
HEADS = ("occupancy", "size", "tail")
# Of the outputs' biases, which are logs.
LARGEST_SHIFTS = {"occupancy": 0.3, "size": 0.3, "tail": 0.4, "bends": 1.0, "grain": 1.2, "tilt": 2.0}


class Calibration:
    def __init__(self, patches: Patches) -> None:
        weights = torch.from_numpy(patches.stands_for / patches.stands_for.sum()).float()
        observed = patches.target.cpu()
        self.occupied, self.mean = weights @ (observed > 0).float(), weights @ observed
        # Half of the cells at which the model is evaluated are occupied ones, since its own mean is high there too.
        chances = patches.stands_for * np.where(observed.sum(1) > 0, 1 + 1 / float(self.occupied.max()), 1)
        chances /= chances.sum()
        drawn = np.searchsorted(np.cumsum(chances), (np.arange(CELLS) + 0.5) / CELLS)
        self.rows, counts = np.unique(drawn.clip(max=len(weights) - 1), return_counts=True)
        self.shares = weights[self.rows] * torch.from_numpy(counts / CELLS / chances[self.rows]).float()
        self.patches, self.places = patches, patches.patch_rows(np.random.default_rng(0), PATCHES, by_target=True)

    @torch.no_grad()
    def apply(self, network: CountGenerator) -> None:
        batch = self.patches.rows(self.rows)
        hidden, shares = network.hidden(batch.features), self.shares.to(batch.target)
        wanted = self.mean.to(shares)
        biases = dict(zip(HEADS, network.get_parameter("distribution.bias").chunk(3), strict=True))
        # Fractions have bends, by which the largest values can be drawn in while the rest stay as they are.
        tail = "tail" if network.architecture.whole_numbers else "bends"
        biases["bends"] = network.heaping.T[BENDS.index(UPPER_TAIL) :]
        # Gauss-Laguerre would ring on whole numbers, so the exponential variable is taken at mid-points of its root.
        roots = (torch.arange(NODES).to(shares) + 0.5) * 3 / NODES
        masses = functional.normalize(roots * torch.exp(-roots.square()), 1, 0)

        def occupied(cells: Cells) -> Tensor:
            return shares @ torch.sigmoid(cells.occupancy)

        def moments(cells: Cells) -> list[Tensor]:
            amounts = network.amounts(cells, roots.square()[:, None, None])
            return [torch.sigmoid(cells.occupancy) * torch.tensordot(masses, amounts**power, 1) for power in (1, 2)]

        def spread_over_error(cells: Cells) -> Tensor:
            """As a log, once the total is right."""
            level = (wanted / (shares @ moments(cells)[0])).log()
            means, squares = moments(cells._replace(log_size=cells.log_size + level))
            return torch.log(shares @ (squares - means.square()) / (shares @ (means - batch.target).square())) / 2

        def match(head: str, measure: Callable[[Cells], Tensor], goal: Tensor) -> None:
            def shifted(shift: Tensor) -> Tensor:
                biases[head].copy_(start + shift)
                return measure(network.describe(hidden)[0])

            start = biases[head].clone()
            biases[head].copy_(start + solved(shifted, goal, head))

        match("occupancy", occupied, self.occupied.to(shares))
        match(tail, spread_over_error, torch.zeros_like(wanted))
        match("size", lambda cells: (shares @ moments(cells)[0]).log(), wanted.log())
        network.get_parameter("texture.bias")[0] -= self._coarsening(network)

    def _coarsening(self, network: CountGenerator) -> Tensor:
        """How much less white noise makes next neighbours as alike, beside farther ones, as they are in the data.

        That gives way where squares' sums would then vary clearly more or less than they err.
        """
        batch = self.patches.rows(self.places)
        cells, mix = network.describe(network.hidden(batch.features))
        shape = (2, PATCHES, network.planes, *self.places.shape[1:])
        noise = [each.to(mix.device) for each in tile_noise(shape, torch.Generator().manual_seed(0))]

        def smoothness(values: Tensor) -> Tensor:
            near, *far = (roughness(values, batch.usable, lag) for lag in LAGS)
            return torch.log(torch.stack(far).mean() / near)

        def squares(values: Tensor) -> Tensor:
            return functional.avg_pool2d((values * batch.usable).sum(-1), SQUARE, 2).sqrt()

        def misfits(shift: float) -> Tensor:
            changed = functional.normalize(torch.cat([mix[..., :1] * math.exp(-shift / 2), mix[..., 1:]], -1), dim=-1)
            draws = network.values(cells, network.quantiles(changed, noise))[0]
            sums = squares(draws)
            variance = (sums[0] - sums[1]).square().mean() / 2
            error = ((sums - squares(batch.target)).square().mean() - variance).clamp(min=variance / 9)
            return torch.stack([smoothness(draws[0]) - smoothness(batch.target), torch.log(variance / error) / 2])

        most, steps = LARGEST_SHIFTS["grain"], torch.linspace(-1, 1, 81).to(mix)
        low, middle, high = (misfits(shift)[:, None].nan_to_num(0, 0, 0) for shift in (-most, 0, most))
        grain, spread = middle + (high - low) / 2 * steps + ((high + low) / 2 - middle) * steps.square()
        cost = (
            grain.square() + (SPREAD_WEIGHT * (spread.abs() - SPREAD_SLACK).relu()).square() + (DOUBT * steps).square()
        )
        return most * steps[cost.argmin()]


def roughness(values: Tensor, usable: Tensor, lag: int, power: int = 1) -> Tensor:
    """The mean step between cells `lag` apart, in (patches, rows, columns, bands)."""
    steps, pairs = values.new_zeros(()), values.new_zeros(())
    for cells, counted in ((values, usable), (values.transpose(1, 2), usable.transpose(1, 2))):
        both = counted[:, lag:] * counted[:, :-lag]
        steps, pairs = steps + ((cells[:, lag:] - cells[:, :-lag]).abs() ** power * both).sum(), pairs + both.sum()
    return (steps / pairs) ** (1 / power)


def solved(measure: Callable[[Tensor], Tensor], wanted: Tensor, name: str, doubt: float = 0.0) -> Tensor:
    """The shift at which a rising measure meets `wanted`, by one secant step within its bounds.

    A measure that moves by less than its `doubt` is not chased.
    """
    most = LARGEST_SHIFTS[name]
    here = measure(torch.zeros_like(wanted))
    bound = most * torch.sign(wanted - here)
    effect = measure(bound) - here
    return (bound * ((wanted - here) * effect / (effect.square() + doubt**2)).clamp(0, 1)).nan_to_num(0)
