"""Reading the text and TOML files that users write, with errors that say what to correct."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeVar, get_args

import charset_normalizer
from pydantic import BaseModel, ValidationError

from spatialgan import limits
from spatialgan.errors import SpatialGanError, first_line, place_of, what_is_invalid
from spatialgan.records import Settings

S = TypeVar("S", bound=Settings)


def refuse_stand_in(path: Path, error: type[SpatialGanError]) -> None:
    """Name the cause where a file is not yet what its name says."""
    if not path.is_file():
        return
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as problem:
        raise error(f"{path.name} cannot be opened: {problem.strerror}.") from problem
    if start.startswith(b"version https://git-lfs"):
        raise error(f"{path.name} is only a Git LFS pointer; fetch the real file with 'git lfs pull'.")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise error(f"{path.name} is a web page, not the file itself; download it again.")


@contextmanager
def open_text(path: Path, limit: int, error: type[SpatialGanError]) -> Iterator[TextIO]:
    """In the encoding of its first part that is not plain ASCII, so that a long file is never in memory whole."""
    if not path.is_file():
        raise error(f"{path} is a folder, not a file." if path.is_dir() else f"The file {path} does not exist.")
    refuse_stand_in(path, error)
    limits.require_within(path.stat().st_size, limit, f"The size in bytes of {path.name}", error)
    with path.open("rb") as file:
        parts = iter(lambda: file.read(2**20), b"")
        telling = next((part for part in parts if not part.isascii() or b"\0" in part), b"")
        telling += b"" if b"\0" in telling else file.readline(2**20)
    guess = charset_normalizer.from_bytes(telling, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if guess is None:
        raise error(f"{path.name} is not a text file; save it as UTF-8.")
    try:
        with path.open(encoding=guess.encoding.replace("utf_8", "utf_8_sig")) as text:
            yield text
    except UnicodeError as problem:
        raise error(f"{path.name} is not text in one encoding; save it as UTF-8.") from problem


def read_text(path: Path, limit: int, error: type[SpatialGanError]) -> str:
    with open_text(path, limit, error) as text:
        return text.read()


def read_toml(path: Path, kind: type[S], error: type[SpatialGanError]) -> S:
    text = "\n".join(read_text(path, limits.SETTINGS_BYTES, error).splitlines())
    # Text that was pasted from a web page has non-breaking spaces around its keys.
    text = re.sub(r"^[\w\s]*=\s*", lambda key: key[0].replace("\xa0", " "), text, flags=re.MULTILINE)
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as problem:
        hint = "; write paths with / or in single quotes" if "\\" in text else ""
        raise error(f"{path.name} is not valid TOML: {first_line(problem)}{hint}.") from problem
    return validated(kind, _lower_keys(values), path.name, error)


def validated(kind: type[S], values: Mapping[str, Any], source: str, error: type[SpatialGanError]) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one, so it is named first.
        for *within, key in (each["loc"] for each in invalid.errors() if each["type"] == "extra_forbidden"):
            where, hint = f" in {place_of(within)}" * bool(within), did_you_mean(str(key), _keys(kind))
            raise error(f"{source} has the unknown key '{key}'{where}{hint or '.'}") from None
        raise error(f"{source}: {what_is_invalid(invalid)}.") from None


def did_you_mean(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _keys(annotation: Any) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [key for name, field in annotation.model_fields.items() for key in (name, *_keys(field.annotation))]
    return [key for inner in get_args(annotation) for key in _keys(inner)]


def _lower_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.lower(): _lower_keys(inner) for key, inner in value.items()}
    return [_lower_keys(inner) for inner in value] if isinstance(value, list) else value
