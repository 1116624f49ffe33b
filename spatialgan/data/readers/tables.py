"""CSV tables as spreadsheets save them, read a part at a time."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from spatialgan import limits
from spatialgan.data.readers.base import TABLE_SUFFIXES
from spatialgan.errors import DataError, first_line
from spatialgan.parsing import open_text

SUFFIXES = TABLE_SUFFIXES
DELIMITERS = ",;\t|"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
TITLE_ROWS = 50
LONGEST_OPENING_LINE = 100_000
PART_CELLS = 1_000_000
VALUE = r"\s*([-+−']*[.,]?[0-9][0-9.,eE+-]*|#[0-9a-fA-F]{6,8})\s*"  # a number or a colour
SPARE_COLUMNS = 2  # for trailing delimiters, and to notice rows that are split too often


def plain_name(name: object) -> str:
    """A column name without the case, spacing and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


@dataclass(frozen=True)
class Table:
    """Cells as text, indexed by their line in the file."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ","
    comments: int = 0  # lines that were passed over

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that the table has."""
        for name in names:
            matching = [column for column in self.cells.columns if plain_name(column) == plain_name(name)]
            if len(matching) > 1:
                raise DataError(f"{self.name} has {len(matching)} columns named '{name}'; rename all but one.")
            if matching:
                return str(matching[0])
        return None

    def column(self, name: str) -> str:
        column = self.find(name)
        if column is None:
            raise DataError(f"{self.name} has no column '{name}'; it has {', '.join(map(str, self.cells.columns))}.")
        return column

    def numbers(self, columns: Sequence[str], decimal: str | None = None) -> list[np.ndarray]:
        """Columns as floats, NaN where empty. One decimal mark must explain all of them."""
        marks = DecimalMarks(decimal)
        return list(marks.read(self, columns)[marks.settled()])

    def cell(self, column: str, where: np.ndarray) -> str:
        line = self.cells.index[where.argmax()]
        return f"In {self.name}, line {line}, the {column} '{self.cells[column].iloc[where.argmax()]:.40}'"


@dataclass
class DecimalMarks:
    """Which decimal marks explain all the parts of a table so far."""

    declared: str | None = None
    failed: set[str] = field(default_factory=set)
    doubt: str | None = None  # the first cell that the two marks read differently

    def read(self, table: Table, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """(columns, rows) under each mark that is still possible; one array serves both where they agree."""
        texts = [table.cells[column].str.replace("−", "-").str.removeprefix("'") for column in columns]
        texts = [text.mask(text.str.lower().isin(MISSING)) for text in texts]
        marks = [mark for mark in self.declared or ".," if mark not in self.failed]
        values = {mark: np.array([_parse(text, mark) for text in texts]) for mark in marks}
        filled = np.array([text.notna() for text in texts])
        wrong = {mark: filled & ~np.isfinite(values[mark]) for mark in marks}
        if (least := min(wrong.values(), key=np.sum)).any():
            at = least.any(1).argmax()
            raise DataError(
                f"{table.cell(columns[at], least[at])} is not a number like the others; correct or remove it."
            )
        self.failed |= {mark for mark in marks if wrong[mark].any()}
        values = {mark: each for mark, each in values.items() if mark not in self.failed}
        if len(values) < 2 or not (differs := filled & (values["."] != values[","])).any():
            return dict.fromkeys(values, next(iter(values.values())))
        for column, text, where in zip(columns, texts, differs, strict=True):
            if where.any() and (table.delimiter == ";" or text.str.contains(",").any()):
                self.doubt = self.doubt or table.cell(column, where)
        return values

    def settled(self) -> str:
        if self.doubt and not self.failed:
            raise DataError(
                f"{self.doubt} could hold a decimal mark or a thousands separator; "
                'set decimal = "." or decimal = "," for the target.'
            )
        return self.declared or ("," if "." in self.failed else ".")


def _parse(text: pd.Series, mark: str) -> np.ndarray:
    plain = text.str.fullmatch(rf"-?[0-9]+([{mark}][0-9]+)?")
    if not (plain | text.isna()).all():
        groups = "[" + ("," if mark == "." else ".") + " '’\u00a0\u202f]"
        pattern = rf"[+-]?([0-9]*|[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+)([{mark}][0-9]*)?([eE][+-]?[0-9]+)?"
        text = text.where(text.str.fullmatch(pattern) & text.str.contains(r"^[^eE]*[0-9]"))
        text = text.str.replace(groups, "", regex=True).str.removeprefix("+")
    return np.asarray(text.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))


def read_table(path: Path, starts_table: Callable[[list[str]], bool], wanted: str, has_header: bool = True) -> Table:
    """The first part of `read_parts`, which is all of any table but a long one of points."""
    with closing(read_parts(path, starts_table, wanted, has_header)) as parts:
        return next(parts)


