"""Frozen, checked values: the settings that users choose and the results that we save."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict

Progress = Callable[[float, str], None]
"""Called with the share of the work that is done and what is happening."""

AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
FilePath = Annotated[str, BeforeValidator(lambda path: path.replace("\\", "/") if isinstance(path, str) else path)]


def no_progress(share: float, doing: str) -> None:
    """The default for callers that show no progress."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """For one stage of a longer job."""
    return lambda share, doing: progress(start + (stop - start) * share, doing)


class Result(BaseModel):
    """A measurement. NaN stands for 'cannot be measured' and survives saving."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    def as_json(self) -> dict[str, Any]:
        """Plain values that strict JSON accepts: NaN becomes null."""
        plain: dict[str, Any] = json.loads(self.model_dump_json(), parse_constant=lambda _: None)
        return plain


class Settings(BaseModel):
    """Values that a person chooses. An unknown key is an error, since it is usually a misspelt one."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    def as_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_defaults=True, exclude_none=True))
