"""The default paired loss: the likelihood of single cells, and of pairs of cells for the texture.

Both are proper scores, so unlike a per-sample L1 loss they do not reward a generator for dropping its noise.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.gan.patches import Patches
from spatialgan.models.network import POOLS, CountGenerator
from spatialgan.models.noise import correlation

PAIRS = 1024
NODES = (0.125, 0.375, 0.625, 0.875)
EDGE = 1e-6
RELATIVE_JITTER = 0.05


def likelihood_loss(
    network: CountGenerator, patches: Patches, jitter: float, random: np.random.Generator, noise: torch.Generator
) -> Tensor:
    bands, channels = network.planes, len(network.indicators)
    (features, target, usable), distance = patches.pairs(random, PAIRS, same_cell=0.3 * (bands > 1))
    # Uniform noise of unit variance, which is three times quicker to draw than normal noise.
    blur = torch.rand(2, PAIRS, channels * len(POOLS), generator=noise).sub_(0.5).mul_(12**0.5)
    surroundings = features[..., channels:]
    surroundings += blur.to(features.device) * surroundings.abs().mul_(RELATIVE_JITTER).add_(jitter)
    hidden = network.hidden(features)
    cells = network.describe(hidden)[0]
    hazards = network.hazards(cells, target)
    of_cells = (network.surprise(cells, target, hazards) * usable).sum() / (usable.sum() * bands)

    chosen = torch.from_numpy(random.integers(bands, size=(2, PAIRS, 1))).to(features.device)
    with torch.no_grad():
        chance = torch.sigmoid(cells.occupancy)
        upper = torch.where(target > 0, chance * torch.exp(-hazards[0]), 1.0).gather(-1, chosen)[..., 0]
        lower = torch.where(target > 0, chance * torch.exp(-hazards[1]), chance).gather(-1, chosen)[..., 0]
    couplings = functional.normalize(network.coupling, dim=-1)
    shared = (couplings @ couplings.mT)[:, chosen[0, :, 0], chosen[1, :, 0]].T
    mix = network.describe(hidden.detach())[1]  # the texture must not bend what the cells' own fit learns
    mix = network.mix_by_band(mix).take_along_dim(chosen[..., None], -2)[..., 0, :]
    alike = (mix[0] * mix[1] * shared * correlation(distance)).sum(-1)
    counted = usable[1, :, 0] * ((distance > 0) | (chosen[0] != chosen[1])[:, 0])
    return of_cells + (_pair_surprise(lower, upper, alike) * counted).mean()


def _pair_surprise(lower: Tensor, upper: Tensor, alike: Tensor) -> Tensor:
    """Minus the log-chance that two correlated normals both lie in their (2, pairs) intervals of probability.

    The narrower interval is integrated over at a few nodes, and the other exactly.
    """
    narrow = (upper[0] - lower[0] > upper[1] - lower[1]).long()[None]
    order = torch.cat([narrow, 1 - narrow])
    lower, upper = lower.gather(0, order), upper.gather(0, order)
    given = _normal_quantile(torch.lerp(lower[0], upper[0], lower.new_tensor(NODES)[:, None]))
    bounds = _normal_quantile(torch.stack([lower[1], upper[1]]))[:, None]
    alike = alike.clamp(-0.98, 0.98)
    below = torch.erf((bounds - alike * given) * torch.rsqrt(2 - 2 * alike.square()))
    return -torch.log((below[1] - below[0]).mean(0) / 2 + EDGE)


def _normal_quantile(chance: Tensor) -> Tensor:
    return torch.erfinv(2 * chance.clamp(EDGE, 1 - EDGE) - 1) * 2**0.5
