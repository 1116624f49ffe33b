"""Telling counts, continuous values and classes apart by their values."""

import re
from collections.abc import Sequence

import numpy as np

from spatialgan.data.readers.base import About
from spatialgan.data.targets import TargetKind

MOST_CLASSES = 60
BRIGHT = 25
PATCHY = 0.4  # how much oftener than by chance neighbours are equal: about 0.05 for counts, 0.7 for land use
COUNTED_UNITS = r"|1|-|none|unknown|n|numbers?|counts?.*|people.*|persons?.*|inhabitants.*|individuals.*|events.*"
MEASURED_UNITS = r"k|kelvin|(°|deg(rees?)?[_ ]?)?(c|f|celsius)|[mck]?m([ /].*)?|met(er|re)s?|%|percent|h?pa|dbz?"


def flat_colours(parts: Sequence[np.ndarray]) -> list[tuple[int, int, int]]:
    """The colours of a picture that has only a few, and not only greys; otherwise none."""
    pixels = np.concatenate([part.reshape(3, -1) for part in parts], 1)
    packed = np.unique(np.dot([65536, 256, 1], pixels[:, np.isfinite(pixels).all(0)].astype(int)))
    colours = [(code >> 16, code >> 8 & 255, code & 255) for code in packed[: MOST_CLASSES + 1].tolist()]
    return colours if 2 <= len(colours) <= MOST_CLASSES and any(len(set(each)) > 1 for each in colours) else []


def _neighbours(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    pairs = [(view[..., 1:].ravel(), view[..., :-1].ravel()) for part in parts for view in (part, part.mT)]
    first, second = (np.concatenate(side).astype(float) for side in zip(*pairs, strict=True))
    known = np.isfinite(first + second)
    return first[known], second[known]


def looks_like_classes(parts: Sequence[np.ndarray]) -> bool:
    """A few whole numbers that lie in patches, or far apart. A rounded surface climbs through them one by one."""
    distinct, cells = np.unique(np.concatenate([part[np.isfinite(part)] for part in parts]), return_counts=True)
    if not 2 <= len(distinct) <= MOST_CLASSES or (distinct != distinct.round()).any():
        return False
    first, second = _neighbours(parts)
    if len(distinct) > 2:
        # Counts are 0 over wide areas too.
        first, second = first[first * second != 0], second[first * second != 0]
    steps = np.abs(np.searchsorted(distinct, first) - np.searchsorted(distinct, second))
    if len(distinct) > 12 and (steps == 1).sum() > 0.6 * (steps > 0).sum():
        return False
    if len(distinct) > 2 and cells.min() >= 20 and np.diff(distinct).max() > 2 and cells[0] < cells.sum() / 2:
        return True
    chance = ((np.unique(first, return_counts=True)[1] / max(len(first), 1)) ** 2).sum()
    return bool(len(first) >= 50 and chance < 1 and ((steps == 0).mean() - chance) / (1 - chance) > PATCHY)


def infer_kind(parts: Sequence[np.ndarray], about: About) -> tuple[TargetKind | None, str]:
    """The kind, or None where the values do not settle it, and the reason. `parts` are (bands, rows, columns)."""
    values = np.concatenate([part[np.isfinite(part)] for part in parts]).astype(float)
    units = str(about.attributes.get("units", "")).strip()
    if about.legend:
        return "categorical", "the file names its classes"
    if about.picture and len(about.bands) == 3:
        if colours := flat_colours(parts):
            return None, f"is a picture in only {len(colours)} colours, which may be classes"
        return "continuous", "it is a picture"
    if about.dtype == "uint8" and len(about.bands) == 3 and values.size and np.median(values) > BRIGHT:
        return "continuous", "it has three bright bands of bytes, as a picture does"
    if not re.fullmatch(COUNTED_UNITS, units, re.IGNORECASE) and values.size and (values != values.round()).any():
        return "continuous", f"it is measured in {units}"
    if not values.size or values.min() == values.max():
        return "count", "it holds whole numbers"
    if looks_like_classes(parts):
        return None, f"holds only {len(np.unique(values))} whole numbers, laid out as classes are"
    if re.fullmatch(MEASURED_UNITS, units, re.IGNORECASE):
        return "continuous", f"it is measured in {units}"
    whole = bool((values == values.round()).all())
    if values.min() < 0:
        if whole and len(np.unique(values[values < 0])) == 1 and values.max() > -2 * values.min():
            return (
                None,
                f"holds whole numbers, of which only {values.min():g} is negative (if that marks gaps, set nodata)",
            )
        return "continuous", "it has negative values"
    if about.picture:
        return "continuous", "it is a picture"
    deviations = values - values.mean()
    skewed = (deviations**3).mean() > deviations.var() ** 1.5
    rises_from_zero = (values == 0).mean() > 0.005 or (skewed and values.min() < values.mean() / 4)
    if whole:
        # Chance alone makes neighbouring counts differ by about the root of their mean.
        first, second = _neighbours(parts)
        smooth = len(first) and ((first - second) ** 2).mean() / 2 < values.mean() / 2
        if smooth and not rises_from_zero:
            return "continuous", "it is far from 0 and smoother than counts can be"
        return "count", "it holds whole numbers, none negative"
    if rises_from_zero and len(about.scenes.labels) == 1:
        return "count", "it is a map of amounts from 0 up"
    return "continuous", "it holds fractions"
