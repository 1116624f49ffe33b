"""Every error that a user can cause. Each message is one sentence: the problem, the value and the way out."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

# What a value must be, by the start of pydantic's name for its failure. The braces are filled from its context.
REQUIREMENTS = {
    "int": "be a whole number",
    "float": "be a number",
    "finite_number": "be a finite number",
    "bool": "be true or false",
    "string_too_short": "be filled in",
    "string_too_long": "have at most {max_length} characters",
    "string": "be text",
    "path": "be the path of a file",
    "tuple": "be a list",
    "list": "be a list",
    "model": "be a table of keys",
    "dict": "be a table of keys",
    "literal": "be {expected}",
    "greater_than_equal": "be at least {ge}",
    "greater_than": "be more than {gt}",
    "less_than_equal": "be at most {le}",
    "less_than": "be less than {lt}",
    "too_short": "have {min_length} or more entries",
    "too_long": "have at most {max_length} entries",
}
ALTERNATIVE = re.compile(r"int|float|str|bool|constrained-\w+|[\w-]+\[.*\]")  # pydantic's names for a union's members


class SpatialGanError(Exception):
    """The root of all expected errors."""


class DataError(SpatialGanError):
    """A data set, or one of its files, cannot serve."""


class NoOverlapError(DataError):
    """A file lies wholly off the grid."""


class OpenQuestionError(DataError):
    """The files do not settle a key of the dataset file. A form can offer `choices`: labels, and the key's values."""

    key = ""
    choices: Any = None
    path = ""  # of the target or covariate, as the dataset file has it

    @property
    def asked(self) -> str:
        """The question without the advice on how to answer it in a dataset file."""
        return str(self).partition("; ")[0].rstrip(".") + "."

    @classmethod
    def about(cls, key: str, choices: dict[str, Any], message: str) -> "OpenQuestionError":
        error = cls(message)
        error.key, error.choices = key, choices
        return error


class ModelError(SpatialGanError):
    """A model cannot be loaded or run."""


class NotAGeneratorError(ModelError):
    """The file is a discriminator or no model at all, so a triage passes over it."""


class MissingCardError(ModelError):
    """An external model has no card. `about` is what its file says, from which one can be drafted."""

    about: Any = None
    join: Any = None  # from a card to a Sampler, without opening the file again


class RunError(SpatialGanError):
    """Training cannot start or go on."""


class OutputError(SpatialGanError):
    """A result cannot be written."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our sentences."""
    from pydantic import ValidationError  # here, so that the command's help need not wait for it

    lines = (what_is_invalid(error) if isinstance(error, ValidationError) else str(error)).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__


def _keys_to(problem: Mapping[str, Any]) -> list[str | int]:
    return [key for key in problem["loc"] if isinstance(key, int) or not ALTERNATIVE.fullmatch(key)]


def place_of(keys: list[str | int]) -> str:
    """Such as "entry 2 of 'classes' in entry 1 of 'inputs'"."""
    words = [f"entry {key + 1} of" if isinstance(key, int) else f"'{key}' in" for key in reversed(keys)]
    return " ".join(words).removesuffix(" in")


def _requirement(problem: Mapping[str, Any]) -> str:
    words = next((words for start, words in REQUIREMENTS.items() if problem["type"].startswith(start)), "be changed")
    context = problem.get("ctx", {})
    return words.format_map({key: f"{at:,.10g}" if isinstance(at, int | float) else at for key, at in context.items()})


def what_is_invalid(invalid: "ValidationError") -> str:
    """The first problem in our own words, as a clause."""
    first, *others = invalid.errors()
    # A value that may take several forms fails as each. The form that it came nearest to says the most.
    alike = [first, *(each for each in others if _keys_to(each)[: len(_keys_to(first))] == _keys_to(first))]
    problem = max(alike, key=lambda each: len(_keys_to(each)))
    keys, given = _keys_to(problem), problem["input"]
    place = place_of(keys)
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
        return f"in {place}, " * bool(place) + reason[0].lower() + reason[1:]
    same = [each for each in alike if _keys_to(each) == keys]
    of_its_type = [each for each in same if not each["type"].endswith("_type")]
    wanted = " or ".join(dict.fromkeys(map(_requirement, of_its_type or same))).replace(" or be ", " or ")
    is_told = isinstance(given, str | int | float) and given != ""
    return f"{place or 'it'} must {wanted}" + f", not {given!r:.60}" * is_told
