"""Our generator of continuous values and classes: a regression, then a small U-Net with no normalisation layers.

As in the count network, each cell gets a distribution and a mix of noise fields. The mixed noise picks the cell's
quantile or class, so it sets the texture and leaves the distribution alone.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.errors import ModelError
from spatialgan.models.architecture import FIELD_MARGIN, LARGEST_POOL, FieldArchitecture
from spatialgan.models.band_scales import in_units
from spatialgan.models.coarse_cells import CoarseCells, coarse_cells_of
from spatialgan.models.regression import Regression

WIDTHS = (16, 24, 32, 48, 48, 48)
MAP_DEPTH = 3  # halvings; a whole scene is halved until it is at most SMALLEST_SIDE cells wide
SMALLEST_SIDE = 6
KEPT_MARGIN = 3  # cells at each level that the levels above it need
PLACE_FEATURES = 4
LEVERAGE_POWER = 0.4  # theory has 0.5 where unusual conditions cause all of the error
INPUT_LIMIT = 6.0
BENDS = (-math.inf, -1.5, -0.7, 0.0, 0.7, 1.5, math.inf)  # the normal quantiles at which a value's slope may change


class Field(NamedTuple):
    """All that does not depend on the noise, as (tiles, ..., rows, columns)."""

    level: Tensor  # the regression's part, in standard deviations of the target
    centre: Tensor  # the median, in those too; or each class's logit
    slopes: Tensor  # (tiles, planes, stretches between bends, rows, columns)
    mix: Tensor  # the weight of each noise field; their squares add up to 1
    coarse: dict[int, CoarseCells]  # by band


class FieldGenerator(nn.Module):
    widening: Tensor
    trusted: Tensor

    def __init__(self, architecture: FieldArchitecture) -> None:
        super().__init__()
        self.architecture, self.planes, self.spacings = architecture, architecture.planes, architecture.spacings
        self.regression = Regression(architecture)
        inputs = self.regression.term_count + self.planes
        if architecture.places and architecture.scene:
            self.places = nn.Parameter(torch.zeros(1, PLACE_FEATURES, *architecture.scene))
            inputs += PLACE_FEATURES + 2 * self.planes + 1
        scene = architecture.scene
        widths = WIDTHS[: 1 + (math.ceil(math.log2(max(scene) / SMALLEST_SIDE)) if scene else MAP_DEPTH)]
        self.down = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in pairwise((inputs, *widths)))
        self.bottom = nn.Conv2d(widths[-1], widths[-1], 3, padding=1) if scene else nn.Conv2d(widths[-1], widths[-1], 1)
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths[:-1])
        if scene:
            self.overall = nn.Linear(widths[-1], widths[-1])
        self.stretches = len(BENDS) - 1 if architecture.bands else 0
        self.distribution = nn.Conv2d(widths[0], self.planes * (1 + self.stretches), 1)
        self.texture = nn.Conv2d(widths[0], len(self.spacings), 1)
        self.coupling = nn.Parameter(torch.eye(self.planes).repeat(len(self.spacings), 1, 1))
        # Stands in for `distribution` where the U-Net cannot beat the places' own regressions, as on a short stack.
        self.plain = nn.Parameter(torch.zeros(1, self.distribution.out_channels, 1, 1))
        self.register_buffer("trusted", torch.tensor(True))
        self.register_buffer("widening", torch.ones(self.planes, 1, 1))  # of the spread, from the validation cells

    def field(
        self, condition: Tensor, margin: int = 0, local: Tensor | None = None, plain: bool | None = None
    ) -> Field:
        """`local` stands in for the places' own regressions, as one fitted without these scenes does in training."""
        regression, architecture = self.regression, self.architecture
        terms, plain = regression.terms(condition), not self.trusted if plain is None else plain
        level = functional.conv2d(terms, regression.shared)
        inputs, error = [terms, level], regression.error
        if architecture.places:
            if condition.shape[-2:] != architecture.scene:
                raise ModelError(
                    f"The model knows the places of a grid of {architecture.scene} cells, and runs on no other."
                )
            fitted, leverage = regression.local_parts(condition)
            local, wide = (fitted if local is None else local).unbind(1)
            error = error * regression.local_error * (LEVERAGE_POWER * leverage).exp()
            level = level + local
            if plain:  # given the wide part, a U-Net has only curvature left to find, and is slow to start
                level, error = level + wide, error * regression.narrowing
            fixed = torch.cat([self.places, regression.local_error.log()[None]], 1)
            inputs += [local / regression.error, leverage, fixed.expand(len(condition), -1, -1, -1)]
        # Past its reach, only the terms' smoothing needed the margin. A ragged window reaches a little further.
        spare = max(0, margin - FIELD_MARGIN) * all(side % LARGEST_POOL == 0 for side in condition.shape[-2:])
        cells = torch.cat([_inner(part, spare) for part in inputs], 1).clamp_(-INPUT_LIMIT, INPUT_LIMIT)
        hidden = self._hidden(cells.mul_(_inner(condition[:, -1:], spare)), margin - spare)
        level = _inner(level, margin)
        parts = self.plain.expand(len(hidden), -1, *level.shape[-2:]) if plain else _head(self.distribution, hidden)
        parts = parts.unflatten(1, (self.planes, -1))
        mix = _head(self.texture, functional.normalize(hidden.detach(), dim=-1)).clamp(-20, 20).mul(0.5).exp()
        centre, slopes = parts[:, :, 0], parts[:, :, 1:]
        if architecture.bands:
            centre = level + error * centre
            # The first output widens all stretches at once, so that the spread is learned before the shape.
            logs = torch.cat([slopes[:, :, :1], slopes[:, :, :1] + slopes[:, :, 1:] / 2], 2).roll(3, 2)
            slopes = logs.clamp(-9, 4).exp() * (error * self.widening).unsqueeze(-3)
        coarse = coarse_cells_of(architecture, condition, margin)
        return Field(level, centre, slopes, mix * mix.square().sum(1, keepdim=True).rsqrt(), coarse)

    def _hidden(self, cells: Tensor, margin: int) -> Tensor:
        """To (tiles, rows, columns, features), less the margin, which is shed on the way up as soon as it can be."""
        rows, columns = cells.shape[-2:]
        step = 2 ** len(self.up)
        if rows % step or columns % step:
            cells = functional.pad(cells, (0, -columns % step, 0, -rows % step))
        cells = cells.contiguous(memory_format=torch.channels_last)
        skips: list[Tensor] = []
        for layer in self.down:
            cells = _bent(layer(functional.avg_pool2d(cells, 2) if skips else cells))
            skips.append(cells)
        across = self.overall(cells.mean((2, 3)))[..., None, None] if self.architecture.scene else 0
        cells, shed = skips.pop() + _bent(self.bottom(cells) + across), 0
        for narrow, layer in zip(self.narrow[::-1], self.up[::-1], strict=True):
            spare = max(0, (margin >> len(skips)) - KEPT_MARGIN - shed)
            shed = 2 * (shed + spare)
            cells = functional.interpolate(narrow(_inner(cells, spare)), scale_factor=2, mode="bilinear")
            cells += _inner(skips.pop(), shed)
            cells = cells + _bent(layer(cells))
        return _inner(cells[..., : rows - 2 * shed, : columns - 2 * shed], margin - shed).movedim(1, -1).contiguous()

    def quantiles(self, field: Field, noise: list[Tensor]) -> Tensor:
        """Standard normal values from noise fields, all (draws, tiles, planes, rows, columns)."""
        if len(self.architecture.bands) > 1:
            couplings = functional.normalize(self.coupling, dim=-1)
            noise = [torch.einsum("pq,dnqrc->dnprc", *pair) for pair in zip(couplings, noise, strict=True)]
        total = noise[0] * field.mix[:, :1]
        for index, each in enumerate(noise[1:], 1):
            total = torch.addcmul(total, each, field.mix[:, index : index + 1])
        if not field.coarse:
            return total
        bands = list(total.unbind(2))
        for index, cells in field.coarse.items():
            bands[index] = cells.within(bands[index], field.mix.movedim(1, -1), self.spacings)
        return torch.stack(bands, 2)

    def at_quantiles(self, field: Field, quantiles: Tensor) -> Tensor:
        """Continuous values in standard deviations of the target, before any floor or ceiling."""
        values = field.centre
        for slope, (low, high) in zip(field.slopes.unbind(2), pairwise(BENDS), strict=True):
            values = torch.addcmul(values, slope, quantiles.clamp(low, high) - min(max(0, low), high))
        return values

    def standardised(self, field: Field, quantiles: Tensor) -> Tensor:
        """Such values, made to average back to any coarse copy of them."""
        values = self.at_quantiles(field, quantiles)
        if not field.coarse:
            return values
        bands = list(values.unbind(2))
        for index, cells in field.coarse.items():
            bands[index] = cells.values_met(self.architecture.bands[index], bands[index])
        return torch.stack(bands, 2)

    def quantile_of(self, field: Field, values: Tensor) -> Tensor:
        """The standard normal value that `at_quantiles` turns into `values`."""
        quantile, slopes = torch.zeros_like(field.centre), field.slopes.unbind(2)
        half = len(slopes) // 2
        for side, outwards in ((1, slopes[half:]), (-1, slopes[half - 1 :: -1])):
            left = side * (values - field.centre)
            for slope, (low, high) in zip(outwards, pairwise(BENDS[half:]), strict=True):
                part = (left / slope).clamp(0, high - low)
                quantile, left = quantile + side * part, left - part * slope
        return quantile

    def class_scores(self, field: Field, quantiles: Tensor) -> Tensor:
        """Logits plus Gumbel noise, so that a class is the highest with just the chance that its logit gives it."""
        return field.centre - torch.log(-torch.special.log_ndtr(quantiles.clamp(-5, 5)))

    def draw(self, field: Field, noise: list[Tensor]) -> Tensor:
        """(draws, tiles, bands, rows, columns) in the target's units, or each class's position."""
        quantiles, architecture = self.quantiles(field, noise), self.architecture
        if architecture.classes:
            return self.class_scores(field, quantiles).argmax(2, keepdim=True).float()
        bands = list(map(in_units, architecture.bands, self.standardised(field, quantiles).unbind(2)))
        return torch.stack(bands, 2).round() if architecture.whole_numbers else torch.stack(bands, 2)


def _inner(cells: Tensor, margin: int) -> Tensor:
    return cells[..., margin : cells.shape[-2] - margin, margin : cells.shape[-1] - margin]


def _head(layer: nn.Conv2d, hidden: Tensor) -> Tensor:
    """A 1 x 1 convolution whose outputs are stored one after another, since arithmetic on them is then vectorised."""
    assert layer.bias is not None
    planes = torch.addmm(layer.bias[:, None], layer.weight.flatten(1), hidden.flatten(0, 2).T)
    return planes.view(-1, *hidden.shape[:-1]).transpose(0, 1)


def _bent(cells: Tensor) -> Tensor:
    return functional.leaky_relu_(cells, 0.1)
