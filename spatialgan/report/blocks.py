"""The pieces that the report template lays out."""

import json
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
import plotly.io

from spatialgan.plots.style import toolbar
from spatialgan.report.templates import rows_table

Block = dict[str, Any]
WIDTH = 700


def chart(figure: go.Figure, caption: str) -> Block:
    drawn = json.loads(plotly.io.to_json(figure, validate=False))
    drawn["layout"] |= {
        "width": WIDTH,
        "template": {"layout": plotly.io.templates["plotly_white"].layout.to_plotly_json()},
    }
    drawn["config"] = toolbar(figure, "figure")
    return {"kind": "figure", "figure": drawn, "caption": caption}


def heading(text: str) -> Block:
    return {"kind": "heading", "text": text}


def paragraph(text: str, lead: str = "") -> Block:
    return {"kind": "paragraph", "text": text, "lead": lead}


def table(rows: Sequence[dict[str, str]], thumbnails: str | None = None) -> Block:
    return {"kind": "html", "html": rows_table(rows, thumbnails) if rows else ""}


def bullets(entries: Sequence[str]) -> Block:
    return {"kind": "list", "entries": entries}
