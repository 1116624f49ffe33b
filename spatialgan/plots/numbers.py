"""The numbers behind any of our figures, as a table."""

import base64
import html
import io

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import Image


def figure_table(figure: go.Figure) -> pd.DataFrame:
    parts = []
    for trace in figure.data:
        name = html.unescape(trace.name or "")
        if trace.type == "heatmap":
            cells = np.asarray(trace.z, float)
            rows, columns = np.nonzero(np.isfinite(cells))
            values = (
                np.array(trace.meta["codes"])[cells[rows, columns].astype(int)] if trace.meta else cells[rows, columns]
            )
            parts.append(pd.DataFrame({"series": name, "row": rows, "column": columns, "value": values}))
        elif trace.type == "image":
            pixels = np.array(Image.open(io.BytesIO(base64.b64decode(trace.source.partition(",")[2]))))
            rows, columns = np.nonzero(pixels[..., 3])
            colours = dict(zip(("red", "green", "blue"), pixels[rows, columns, :3].T, strict=True))
            parts.append(pd.DataFrame({"series": name, "row": rows, "column": columns} | colours))
        elif name and any(value is not None for value in trace.y):
            part = pd.DataFrame(
                {
                    "series": name,
                    "x": _labelled(trace.x, figure.layout.meta.get("xaxis")),
                    "y": _labelled(trace.y, figure.layout.meta.get("yaxis")),
                }
            )
            if base := getattr(trace, "base", None):
                value = "x" if trace.orientation == "h" else "y"
                part = part.assign(**{value: part[value] + base}, low=base)
            parts.append(part)
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _labelled(places: tuple, levels: list[str] | list[float] | None) -> list:
    return [levels[place] for place in places] if levels else list(places)
