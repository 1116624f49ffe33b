"""Large maps as PNG pictures. A browser colours a heatmap cell by cell, which takes longer than generating it."""

import base64
import io

import numpy as np
import plotly.graph_objects as go
from PIL import Image, ImageColor
from plotly.colors import unlabel_rgb

from spatialgan.plots.style import Trace

MOST_HEATMAP_CELLS = 150_000  # in a whole figure
SHADES = 255  # and one more entry in the palette for no data


def lightened(drawn: go.Figure) -> go.Figure:
    """The same figure, at full resolution, except that its large maps no longer show values under the pointer."""
    if sum(trace.z.size for trace in drawn.data if trace.type == "heatmap") <= MOST_HEATMAP_CELLS:
        return drawn
    traces = []
    for trace in (each.to_plotly_json() for each in drawn.data):
        if trace["type"] == "heatmap":
            placed = {key: trace[key] for key in ("name", "xaxis", "yaxis", "opacity") if key in trace}
            traces.append(placed | {"type": "image", "source": _png(trace), "hoverinfo": "skip"})
            traces += [_colour_bar(trace)] if trace["showscale"] else []
        else:
            traces.append(trace)
    return go.Figure({"data": traces, "layout": drawn.layout.to_plotly_json()}, _validate=False)


def _colour_bar(heatmap: Trace) -> Trace:
    """A picture has none, so a trace with no points carries it."""
    marker = {key: heatmap[key] for key in ("colorscale", "colorbar", "showscale")}
    marker |= {"color": [0], "cmin": heatmap["zmin"], "cmax": heatmap["zmax"]}
    return {"type": "scatter", "x": [None], "y": [None], "mode": "markers", "marker": marker, "showlegend": False}


def _rgba(colour: str) -> tuple[float, ...]:
    if colour.startswith("rgba"):
        return (*unlabel_rgb(colour), 255 * float(colour[:-1].rsplit(",", 1)[1]))
    return tuple(np.atleast_1d(ImageColor.getcolor(colour, "RGBA")))


def _png(heatmap: Trace) -> str:
    stops, colours = zip(*heatmap["colorscale"], strict=True)
    channels = np.transpose([_rgba(colour) for colour in colours])
    palette = np.zeros((SHADES + 1, 4), np.uint8)
    palette[:SHADES] = np.transpose([np.interp(np.linspace(0, 1, SHADES), stops, each).round() for each in channels])
    share = (heatmap["z"].astype(np.float32) - heatmap["zmin"]) / ((heatmap["zmax"] - heatmap["zmin"]) or 1)
    picture = Image.fromarray(np.nan_to_num((share.clip(0, 1) * (SHADES - 1)).round(), nan=SHADES).astype(np.uint8))
    picture.putpalette(palette.tobytes(), "RGBA")
    return png_address(picture)


def png_address(pixels: Image.Image | np.ndarray) -> str:
    picture = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    picture.save(saved := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(saved.getvalue()).decode()}"
