"""Class names, and the colours that a picture draws them in."""

import re
from pathlib import Path

import numpy as np
from PIL import ImageColor

from spatialgan.data.readers.tables import Table, plain_name, read_table
from spatialgan.errors import DataError

# Likeliest first. A table's own row numbers come last.
CODE_NAMES = ("code", "value", "gridcode", ".+(code|value)", "classid", "class", "id", "index")
NOT_CODES = r"|count|pixels|area.*|o?id|objectid|fid|r|g|b|red|green|blue|alpha|opacity"
LABEL_NAMES = ("label", "name", "classname", "description", "class")
COLOUR_NAMES = ("colour", "color", "hex", "rgb", "hexcolor", "hexcolour", "colorhex", "colourhex")
CHANNEL_NAMES = (("r", "red"), ("g", "green"), ("b", "blue"))
NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"

Colour = tuple[int, int, int]


def _is_header(row: list[str]) -> bool:
    names = {plain_name(cell) for cell in row}
    known = any(re.fullmatch("|".join([*CODE_NAMES, *LABEL_NAMES, *COLOUR_NAMES, "r", "red"]), name) for name in names)
    return len(row) > 1 and known and len(names - {""}) > 1 and not _starts_with_code(row)


def _starts_with_code(row: list[str]) -> bool:
    return len(row) > 1 and bool(re.fullmatch(r"-?\d+([.,]0+)?", row[0])) and bool(row[1])


def read_legend(path: Path) -> dict[int, str]:
    return read_legend_with_colours(path)[0]


def read_legend_with_colours(path: Path) -> tuple[dict[int, str], dict[Colour, int]]:
    """Labels by code, and codes by colour. With no header, the first column holds the codes."""
    wanted = "columns code and label"
    table = read_table(path, lambda row: _is_header(row) or _starts_with_code(row), wanted, has_header=False)
    code_column: object
    if _is_header(list(table.cells.iloc[0])):
        table = read_table(path, _is_header, wanted)
        code_column = _code_column(table)
        colour_columns = (
            [table.find(*COLOUR_NAMES)] if table.find(*COLOUR_NAMES) else [table.find(*each) for each in CHANNEL_NAMES]
        )
    else:
        code_column, *others = table.cells.columns
        # A QGIS colour map is value, red, green, blue, alpha and label.
        drawn = len(others) >= 3 and all(_all(table, each, r"\d{1,3}") for each in others[:3])
        colour_columns = (
            others[:3] if drawn else [each for each in others if _all(table, each, "#[0-9a-fA-F]{6,8}")][:1]
        )
        texts = [each for each in others if not _all(table, each, NUMBER) and (table.cells[each] != "").any()]
        if texts and not drawn and _all(table, others[0], NUMBER):
            raise DataError(f"{path.name} starts with two columns of numbers; name the one of codes 'code'.")
    colour_columns = colour_columns if all(each is not None for each in colour_columns) else []
    if code_column is None and not colour_columns:
        raise DataError(f"{path.name} has no column of codes; name one 'code'.")
    codes = np.arange(len(table.cells)) if code_column is None else table.numbers([code_column])[0]  # type: ignore[list-item]
    label_column = _label_column(table, [code_column, *colour_columns], bool(colour_columns))
    labels: dict[int, str] = {}
    colours: dict[Colour, int] = {}
    for (line, row), code in zip(table.cells.iterrows(), codes, strict=True):
        if not float(code).is_integer():
            raise DataError(f"In {path.name}, line {line} has no whole number as its code.")
        label = " ".join(row[label_column].split() if label_column is not None else "") or f"class {code:.0f}"
        if labels.setdefault(int(code), label) != label:
            raise DataError(f"{path.name} calls code {code:.0f} both '{labels[int(code)]}' and '{label}'; keep one.")
        if colour := _colour(" ".join(row[colour_columns])):
            colours.setdefault(colour, int(code))
    return labels, colours


def _code_column(table: Table) -> str | None:
    """The one that is named so, or else the only one of numbers."""
    columns = table.cells.columns[~table.cells.columns.duplicated(keep=False)]
    numbers = [column for column in columns if _all(table, column, NUMBER)]
    for pattern in CODE_NAMES:
        named = [column for column in numbers if re.fullmatch(pattern, plain_name(column))]
        if len(named) > 1:
            raise DataError(f"In {table.name}, the codes could be {' or '.join(named)}; name one of these 'code'.")
        if named:
            # A column that is named for the codes but holds a slip is not passed over for another.
            return table.find("code") or str(named[0])
    others = [column for column in numbers if not re.fullmatch(NOT_CODES, plain_name(column))] or [
        column for column in numbers if not column
    ]
    return table.find("code", "value") or (str(others[0]) if len(others) == 1 else None)


def _all(table: Table, column: object, pattern: str) -> bool:
    cells = table.cells[column]
    return bool(cells[cells != ""].str.fullmatch(pattern).all() and (cells != "").any())


def _label_column(table: Table, taken: list[object], optional: bool) -> object:
    """The one that is named so, or else the only one that holds text."""
    cells = table.cells.loc[:, ~table.cells.columns.duplicated()]
    free = [column for column in cells.columns if column not in taken and (cells[column] != "").any()]
    table = Table(table.name, cells)
    texts = [column for column in free if not _all(table, column, NUMBER)]
    for name in LABEL_NAMES:
        if named := [column for column in free if plain_name(column) == name]:
            return named[0]
    if len(texts) > 1 and isinstance(texts[0], str):
        raise DataError(f"In {table.name}, the labels could be {' or '.join(texts)}; name one of these 'label'.")
    if texts:
        return texts[0]
    if optional:
        return None
    raise DataError(f"{table.name} has no column of text to take the labels from; name one 'label'.")


def _colour(text: str) -> Colour | None:
    """#e6004d, a CSS name, or three numbers from 0 to 255. Anything else draws nothing."""
    numbers = re.findall(r"\d+", text)
    if len(numbers) in (3, 4) and max(map(int, numbers)) < 256 and not re.search(r"[^\d\s,;()\[\]-]", text):
        return int(numbers[0]), int(numbers[1]), int(numbers[2])
    try:
        return ImageColor.getrgb(f"#{text}" if re.fullmatch("[0-9a-fA-F]{6}", text) else text)[:3]
    except ValueError:
        return None
