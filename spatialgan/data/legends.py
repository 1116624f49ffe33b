"""Class names for a categorical covariate."""

import re
from pathlib import Path

from spatialgan.data.tables import plain_name, read_table
from spatialgan.errors import DataError

CODE_NAMES = ("code", "value", "gridcode", "id", "class")
LABEL_NAMES = ("label", "name", "classname", "description", "class")


def _has_header(row: list[str]) -> bool:
    names = {plain_name(cell) for cell in row}
    return any(code in names and names.intersection(LABEL_NAMES) - {code} for code in CODE_NAMES)


def _starts_with_code(row: list[str]) -> bool:
    return len(row) > 1 and bool(re.fullmatch(r"-?\d+([.,]0+)?", row[0])) and bool(row[1])


def read_legend(path: Path) -> dict[int, str]:
    """Codes and labels from the columns so named or, with no such header, from the first two."""
    wanted = "columns code and label"
    table = read_table(path, lambda row: _has_header(row) or _starts_with_code(row), wanted, has_header=False)
    if _has_header(list(table.cells.iloc[0])):
        table = read_table(path, _has_header, wanted)
        code_column = table.find(*CODE_NAMES)
        label_column = table.find(*(name for name in LABEL_NAMES if name != plain_name(code_column)))
    else:
        code_column, label_column = table.cells.columns[:2]
    (codes,) = table.numbers([code_column] if code_column is not None else [])
    legend: dict[int, str] = {}
    for line, code, label in zip(table.cells.index, codes, table.cells[label_column], strict=True):
        if not float(code).is_integer():
            raise DataError(f"In {path.name}, line {line} has no whole number as its code.")
        label = " ".join(label.split()) or f"class {code:.0f}"
        if legend.setdefault(int(code), label) != label:
            raise DataError(f"{path.name} calls code {code:.0f} both '{legend[int(code)]}' and '{label}'; keep one.")
    return legend
