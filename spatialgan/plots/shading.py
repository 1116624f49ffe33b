"""How values become colours: amounts, signed or offset fields, classes and pictures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from plotly.colors import qualitative

from spatialgan.data.dataset import Dataset
from spatialgan.data.readers.pictures import COLOUR_BANDS
from spatialgan.data.targets import Categorical, Count, Target
from spatialgan.plots.pictures import png_address
from spatialgan.plots.style import CLEAR, LONGEST_LABEL, Trace, text

AMOUNT_COLOURS = ("#f4f1ea", "#fdd79a", "#f79a52", "#d9533a", "#942a5c", "#3b1358")
VALUE_COLOURS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
SIGNED_COLOURS = ("#2166ac", "#92c5de", "#f4f1ea", "#f4a582", "#b2182b")
FORBIDDEN_COLOUR = "rgba(70,150,225,0.35)"
FORBIDDEN_KEY = "#b7d1e7"  # that tint over an empty cell, whatever the page's own colour
TRESPASS_COLOUR, MOST_MARKS = "#e6007e", 1200
# Where a class's name says what it is, it gets the colour that map readers expect.
FAMILIAR = {
    r"water|lake|sea\b|river|ocean": ("#5aa9e6", "#2f78bd", "#9bd0f5"),
    r"forest|wood|conifer": ("#2e7d4f", "#1b5535", "#5ba36f", "#86b98a"),
    r"green|park|leisure": ("#8fce8f", "#c4e3b5"),
    r"centre|center|^continuous urban": ("#8c2440",),
    r"suburb|urban|built": ("#e39a7b", "#c9667a"),
    r"field|arable|farm|crop": ("#ebe0a9", "#d9c566"),
    r"grass|meadow|pasture": ("#b7d67a", "#d3e8a6"),
}
SPARE = tuple(qualitative.Safe[:10] + qualitative.Dark24)
HOVER_NAMES_UP_TO = 128 * 128
NO_HOVER = {"hoverinfo": "skip", "hovertemplate": None}


def heatmap(name: str, cells: np.ndarray, **options: Any) -> Trace:
    hover = {"hovertemplate": "%{z:.5~g}<extra></extra>", "hoverongaps": False}
    # Whole numbers with no gaps travel as bytes, a quarter of the size.
    small = bool(((cells >= 0) & (cells < 256) & (cells == np.round(cells))).all())
    values = cells.astype(np.uint8 if small else np.float32)
    return {"type": "heatmap", "name": text(name), "z": values, "showscale": False} | hover | options


def colour_scale(colours: Sequence[str], power: float = 1.0) -> list[list[Any]]:
    return [[(position / (len(colours) - 1)) ** power, colour] for position, colour in enumerate(colours)]


def key(name: str, colour: str) -> Trace:
    """An entry in the legend, with no points."""
    marker = {"color": colour, "symbol": "square", "size": 11}
    trace = {"type": "scatter", "x": [None], "y": [None], "mode": "markers", "marker": marker}
    return trace | {"name": text(name, LONGEST_LABEL)}


def colours_of(legend: Mapping[int, str]) -> dict[int, str]:
    left = {pattern: list(colours) for pattern, colours in FAMILIAR.items()}
    colours = {}
    for position, code in enumerate(sorted(legend)):
        familiar = next((free for pattern, free in left.items() if re.search(pattern, legend[code].lower())), None)
        colours[code] = familiar.pop(0) if familiar else SPARE[position % len(SPARE)]
        if re.fullmatch(r"#[0-9a-f]{6}", legend[code]):  # a picture's classes, with no legend, go by their colours
            colours[code] = legend[code]
    return colours


def class_panel(name: str, cells: np.ndarray, legend: Mapping[int, str], with_keys: bool = True) -> list[Trace]:
    colours = colours_of(legend)
    positions = np.where(np.isin(cells, list(colours)), np.searchsorted(list(colours), cells), np.nan)
    steps = [[(at + edge) / len(colours), colour] for at, colour in enumerate(colours.values()) for edge in (0, 1)]
    hover: dict[str, Any] = NO_HOVER
    if cells.size <= HOVER_NAMES_UP_TO:
        names = np.array([*(text(legend[code]) for code in colours), ""])
        hover = {"text": names[np.nan_to_num(positions, nan=-1).astype(int)].tolist()}
        hover["hovertemplate"] = "%{text}<extra></extra>"
    scale = {"colorscale": steps, "zmin": -0.5, "zmax": len(colours) - 0.5, "meta": {"codes": list(colours)}}
    keys = [key(legend[code], colour) for code, colour in colours.items()]
    return [heatmap(name, positions, **scale, **hover), *keys * with_keys]


@lru_cache(maxsize=8)
def legend_of(dataset: Dataset, covariate: int) -> dict[int, str]:
    scene = dataset.study.mosaic
    codes = np.unique(scene.covariates[covariate][scene.inside]).astype(int).tolist()
    return {code: dataset.covariates[covariate].label(code) for code in codes}


def _ends(values: np.ndarray) -> tuple[float, float]:
    """A colour scale's ends that a few outliers do not set."""
    known = values[np.isfinite(values)]
    if not known.size:
        return 0.0, 1.0
    low, high = np.quantile(known[:: known.size // 50_000 + 1], [0.005, 0.995]).tolist()
    low, high = (low, high) if low < high else (float(known.min()), float(known.max()))
    return low, high if low < high else low + 1


def covariate_panel(dataset: Dataset, covariate: int, cells: np.ndarray) -> list[Trace]:
    about, mosaic = dataset.covariates[covariate], dataset.study.mosaic
    if about.categorical:
        return class_panel(about.name, cells, legend_of(dataset, covariate))
    # What changes from scene to scene has a scale for each, or the seasons would hide every pattern.
    low, high = _ends(mosaic.covariates[covariate] if about.static or about.scalar else cells)
    name = f"{about.name} ({about.units})" if about.units else about.name
    return [heatmap(name, cells, colorscale=colour_scale(VALUE_COLOURS), zmin=low, zmax=high, showscale=True)]


def is_picture(target: Target) -> bool:
    return target.bands == COLOUR_BANDS and not isinstance(target, Count)


@dataclass(frozen=True)
class Shading:
    """One colour scale for a target's maps. Values are (..., bands, rows, columns)."""

    target: Target
    band: int | None  # None adds counts up, shows a picture in colour, and otherwise takes the first
    low: float = 0.0
    high: float = 1.0
    colours: tuple[str, ...] = AMOUNT_COLOURS

    @classmethod
    def of(cls, target: Target, band: int | None, *values: np.ndarray) -> "Shading":
        if isinstance(target, Categorical):
            return cls(target, band)
        cells = np.concatenate([cls(target, band).flat(each).ravel() for each in values])
        low, high = _ends(cells)
        if is_picture(target) and band is None:
            return cls(target, band, *((0.0, 255.0) if high > 1.5 else (-1.0, 1.0) if low < -0.1 else (0.0, 1.0)))
        if isinstance(target, Count) or (low == 0 and np.mean(cells == 0) > 0.05):  # as dry cells are
            return cls(target, band, 0.0, float(np.quantile(cells[cells > 0], 0.98)) if (cells > 0).any() else 1.0)
        if min(-low, high) > max(-low, high) / 3:
            return cls(target, band, -max(-low, high), max(-low, high), SIGNED_COLOURS)
        return cls(target, band, low, high, VALUE_COLOURS)

    def flat(self, values: np.ndarray) -> np.ndarray:
        """One number a cell. A picture's is its brightness."""
        if self.band is None and (isinstance(self.target, Count) or is_picture(self.target)):
            return np.asarray(values.sum(-3) / (3 if is_picture(self.target) else 1))
        return values[..., min(self.band or 0, values.shape[-3] - 1), :, :]

    @property
    def unit(self) -> str:
        target = self.target
        several = len(target.bands) > 1 and not (self.band is None and isinstance(target, Count))
        name = target.bands[self.band or 0] if several or len(target.bands) == 1 else ""
        name = "" if name in ("count", "value") else name
        if isinstance(target, Count):
            return f"{target.units or name} per cell".strip()
        return f"{name} ({target.units})" if name and target.units else target.units or name or "value"

    def panel(self, name: str, values: np.ndarray, with_key: bool = False) -> list[Trace]:
        if isinstance(self.target, Categorical):
            return class_panel(name, values[0], self.target.legend, with_key)
        if is_picture(self.target) and self.band is None and len(values) == 3:
            shares = ((values - self.low) / (self.high - self.low)).clip(0, 1)
            pixels = np.nan_to_num(255 * np.concatenate([shares, np.isfinite(shares[:1])])).round().astype(np.uint8)
            picture = {"type": "image", "source": png_address(np.moveaxis(pixels, 0, -1)), "hoverinfo": "skip"}
            return [picture | {"name": text(name)}]
        scale = colour_scale(self.colours, 1.8 if self.colours == AMOUNT_COLOURS else 1)
        bar = {"showscale": True, "colorbar": {"title": {"text": text(self.unit), "side": "right"}}} if with_key else {}
        return [heatmap(name, self.flat(values), colorscale=scale, zmin=self.low, zmax=self.high, **bar)]


def forbidden_tint(forbidden: np.ndarray, with_key: bool = False) -> list[Trace]:
    if not forbidden.any():
        return []
    tint = {"colorscale": [[0, CLEAR], [1, FORBIDDEN_COLOUR]], "zmin": 0, "zmax": 1} | NO_HOVER
    keys = [key("forbidden cells", FORBIDDEN_KEY)] * with_key
    return [heatmap("forbidden", forbidden.astype(np.uint8), **tint), *keys]


def trespass_marks(cells: np.ndarray, size: float = 4) -> list[Trace]:
    """A dot on each of these cells, since a single cell's colour can hardly be seen."""
    rows, columns = np.nonzero(cells)
    shown = np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_MARKS])
    marker = {"color": TRESPASS_COLOUR, "size": size}
    marks = {"type": "scatter", "mode": "markers", "x": columns[shown], "y": rows[shown], "marker": marker}
    return [marks | {"name": "output on them", "hoverinfo": "skip"}] * bool(len(rows))
