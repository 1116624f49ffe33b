"""The model card: how covariates become a network's input, and how its output becomes physical values."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import tomli_w
from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from spatialgan import limits
from spatialgan.errors import ModelError
from spatialgan.records import AnyCase, FilePath, Settings

Arrangement = Literal["generator-only", "concat", "projection"]
Family = Literal["gan", "diffusion", "flow", "vae", "regression"]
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
Upsampling = Literal["nearest", "bilinear", "bicubic"]
Colour = tuple[int, int, int]
Side = Annotated[int, Field(ge=8, le=limits.TILE)]

OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))
# A TOML table is held as pairs, since a card must be hashable.
FromTable = BeforeValidator(lambda table: tuple(table.items()) if isinstance(table, Mapping) else table)
AsTable = PlainSerializer(lambda pairs: {str(key): value for key, value in pairs})


class Coded(Settings):
    """How classes are written as channels, on the way in or out."""

    classes: tuple[int, ...] = Field(default=(), max_length=limits.CLASSES)
    coding: Annotated[Literal["one-hot", "index"], AnyCase] = "one-hot"
    palette: tuple[Colour, ...] = ()
    transform: Annotated[Transform, AnyCase] = "none"
    orientation: Annotated[Orientation, AnyCase] = "as-is"

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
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


class InputSpec(Coded):
    """The channels of one covariate: `(coded value - mean) / std`."""

    covariate: str
    input: str | None = None  # the graph input or argument that takes it
    factor: int = Field(default=1, ge=1, le=limits.TILE)  # output cells along one side of one of its cells
    upsample: Annotated[Upsampling, AnyCase] | None = None  # back to the output's grid
    scalar: bool = False  # one number a tile
    mean: float = 0.0
    std: float = 1.0
    standardise: Annotated[Literal["fixed", "per-tile"], AnyCase] = "fixed"
    seen: tuple[float, float] | None = None  # the lowest and highest value in training
    labels: Annotated[tuple[tuple[int, str], ...], FromTable, AsTable] = ()  # what each class was in training
    recode: Annotated[tuple[tuple[int, int], ...], FromTable, AsTable] = ()  # the data's code, and the model's for it

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.std == 0:
            raise ValueError("The std cannot be 0")
        if self.upsample and self.factor == 1:
            raise ValueError("With upsample, factor must say how much coarser the covariate is")
        if self.classes and self.upsample not in (None, "nearest"):
            raise ValueError("Classes cannot be interpolated, so their upsample can only be 'nearest'")
        if self.classes and (strange := {code for _, code in self.recode} - set(self.classes)):
            raise ValueError(f"The table recode leads to class {min(strange)}, which the model does not have")
        return self

    @property
    def known_codes(self) -> tuple[int, ...]:
        """The data's codes that reach the model as one of its classes."""
        return tuple(dict.fromkeys((*self.classes, *dict(self.recode))))


class OutputSpec(Coded):
    """physical value = inverse_transform(raw * scale + offset); with `classes`, the class that this stands for."""

    kind: Annotated[Literal["value", "rate"], AnyCase] = "value"
    scale: float | tuple[float, ...] = 1.0  # for all bands, or one for each
    offset: float | tuple[float, ...] = 0.0
    take: Annotated[tuple[int | str, ...], OneOrMany] = ()  # outputs by name, or by position from 1; they are stacked
    bands: Annotated[tuple[Annotated[int, Field(ge=1)], ...], OneOrMany] = ()  # the channels to keep, from 1
    residual_of: Annotated[tuple[str, ...], OneOrMany] = ()  # for each band, the covariate that it is added to
    upsample: Annotated[Upsampling, AnyCase] | None = None  # of that covariate, if not as it is fed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.classes and (self.kind == "rate" or self.residual_of):
            raise ValueError("An output of classes can be neither a rate nor a residual")
        return self


def _in_line(value: Any) -> str:
    """The TOML writer would give every class and every part of a colour a line of its own."""
    if isinstance(value, list):
        return f"[{', '.join(map(_in_line, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(tomli_w.dumps({key: inner}).strip() for key, inner in value.items())}}}"
    return tomli_w.dumps({"key": value}).strip().removeprefix("key = ")


class Feed(NamedTuple):
    """What one input of the network gets."""

    name: str | None
    channels: tuple[int, ...]  # of the encoded condition
    factor: int
    scalar: bool


