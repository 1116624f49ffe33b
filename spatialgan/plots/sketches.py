"""Thumbnail curves as SVG, for table rows."""

import base64
from collections.abc import Sequence

import numpy as np

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.verdicts import Verdict
from spatialgan.plots.curves import level_order
from spatialgan.plots.style import OBSERVED, VERDICT_COLOURS

WIDTH, HEIGHT, PAD = 96, 40, 3
RISING = np.linspace(0.15, 1.0, 6) ** 1.4
SCHEMATIC: dict[Verdict, np.ndarray] = {
    "healthy": RISING,
    "collapsed": RISING,
    "flawed": RISING,
    "flat": np.full(6, RISING.mean()),
    "weak": 0.3 * RISING + 0.7 * RISING.mean(),
    "inverted": RISING[::-1],
    "unrelated": RISING[[3, 5, 0, 4, 1, 2]],
    "exaggerated": 1.8 * RISING**3,
}


def _thumbnail(observed: Sequence[float] | np.ndarray, draws: np.ndarray, verdict: Verdict) -> str:
    both = np.nan_to_num(np.append(observed, draws))
    low, span = both.min(), np.ptp(both) or 1.0

    def polyline(values: Sequence[float] | np.ndarray, style: str) -> str:
        places = zip(
            np.linspace(PAD, WIDTH - PAD, len(values)),
            HEIGHT - PAD - (np.nan_to_num(values) - low) / span * (HEIGHT - 2 * PAD),
            strict=True,
        )
        return f'<polyline fill="none" {style} points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in places)}"/>'

    lines = [
        polyline(draw, f'stroke="{VERDICT_COLOURS[verdict]}" stroke-width="{1.2 if len(draws) > 1 else 2.2}"')
        for draw in draws
    ]
    lines.append(polyline(observed, f'stroke="{OBSERVED}" stroke-width="1.5" stroke-dasharray="4 3"'))
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}">{"".join(lines)}</svg>'
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def shape_sketch(verdict: Verdict) -> str:
    """What a verdict looks like in general: a line for each of three noise draws, which coincide if it is collapsed."""
    if verdict not in SCHEMATIC:
        return _thumbnail(RISING, np.empty((0, 6)), verdict)
    spread = np.array([[1.0]] if verdict == "collapsed" else [[0.82], [1.0], [1.18]])
    return _thumbnail(RISING, spread * SCHEMATIC[verdict], verdict)


def measured_sketch(diagnosis: Diagnosis) -> str | None:
    """A model's own curve for the covariate that best shows its verdict."""
    if not diagnosis.conditioning:
        return None
    leading = diagnosis.conditioning.leading
    generated = np.array(leading.response.generated.relative().mean)
    observed = np.array(leading.response.observed.relative().mean) if leading.response.observed else generated
    order = level_order(observed.tolist(), leading.categorical)
    return _thumbnail(observed[order], generated[None, order], diagnosis.verdict)
