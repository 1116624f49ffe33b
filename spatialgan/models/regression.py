"""The linear first stage of our field network. It is fitted in closed form, and the U-Net learns what it leaves.

A coarse covariate arrives in steps, and smoothing it twice over its own pixel gives the terms of an interpolation.
Where all scenes share one grid, each cell also has a regression of its own on the pixels around it, and one on the
leading patterns of the whole scene.
"""

import math
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.models.architecture import FieldArchitecture

MOST_LOCAL_TERMS = 30
OVERVIEW_VALUES = 2048
LEVERAGE_STEP = 4  # cells between the places at which leverage is worked out
EXTRAPOLATION = 12.0  # standard deviations


class Regression(nn.Module):
    detail_spread: Tensor
    shared: Tensor
    local: Tensor
    error: Tensor
    local_error: Tensor
    whitening: Tensor
    usual: Tensor
    patterns: Tensor
    responses: Tensor
    narrowing: Tensor

    def __init__(self, architecture: FieldArchitecture) -> None:
        super().__init__()
        self.pixels = {channel: side for channel, side in enumerate(architecture.pixels) if side}
        self.term_count = architecture.channels + 2 * len(self.pixels)
        coarse = [channel for channel, side in self.pixels.items() if side > 1]
        self.around = (coarse or list(self.pixels))[: MOST_LOCAL_TERMS - 1]
        self.reach = next(each for each in (2, 1, 0) if len(self.around) * (2 * each + 1) ** 2 < MOST_LOCAL_TERMS)
        self.register_buffer("detail_spread", torch.ones(2 * len(self.pixels), 1, 1))
        self.register_buffer("shared", torch.zeros(architecture.planes, self.term_count, 1, 1))
        self.register_buffer("error", torch.ones(architecture.planes, 1, 1))  # what is left, as a standard deviation
        if architecture.places and architecture.scene:
            terms = len(self.around) * (2 * self.reach + 1) ** 2 + 1
            self.register_buffer("local", torch.zeros(architecture.planes, terms, *architecture.scene))
            self.register_buffer("local_error", torch.ones(architecture.planes, *architecture.scene))  # over `error`
            places = (-(-side // LEVERAGE_STEP) for side in architecture.scene)
            self.register_buffer("whitening", torch.zeros(*places, terms, terms))
            values = self.overview(torch.zeros(1, architecture.channels, *architecture.scene)).shape[1]
            self.register_buffer("usual", torch.zeros(values))
            self.register_buffer("patterns", torch.zeros(architecture.patterns, values))
            self.register_buffer("responses", torch.zeros(architecture.patterns, *self.local_error.shape))
            self.register_buffer("narrowing", torch.ones_like(self.local_error))  # of the error, by the patterns

    def terms(self, condition: Tensor) -> Tensor:
        """The condition, whose last channel is presence, and two scales of detail for each continuous channel."""
        condition = condition.clamp(-EXTRAPOLATION, EXTRAPOLATION)
        present, details = condition[:, -1:], []
        for side in sorted(set(self.pixels.values())):
            cells = condition[:, [channel for channel, own in self.pixels.items() if own == side]]
            counted = _box(present, side).clamp(min=1e-6)
            once = _box(cells * present, side) / counted
            details += [once - cells, _box(once * present, side) / counted - once]
        return torch.cat([condition, torch.cat(details, 1) / self.detail_spread], 1) * present if details else condition

    def local_terms(self, condition: Tensor) -> Tensor:
        """Presence, and for each channel its value and how the pixels around differ from it."""
        rows, columns = condition.shape[-2:]
        terms = [condition[:, -1]]
        for channel in self.around:
            side, pair = self.pixels[channel], condition[:, [channel, -1]].clamp(-EXTRAPOLATION, EXTRAPOLATION)
            padded = functional.pad(pair, (self.reach * side,) * 4)
            for down, across in product(range(0, (2 * self.reach + 1) * side, side), repeat=2):
                value, present = padded[..., down : down + rows, across : across + columns].unbind(1)
                terms.append(value if down == across == self.reach * side else (value - pair[:, 0]) * present)
        return torch.stack(terms, 1)

    def nearness(self) -> Tensor:
        """For each local term, the size that its weight is expected to have."""
        steps = torch.arange(-self.reach, self.reach + 1.0)
        around = 1 / torch.hypot(steps[:, None], steps).clamp(min=1).flatten()
        return torch.cat([torch.ones(1), around.repeat(len(self.around))])

    def overview(self, condition: Tensor) -> Tensor:
        """(scenes, values): the whole scene, at a resolution that keeps the number of values small."""
        step = math.ceil(math.sqrt(condition[0, :-1].numel() / OVERVIEW_VALUES))
        cells = condition[:, :-1].clamp(-EXTRAPOLATION, EXTRAPOLATION)
        return functional.avg_pool2d(cells, min(step, *cells.shape[-2:]), ceil_mode=True).flatten(1)

    def local_parts(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The places' own predictions, as (scenes, near and wide, planes, rows, columns), and the log of their
        leverage over its mean in training.

        Leverage is high in conditions unlike those that were fitted, such as a clear week after cloudy ones, and the
        errors are then larger too.
        """
        terms, (rows, columns) = self.local_terms(condition), condition.shape[-2:]
        sampled = terms[..., ::LEVERAGE_STEP, ::LEVERAGE_STEP]
        leverage = torch.einsum("ntrc,rctu->nurc", sampled, self.whitening).square().sum(1, True)
        logs = torch.where(leverage > 0, leverage.clamp(0.05, 50).log(), 0)
        logs = functional.interpolate(logs, scale_factor=LEVERAGE_STEP, mode="bilinear")[..., :rows, :columns]
        amounts = (self.overview(condition) - self.usual) @ self.patterns.T
        wide = (amounts @ self.responses.flatten(1)).view(-1, *self.local_error.shape)
        return torch.stack([(terms[:, None] * self.local).sum(2), wide], 1), logs


def _box(cells: Tensor, side: int) -> Tensor:
    """Sums over a square of `side` cells, and at least 3, centred on each cell."""
    reach = max(1, side // 2)
    for axis in (-2, -1):  # shifted sums, which measured five times as quick as a convolution of each channel
        sums, size = cells.clone(), cells.shape[axis]
        for step in range(1, min(reach + 1, size)):
            weight = 0.5 if 2 * step == side else 1.0
            sums.narrow(axis, step, size - step).add_(cells.narrow(axis, 0, size - step), alpha=weight)
            sums.narrow(axis, 0, size - step).add_(cells.narrow(axis, step, size - step), alpha=weight)
        cells = sums
    return cells
