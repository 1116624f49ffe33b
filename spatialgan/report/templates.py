"""The HTML templates, with escaping always on."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from spatialgan.diagnostics.diagnosis import Diagnosis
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


def shapes_table(diagnosis: Diagnosis | None) -> Table:
    """The four shapes beside a healthy one. This model's row is lit, and has its own cause and remedy."""
    own = diagnosis.verdict if diagnosis else None
    rows = []
    listed: list[Verdict] = ["healthy", *FOUR_SHAPES, own or "healthy"]
    for verdict in dict.fromkeys(listed):
        row = VERDICTS[verdict]
        cause, remedy = ("–", "–") if verdict == "healthy" else (row.usual_cause, row.usual_remedy)
        if diagnosis and verdict == own != "healthy":
            cause, remedy = diagnosis.advice.cause, diagnosis.advice.remedy
        words = {"name": labelled(verdict), "meaning": row.meaning, "cause": cause, "remedy": remedy}
        colour = faded(VERDICT_COLOURS[verdict], 0.18)
        rows.append(words | {"sketch": shape_sketch(verdict), "lit": verdict == own, "colour": colour})
    return Table(TEMPLATES.get_template("shapes.html").render(rows=rows))
