"""CSV tables as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from spatialgan import limits
from spatialgan.errors import DataError, first_line
from spatialgan.parsing import read_text

SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t|"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
TITLE_ROWS = 50


def plain_name(name: object) -> str:
    """A column name without the case, spacing and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


@dataclass(frozen=True)
class Table:
    """Cells as text, indexed by their line in the file."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ","

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that the table has."""
        for name in names:
            found = [column for column in self.cells.columns if plain_name(column) == plain_name(name)]
            if len(found) > 1:
                raise DataError(f"{self.name} has {len(found)} columns named '{name}'; rename all but one.")
            if found:
                return str(found[0])
        return None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise DataError(f"{self.name} has no column '{name}'; it has {', '.join(map(str, self.cells.columns))}.")
        return found

    def numbers(self, columns: Sequence[str], decimal: str | None = None) -> list[np.ndarray]:
        """Columns as floats, NaN where empty. One decimal mark must explain all of them."""
        texts = [self.cells[column].str.replace("−", "-").str.removeprefix("'") for column in columns]
        texts = [text.mask(text.str.lower().isin(MISSING)) for text in texts]
        readings = {mark: [_parse(text, mark) for text in texts] for mark in (decimal or ".,")}
        failures = {
            mark: [(text.notna() & value.isna()) for text, value in zip(texts, values, strict=True)]
            for mark, values in readings.items()
        }
        marks = sorted(readings, key=lambda mark: sum(failed.sum() for failed in failures[mark]))
        for column, failed in zip(columns, failures[marks[0]], strict=True):
            if failed.any():
                raise DataError(f"{self._cell(column, failed)} is not a number like the others; correct or remove it.")
        if len(marks) > 1 and not any(failed.any() for failed in failures[marks[1]]):
            for column, text, point, comma in zip(columns, texts, readings["."], readings[","], strict=True):
                differs = text.notna() & (point != comma)
                if differs.any() and (self.delimiter == ";" or text.str.contains(",").any()):
                    raise DataError(
                        f"{self._cell(column, differs)} could hold a decimal mark or a thousands separator; "
                        'set decimal = "." or decimal = "," for the target.'
                    )
        return [values.to_numpy(float) for values in readings[marks[0]]]

    def _cell(self, column: str, where: pd.Series) -> str:
        line = where.idxmax()
        return f"In {self.name}, line {line}, the {column} '{self.cells[column][line]:.40}'"


def _parse(text: pd.Series, mark: str) -> pd.Series:
    groups = "[" + ("," if mark == "." else ".") + " '’\u00a0\u202f]"
    pattern = rf"[+-]?(\d*|[1-9]\d{{0,2}}({groups}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    valid = text.str.fullmatch(pattern) & text.str.contains(r"^[^eE]*\d")
    return text.where(valid).str.replace(groups, "", regex=True).str.replace(",", ".").astype("float64")


def read_table(path: Path, starts_table: Callable[[list[str]], bool], wanted: str, has_header: bool = True) -> Table:
    """The table from the first row that `starts_table` accepts under one of the usual delimiters."""
    text = read_text(path, limits.TABLE_BYTES, DataError).replace("\r\n", "\n").replace("\r", "\n")
    limits.require_within(text.count("\n"), limits.POINTS + TITLE_ROWS, f"The number of lines in {path.name}")
    source = io.StringIO(text)
    skipped: list[str] = []
    for line in islice(iter(source.readline, ""), TITLE_ROWS):
        try:
            rows = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in DELIMITERS}
        except csv.Error:
            break
        accepted = [mark for mark, row in rows.items() if starts_table([cell.strip() for cell in row])]
        if accepted:
            delimiter = max(accepted, key=lambda mark: len(rows[mark]))
            body = source if has_header else io.StringIO(line + source.read())
            names = [cell.strip() for cell in rows[delimiter]] if has_header else None
            return _read_body(path.name, body, delimiter, names, len(rows[delimiter]), len(skipped) + 1 + has_header)
        skipped.append(line.strip())
    start = next((f"; it starts with '{line:.80}'" for line in skipped if line), "; it is empty")
    raise DataError(f"{path.name} has no {wanted}{start}.")


def _read_body(name: str, body: io.StringIO, delimiter: str, names: list[str] | None, width: int, line: int) -> Table:
    spare = 8  # columns for trailing delimiters, and to notice rows that are split too often
    try:
        cells = pd.read_csv(
            body,
            sep=delimiter,
            names=range(width + spare),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise DataError(f"{name} is not a regular table: {first_line(error)}.") from error
    cells = cells.fillna("").apply(lambda column: column.str.strip()).set_axis(cells.index + line)
    cells = cells[(cells != "").any(axis=1) & ~cells[0].str.startswith("# ")]
    if names is None:
        return Table(name, cells, delimiter)
    overfull = (cells.iloc[:, width:] != "").any(axis=1)
    if overfull.any():
        raise DataError(
            f"In {name}, line {overfull.idxmax()} has more values than the header has names; "
            f"put quotes around values that hold '{delimiter}'."
        )
    cells = cells.iloc[:, :width]
    repeated_header = (cells == names).all(axis=1)
    return Table(name, cells[~repeated_header].set_axis(names, axis=1), delimiter)
