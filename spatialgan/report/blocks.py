"""What a result is told in. A page and the report each know how to show these blocks, and nothing of their content."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go


@dataclass(frozen=True)
class Heading:
    text: str
    hint: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Table:
    html: str  # from our own templates, which escape users' text


@dataclass(frozen=True)
class Figure:
    figure: go.Figure
    key: str
    caption: str = ""


@dataclass(frozen=True)
class Beside:
    """Side by side on a wide page, and otherwise one after the other."""

    columns: Sequence[Sequence["Block"]]
    widths: Sequence[int] = (1, 1)


@dataclass(frozen=True)
class Fold:
    """Shut on a page, where its content is made only when it is opened. Open in a report."""

    title: str
    key: str
    content: Callable[[], Iterable["Block"]]


@dataclass(frozen=True)
class Controls:
    """A page's buttons. A report has none."""

    draw: Callable[[], None]


Block = Heading | Paragraph | Bullets | Command | Table | Figure | Beside | Fold | Controls
