"""Making a field average back to a coarse copy of itself."""

import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.models.architecture import Band, Coarse
from spatialgan.models.noise import FIELD_SPACINGS, correlation

HALVINGS = 6  # before the last, linear step of the search for a coarse cell's shift
DRY = 1e-6  # a mean this close to a bound, for the band's spread, is on it


class CoarseCells:
    """A coarse input's cells in a batch of tiles. They are found from its steps, so a tile may start anywhere.

    Methods take (..., tiles, rows, columns). Coarse cells that lack data or reach beyond a tile are left free.
    """

    def __init__(self, band: Band, coarse: Coarse, condition: Tensor, margin: int) -> None:
        self.band, self.factor = band, coarse.factor
        given, present = condition[:, coarse.channel], condition[:, -1]
        self.overhangs = list(
            zip(self._overhangs(given, present, margin), self._overhangs(given.mT, present.mT, margin), strict=True)
        )
        rows, columns = (slice(margin, side - margin) for side in given.shape[-2:])
        given, present = given[:, rows, columns], present[:, rows, columns]
        self.shape = given.shape[-2:]
        self.whole = self._split(present).amin(-3, True) == 1
        given = given if coarse.root_shift is None else (given + coarse.root_shift).square()
        self.means = self._split(given * coarse.slope + coarse.intercept).mean(-3, True)

    def _overhangs(self, given: Tensor, present: Tensor, margin: int) -> list[int]:
        """For each tile, how many rows of its first coarse cells lie above it."""
        steps = ((given[:, 1:] != given[:, :-1]) * present[:, 1:] * present[:, :-1]).sum(-1)
        steps = functional.pad(steps, (1, -given.shape[1] % self.factor))
        return ((margin - steps.unflatten(1, (-1, self.factor)).sum(1).argmax(1)) % self.factor).tolist()

    def _split(self, cells: Tensor) -> Tensor:
        """To (..., tiles, cells of a coarse cell, coarse rows, coarse columns)."""
        factor = self.factor
        down, across = (-(side + factor - 1) % factor + factor - 1 for side in self.shape)
        pairs = zip(cells.unbind(-3), self.overhangs, strict=True)
        padded = [functional.pad(tile, (left, across - left, top, down - top)) for tile, (top, left) in pairs]
        return functional.pixel_unshuffle(torch.stack(padded, -3).unsqueeze(-3), factor)

    def _joined(self, parts: Tensor) -> Tensor:
        pairs = zip(functional.pixel_shuffle(parts, self.factor).squeeze(-3).unbind(-3), self.overhangs, strict=True)
        rows, columns = self.shape
        return torch.stack([tile[..., top : top + rows, left : left + columns] for tile, (top, left) in pairs], -3)

    def within(self, noise: Tensor, mix: Tensor) -> Tensor:
        """A coarse cell's mean is given, so the noise must have none; what is left is brought back to unit variance."""
        steps = torch.arange(float(self.factor))
        shares = 1 - correlation(steps[:, None] - steps, FIELD_SPACINGS).mean((0, 1)).square()
        kept = self._split((mix.square() * shares.to(mix)[:, None, None]).sum(1)).clamp(min=1e-12)
        parts = self._split(noise)
        return self._joined(torch.where(self.whole, (parts - parts.mean(-3, True)) * kept.rsqrt(), parts))

    def met(self, values: Tensor) -> Tensor:
        """Standardised values, shifted in each coarse cell so that its mean in the target's units is the given one."""
        band, parts = self.band, self._split(values)
        own = parts.mean(-3, True)
        if band.floor is band.ceiling is None:
            shifts = (self.means - band.mean) / band.std - own
        else:
            shifts = self._bounded_shifts(parts.detach()) - (own - own.detach())
        return self._joined(parts + shifts * self.whole)

    def _bounded_shifts(self, parts: Tensor) -> Tensor:
        """By bisection. A shift, unlike a factor, can wet a dry cell and keeps dry ones exactly dry."""
        band = self.band
        level = self.means if band.root_from is None else (self.means - band.root_from).clamp(min=0).sqrt()
        level = (level.clamp(band.floor, band.ceiling) - band.mean) / band.std
        low, high = level - parts.amax(-3, True), level - parts.amin(-3, True)

        def excess(shifts: Tensor) -> Tensor:
            return in_units(band, parts + shifts).mean(-3, True) - self.means

        for _ in range(HALVINGS):
            middle = (low + high) / 2
            over = excess(middle) > 0
            low, high = torch.where(over, low, middle), torch.where(over, middle, high)
        under, over = excess(low), excess(high)
        shifts = torch.lerp(low, high, (under / (under - over).clamp(max=-1e-30)).clamp(0, 1))
        # Rounding must not leave a trace of rain in a dry coarse cell.
        ends = in_units(band, level.new_tensor([-torch.inf, torch.inf]))
        slack = DRY * (in_units(band, level.new_tensor(6.0)) - in_units(band, level.new_tensor(-6.0)))
        shifts = torch.where(self.means <= ends[0] + slack, low - 1, shifts)
        return torch.where(self.means >= ends[1] - slack, level - parts.amin(-3, True) + 1, shifts)


def in_units(band: Band, standardised: Tensor) -> Tensor:
    values = standardised * band.std + band.mean
    values = values if band.floor is band.ceiling is None else values.clamp(band.floor, band.ceiling)
    return values if band.root_from is None else band.root_from + values.square()
