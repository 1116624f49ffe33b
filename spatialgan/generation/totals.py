"""Making samples meet known totals. A first pass adds them up, and each square of cells is then given its share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spatialgan.data.windows import Window
from spatialgan.errors import OutputError

NO_ZONE = -1
LARGEST_TOTAL = 2**31
MOST_LISTED = 5


class Tally(NamedTuple):
    """What one square holds of each zone in it."""

    zones: np.ndarray  # ascending
    cells: np.ndarray  # how many may hold something
    amounts: np.ndarray  # (samples, zones)


def _groups(zones: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each zone, and the positions at which it occurs."""
    order = np.argsort(zones, kind="stable")
    present, starts = np.unique(zones[order], return_index=True)
    return zip(present, np.split(order, starts[1:]), strict=False)


def tally(values: np.ndarray, zones: np.ndarray) -> Tally:
    """`values` are (samples, cells), and `zones` (cells,)."""
    groups = dict(_groups(zones))
    amounts = np.array([values[:, cells].sum(1, float) for cells in groups.values()]).reshape(-1, len(values)).T
    return Tally(np.array(list(groups), int), np.array([len(cells) for cells in groups.values()], int), amounts)


def deal_out(
    tallies: Mapping[Window, Tally], totals: np.ndarray, names: Sequence[str] | np.ndarray, whole_numbers: bool
) -> tuple[dict[Window, np.ndarray], list[str]]:
    """Each square's (samples, zones) shares, NaN where no total is known; and the zones that some sample left empty.

    The squares are taken in one order, whatever the windows are.
    """
    squares = sorted(tallies)
    if not squares:
        raise OutputError("No cell has data and is allowed to hold anything, so no total can be met.")
    ordered = (tallies[square] for square in squares)
    zones, cells, amounts = (np.concatenate(parts, -1) for parts in zip(*ordered, strict=True))
    if missing := [names[zone] for zone in np.setdiff1d(np.flatnonzero(totals > 0), zones)]:
        raise OutputError(
            f"No cell that has data and is not forbidden has its centre in {listed(missing)}, so the total there "
            "cannot be met; merge small zones, use smaller cells, or leave that total empty."
        )
    shares, empty = np.full(amounts.shape, np.nan), []
    for zone, parts in _groups(zones):
        if zone != NO_ZONE and np.isfinite(totals[zone]):
            filled = amounts[:, parts].any(1, keepdims=True)
            empty += [names[zone]] * bool(totals[zone] and not filled.all())
            weights = np.where(filled, amounts[:, parts], cells[parts])
            shares[:, parts] = _rescaled(weights, np.full(len(weights), totals[zone]), whole_numbers)
    ends = np.cumsum([len(tallies[square].zones) for square in squares])
    return dict(zip(squares, np.split(shares, ends[:-1], 1), strict=True)), empty


def meet_shares(
    values: np.ndarray, zones: np.ndarray, shares: np.ndarray, whole_numbers: bool, random: np.random.Generator
) -> np.ndarray:
    """A square's (samples, cells) values, scaled zone by zone to the shares that `deal_out` gave it."""
    met = values.astype(float)
    for share, (_, cells) in zip(shares.T, _groups(zones), strict=True):
        if np.isnan(share).any():
            met[:, cells] = rounded(values[:, cells], random) if whole_numbers else values[:, cells]
            continue
        weights = met[:, cells]
        for sample in np.flatnonzero((share > 0) & ~weights.any(1)):
            even = np.full(len(cells), 1 / len(cells))
            weights[sample] = random.multinomial(int(share[sample]), even) if whole_numbers else even
        met[:, cells] = _rescaled(weights, share, whole_numbers)
    return met


def rounded(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(samples, cells) amounts as whole numbers, with no bias. Zeros and whole numbers stay as they are."""
    return np.diff(np.floor(values.cumsum(1, float) + random.random((len(values), 1))), prepend=0)


def _rescaled(values: np.ndarray, totals: np.ndarray, whole_numbers: bool) -> np.ndarray:
    """Each row scaled to its total. Rounding the running sum keeps counts whole, zeros zero and the total exact."""
    sums = values.sum(1, float, keepdims=True)
    scaled = values * (totals[:, None] / np.where(sums > 0, sums, 1))
    return np.diff(np.rint(scaled.cumsum(1)), prepend=0) if whole_numbers else scaled


def listed(names: Sequence[str] | np.ndarray) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