class Card(Settings):
    tile: Side | tuple[Side, Side] | None = None  # it may be left out where the model's file fixes it
    family: Annotated[Family, AnyCase] | None = None
    dropout: bool | None = None
    mode: Annotated[Literal["train", "eval"], AnyCase] | None = None
    weights: str | None = None  # the prefix of the keys, in a file that holds several generators
    skip_order: Annotated[Literal["skip-first", "skip-last"], AnyCase] | None = None
    padding: Annotated[Literal["reflect", "replicate"], AnyCase] | None = None
    norm: Annotated[Literal["instance", "group", "none"], AnyCase] | None = None
    norm_groups: int | None = Field(default=None, ge=1)
    resize: Annotated[Literal["nearest", "bilinear", "bilinear-aligned"], AnyCase] | None = None
    activation: Annotated[Literal["tanh", "sigmoid", "relu", "none"], AnyCase] | None = None
    channels_last: bool = False
    condition_input: str | None = None
    noise_inputs: Annotated[tuple[str, ...], OneOrMany] = ()
    noise_shape: tuple[Annotated[int, Field(ge=1)], ...] | None = None
    noise_channels: int = Field(default=0, ge=0, le=limits.CHANNELS)  # the first input's last channels are noise
    noise_per: Annotated[Literal["cell", "tile"], AnyCase] = "cell"  # in those channels
    noise_std: float = Field(default=1.0, ge=0)
    noise_range: tuple[float, float] | None = None  # the noise is uniform between these, not normal
    constants: Annotated[tuple[tuple[str, bool | int | float], ...], FromTable, AsTable] = ()
    presence_channel: bool = False
    area_channel: bool = False
    arrangement: Annotated[Arrangement, AnyCase] | None = None
    step: int | None = Field(default=None, ge=0)
    training_region: FilePath | None = None
    cell_size: float | None = Field(default=None, gt=0)
    guessed: bool = False  # it was chosen to fit the data, so it cannot show a data-path fault
    inputs: tuple[InputSpec, ...] = Field(min_length=1, max_length=limits.COVARIATES)
    output: OutputSpec = OutputSpec()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for spec in self.inputs if self.tile else ():
            if any(side % spec.factor for side in self.shape):
                raise ValueError(f"The tile, {self.tile}, is not a multiple of {spec.covariate}'s factor {spec.factor}")
        names = [feed.name for feed in self.feeds]
        if len(set(names)) < len(names):
            raise ValueError("Covariates fed at different sizes need different inputs; name each with input = ")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns that the model is run at."""
        if self.tile is None:
            raise ModelError("The card lacks the key 'tile', the side that the model is run at.")
        return (self.tile, self.tile) if isinstance(self.tile, int) else self.tile

    @property
    def channels(self) -> int:
        return sum(spec.channels for spec in self.inputs) + self.extra_channels

    @property
    def extra_channels(self) -> int:
        """Those after the covariates': area, presence and noise, in that order."""
        return self.area_channel + self.presence_channel + self.noise_channels

    @property
    def feeds(self) -> tuple[Feed, ...]:
        """The channels of the condition, by the input that takes them."""
        places = [
            (spec.input or self.condition_input, 1 if spec.upsample or spec.scalar else spec.factor, spec.scalar)
            for spec in self.inputs
            for _ in range(spec.channels)
        ]
        places += places[:1] * self.extra_channels
        return tuple(
            Feed(place[0], tuple(channel for channel, other in enumerate(places) if other == place), *place[1:])
            for place in dict.fromkeys(places)
        )

    @property
    def wiring(self) -> tuple[Any, ...]:
        """All that decides how the network is run. Cards that differ only in their codings share it."""
        return self.feeds, self.output.take, self.model_dump_json(exclude={"inputs", "output"})

    def as_toml(self) -> str:
        """With the output's coding in full, since its defaults are the likeliest thing to be wrong."""
        values = self.model_dump(mode="json", exclude_defaults=True)
        coding = self.output.model_dump(mode="json", include={"kind", "scale", "offset", "transform"})
        inputs, output = values.pop("inputs"), coding | values.pop("output", {})
        tables = [("", values), *(("[[inputs]]", {"covariate": None} | spec) for spec in inputs), ("[output]", output)]
        lines = [[title, *(f"{key} = {_in_line(value)}" for key, value in table.items())] for title, table in tables]
        return "\n\n".join(map("\n".join, lines)).strip() + "\n"

    def with_input(self, index: int, **changes: object) -> "Card":
        inputs = list(self.inputs)
        inputs[index] = inputs[index].model_copy(update=changes)
        return self.model_copy(update={"inputs": tuple(inputs)})

    def with_output(self, **changes: object) -> "Card":
        return self.model_copy(update={"output": self.output.model_copy(update=changes)})
