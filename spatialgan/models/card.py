"""The model card: how covariates become a network's input, and how its output becomes physical values."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from spatialgan import limits
from spatialgan.records import AnyCase, FilePath, Settings

Arrangement = Literal["generator-only", "concat", "projection"]
Orientation = Literal[
    "as-is",
    "flip-rows",
    "flip-columns",
    "half-turn",
    "transpose",
    "quarter-turn",
    "three-quarter-turn",
    "anti-transpose",
]
Transform = Literal["none", "log1p", "log", "sqrt"]
Colour = tuple[int, int, int]


class InputSpec(Settings):
    """The channels of one covariate: `(coded value - mean) / std`."""

    covariate: str
    classes: tuple[int, ...] = Field(default=(), max_length=limits.CLASSES)
    coding: Annotated[Literal["one-hot", "index"], AnyCase] = "one-hot"
    palette: tuple[Colour, ...] = ()
    mean: float = 0.0
    std: float = 1.0
    transform: Annotated[Transform, AnyCase] = "none"
    standardise: Annotated[Literal["fixed", "per-tile"], AnyCase] = "fixed"
    orientation: Annotated[Orientation, AnyCase] = "as-is"
    seen: tuple[float, float] | None = None  # the lowest and highest value in training

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.std == 0:
            raise ValueError("The std cannot be 0")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("A class is listed twice")
        if self.palette and len(self.palette) != len(self.classes):
            raise ValueError("The palette needs one colour for each class")
        return self

    @property
    def channels(self) -> int:
        if self.palette:
            return 3
        return len(self.classes) if self.classes and self.coding == "one-hot" else 1


class OutputSpec(Settings):
    """physical value = inverse_transform(raw * scale + offset)"""

    kind: Annotated[Literal["value", "rate"], AnyCase] = "value"
    scale: float = 1.0
    offset: float = 0.0
    transform: Annotated[Transform, AnyCase] = "none"


class Card(Settings):
    tile: int = Field(ge=8, le=limits.TILE)
    dropout: bool | None = None
    mode: Annotated[Literal["train", "eval"], AnyCase] | None = None
    skip_order: Annotated[Literal["skip-first", "skip-last"], AnyCase] = "skip-first"
    condition_input: str | None = None
    noise_shape: tuple[int, ...] | None = None
    presence_channel: bool = False
    area_channel: bool = False
    arrangement: Annotated[Arrangement, AnyCase] | None = None
    step: int | None = Field(default=None, ge=0)
    training_region: FilePath | None = None
    cell_size: float | None = Field(default=None, gt=0)
    inputs: tuple[InputSpec, ...] = Field(min_length=1, max_length=limits.COVARIATES)
    output: OutputSpec = OutputSpec()

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns that the model is run at."""
        return self.tile, self.tile

    @property
    def channels(self) -> int:
        return sum(spec.channels for spec in self.inputs) + self.area_channel + self.presence_channel

    def with_input(self, index: int, **changes: object) -> "Card":
        inputs = list(self.inputs)
        inputs[index] = inputs[index].model_copy(update=changes)
        return self.model_copy(update={"inputs": tuple(inputs)})
