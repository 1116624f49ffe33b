"""Making samples average back to a coarse copy of the target."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.models.architecture import Band, Coarse, Inputs
from spatialgan.models.band_scales import in_units, standardised
from spatialgan.models.noise import correlation

FIELD_HALVINGS, COUNT_HALVINGS = 6, 11  # in the search for a coarse cell's shift, before a last step makes it exact
QUANTILE_REACH = 10.0  # a shift of the normal quantiles that empties or fills any cell
DECODINGS: dict[str, Callable[[Tensor], Tensor]] = {"none": torch.clone, "sqrt": torch.square, "log": torch.exp}
DRY = 1e-6  # a mean this close to a bound, for the band's range, is on it


class CoarseCells:
    """A coarse input's cells in a batch of tiles. They are found from its steps, so a tile may start anywhere.

    Methods take (..., tiles, rows, columns). Coarse cells that lack data or reach beyond a tile are left free.
    """

    def __init__(self, coarse: Coarse, condition: Tensor, margin: int) -> None:
        self.factor = coarse.factor
        given, present = condition[:, coarse.channel], condition[:, -1]
        self.overhangs = list(
            zip(self._overhangs(given, present, margin), self._overhangs(given.mT, present.mT, margin), strict=True)
        )
        rows, columns = (slice(margin, side - margin) for side in given.shape[-2:])
        given, present = given[:, rows, columns], present[:, rows, columns]
        self.shape = given.shape[-2:]
        self.whole = self._split(present).amin(-3, True) == 1
        given = DECODINGS[coarse.transform](given * coarse.std + coarse.mean)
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

    def within(self, noise: Tensor, mix: Tensor, spacings: tuple[int, ...]) -> Tensor:
        """A coarse cell's mean is given, so the noise must have none; what is left is brought back to unit variance.

        `mix` is (tiles, rows, columns, noise fields).
        """
        steps = torch.arange(float(self.factor))
        shares = 1 - correlation(steps[:, None] - steps, spacings).mean((0, 1)).square()
        kept, parts = self._split(mix.square() @ shares.to(mix)).clamp(min=1e-12), self._split(noise)
        return self._joined(torch.where(self.whole, (parts - parts.mean(-3, True)) * kept.rsqrt(), parts))

    def values_met(self, band: Band, values: Tensor) -> Tensor:
        """Standardised values, shifted in each coarse cell so that its mean in the band's units is the given one."""
        parts = self._split(values)
        own, level = parts.mean(-3, True), standardised(band, self.means)
        if band.floor is band.ceiling is None:
            return self._joined(parts + (level - own) * self.whole)
        # A shift, unlike a factor, can wet a dry cell and keeps dry ones exactly dry.
        fixed = parts.detach()
        least, most = level - fixed.amax(-3, True), level - fixed.amin(-3, True)

        def excess(shifts: Tensor) -> Tensor:
            return in_units(band, fixed + shifts).mean(-3, True) - self.means

        low, high = _bisected(excess, least, most, FIELD_HALVINGS)
        under, over = excess(low), excess(high)
        shifts = torch.lerp(low, high, (under / (under - over).clamp(max=-1e-30)).clamp(0, 1))
        if band.heaped:  # rounding must not leave a trace of rain in a dry coarse cell
            ends = in_units(band, level.new_tensor([-torch.inf, torch.inf]))
            slack = DRY * in_units(band, level.new_tensor([-6.0, 6.0])).diff()
            shifts = torch.where(self.means <= ends[0] + slack, least - 1, shifts)
            shifts = torch.where(self.means >= ends[1] - slack, most + 1, shifts)
        return self._joined(parts + (shifts - own + own.detach()) * self.whole)

    def counts_met(
        self, counts_at: Callable[[Tensor], Tensor], quantiles: Tensor, smallest: float, whole: bool
    ) -> Tensor:
        """The counts at quantiles that are shifted in each coarse cell so that its total is the given one."""
        parts, totals = self._split(quantiles), (self.means * self.factor**2).clamp(min=0)
        totals = totals.round() if whole else totals

        def counts(shifts: Tensor) -> Tensor:
            return self._split(counts_at(self._joined(parts + shifts * self.whole)))

        reach = torch.full_like(parts[..., :1, :, :], QUANTILE_REACH)
        ends = _bisected(lambda shifts: counts(shifts).sum(-3, True) - totals, -reach, reach, COUNT_HALVINGS)
        fewer, more = map(counts, ends)
        gaps = more - fewer
        met = fewer + (totals - fewer.sum(-3, True) - gaps.cumsum(-3) + gaps).clamp(min=0).minimum(gaps)
        # What is too little for a cell of its own, or more than the cells would hold, goes to the fullest.
        met *= met >= smallest
        met.scatter_add_(-3, more.argmax(-3, True), totals - met.sum(-3, True))
        return self._joined(torch.where(self.whole, met.clamp(min=0), fewer))


def coarse_cells_of(inputs: Inputs, condition: Tensor, margin: int) -> dict[int, CoarseCells]:
    of_card = condition[:, inputs.map_planes :]
    return {band: CoarseCells(coarse, of_card, margin) for band, coarse in inputs.coarse_copies.items()}


def _bisected(excess: Callable[[Tensor], Tensor], low: Tensor, high: Tensor, halvings: int) -> tuple[Tensor, Tensor]:
    for _ in range(halvings):
        middle = (low + high) / 2
        over = excess(middle) > 0
        low, high = torch.where(over, low, middle), torch.where(over, middle, high)
    return low, high
