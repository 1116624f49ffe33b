"""Every error that a user can cause. Each message is one sentence: the problem, the value and the way out."""

from typing import Any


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
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
