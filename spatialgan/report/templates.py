"""The HTML templates, with escaping always on."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from spatialgan.diagnostics.verdicts import FOUR_SHAPES, VERDICTS, Verdict, labelled
from spatialgan.plots.sketches import shape_sketch
from spatialgan.plots.style import VERDICT_COLOURS, faded
from spatialgan.plots.tables import HELP
from spatialgan.report.blocks import Table

TEMPLATES = Environment(
    loader=PackageLoader("spatialgan.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def table(rows: Sequence[Mapping[str, str]], thumbnails: str | None = None, explained: bool = True) -> Table:
    """Rows of text, with a line of help for each statistic. The column `thumbnails` holds our own pictures."""
    template = TEMPLATES.get_template("rows.html")
    return Table(template.render(rows=rows, help=HELP if explained else {}, thumbnails=thumbnails) if rows else "")


def shapes_table(verdict: Verdict | None) -> Table:
    """The four shapes beside a healthy one, with this verdict's row lit, and added if it is not among them."""
    shown: list[Verdict] = ["healthy", *FOUR_SHAPES]
    shown += [verdict] if verdict and verdict not in shown else []
    rows = [
        {
            "name": labelled(each),
            "shape": VERDICTS[each],
            "remedy": "–" if each == "healthy" else VERDICTS[each].usual_remedy,
            "cause": "–" if each == "healthy" else VERDICTS[each].usual_cause,
            "sketch": shape_sketch(each),
            "lit": each == verdict,
            "colour": faded(VERDICT_COLOURS[each], 0.18),
        }
        for each in shown
    ]
    return Table(TEMPLATES.get_template("shapes.html").render(rows=rows))