def read_parts(
    path: Path, starts_table: Callable[[list[str]], bool], wanted: str, has_header: bool = True
) -> Generator[Table, None, None]:
    """The table from the first row that `starts_table` accepts under one of the usual delimiters."""
    with open_text(path, limits.CSV_BYTES, DataError) as text:
        opening = list(islice(iter(lambda: text.readline(LONGEST_OPENING_LINE), ""), TITLE_ROWS + 1))
        start, delimiter, first = _find_start(opening[:TITLE_ROWS], starts_table, f"{path.name} has no {wanted}")
        text.seek(0)
        above = len(list(islice(text, start + has_header)))
        width = max(line.count(delimiter) + 1 for line in opening[start : start + 2]) + SPARE_COLUMNS
        options = {"index_col": False, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        line = above + 1
        try:
            rows = max(1000, PART_CELLS // width)
            for cells in pd.read_csv(text, sep=delimiter, names=range(width), dtype=str, chunksize=rows, **options):
                spans = _line_breaks(cells) + 1
                cells = cells.set_axis(line + np.cumsum(spans) - spans)
                line += int(spans.sum())
                _require_whole_rows(cells[spans > 1], path.name, delimiter, len(first))
                yield _tidied(Table(path.name, cells, delimiter), first if has_header else None)
        except pd.errors.ParserError as error:
            if row := re.search(r"inside string starting at row (\d+)", str(error)):
                raise _stray_quote(path.name, _line_of(text, above, int(row[1]), delimiter)) from error
            if row := re.search(r"fields in line (\d+)", str(error)):
                raise _overfull(path.name, _line_of(text, above, int(row[1]) - 1, delimiter), delimiter) from error
            raise DataError(f"{path.name} is not a regular table: {first_line(error)}.") from error


def _find_start(lines: list[str], starts_table: Callable[[list[str]], bool], lack: str) -> tuple[int, str, list[str]]:
    """How many lines come before the table, its delimiter, and its first row."""
    for number, line in enumerate(lines):
        split = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in DELIMITERS}
        rows = {mark: [cell.strip() for cell in row] for mark, row in split.items()}
        if accepted := [mark for mark, row in rows.items() if starts_table(row)]:
            delimiter = max(accepted, key=lambda mark: len(rows[mark]))
            return number, delimiter, rows[delimiter]
    start = next((f"it starts with '{line.strip():.80}'" for line in lines if line.strip()), "it is empty")
    raise DataError(f"{lack}; {start}.")


def _line_of(text: TextIO, above: int, row: int, delimiter: str) -> int:
    """Where a row of the body starts, since those before it may span lines."""
    text.seek(0)
    rows = csv.reader(islice(text, above, None), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        deque(islice(rows, row), maxlen=0)
    return above + rows.line_num + 1


def _line_breaks(cells: pd.DataFrame) -> np.ndarray:
    spanning = [column.str.count("\n") for _, column in cells.items() if column.str.contains("\n", regex=False).any()]
    return np.asarray(np.sum([np.zeros(len(cells), int), *spanning], 0))


def _require_whole_rows(spanning: pd.DataFrame, name: str, delimiter: str, width: int) -> None:
    """Text in quotes may span lines, but not lines that have numbers in the same columns, as rows do."""
    for line, *cells in spanning.itertuples(name=None):
        rows = [text.split(delimiter) for text in delimiter.join(cells[:width]).split("\n")]
        for order in (1, -1):  # from either end, since other cells may hold the delimiter
            numbered = [{at for at, cell in enumerate(row[::order]) if re.fullmatch(VALUE, cell)} for row in rows]
            for one, other in pairwise(filter(None, numbered)):
                if len(one & other) >= (2 if width > 2 else 1):
                    raise _stray_quote(name, line)


def _tidied(table: Table, header: list[str] | None) -> Table:
    """Without empty lines, comments and repeats of the header. A row whose id starts with # has numbers too."""
    cells = table.cells.apply(lambda column: column.str.strip())
    marked = cells[cells[0].str.startswith("#")]
    has_value = np.any([column.str.fullmatch(VALUE) for _, column in marked.items()], 0)
    comments = marked.index[~has_value]
    cells = cells[(cells != "").any(axis=1) & ~cells.index.isin(comments)]
    if header:
        if (overfull := (cells.iloc[:, len(header) :] != "").any(axis=1)).any():
            raise _overfull(table.name, overfull.idxmax(), table.delimiter)
        cells = cells.iloc[:, : len(header)]
        cells = cells[(cells != header).any(axis=1)].set_axis(header, axis=1)
    return replace(table, cells=cells, comments=len(comments))


def _stray_quote(name: str, line: object) -> DataError:
    return DataError(
        f'In {name}, line {line} opens a quotation mark (") that runs on over the rows below; remove that quote.'
    )


def _overfull(name: str, line: object, delimiter: str) -> DataError:
    return DataError(
        f"In {name}, line {line} has more values than the header has names; "
        f"put quotes around values that hold '{delimiter}'."
    )
