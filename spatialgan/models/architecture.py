"""The sizes of our networks. They stand apart from them, so that a model's file is read without importing torch."""

from abc import abstractmethod
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from spatialgan import limits
from spatialgan.records import Settings

MARGIN = 16  # exactly the count network's reach beyond a window whose edges are multiples of its largest pool
FIELD_MARGIN = 32  # the same for the field network's U-Net
LARGEST_POOL = 8
LARGEST_SCENE = 128  # cells a side; larger scenes are run in parts, like a map
WIDEST_SMOOTHING = 32
MOST_PATTERNS = 128

SceneSide = Annotated[int, Field(ge=8, le=LARGEST_SCENE)]


class Coarse(Settings):
    """A band's means over squares of `factor` cells, as slope * decoded channel + intercept."""

    channel: int = Field(ge=0)  # among the card's
    factor: int = Field(ge=2, le=LARGEST_SCENE)
    slope: float
    intercept: float
    transform: Literal["none", "sqrt", "log"] = "none"  # with `mean` and `std`, how the channel is coded
    mean: float = 0.0
    std: float = 1.0


class Inputs(Settings):
    # The planes, rows and columns of the maps of places that come before the card's channels.
    place_maps: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None

    @property
    def map_planes(self) -> int:
        return self.place_maps[0] if self.place_maps else 0

    @property
    def own_grid(self) -> tuple[int, int] | None:
        """The shape of the only grid that it runs on, if it knows its places."""
        return self.place_maps[1:] if self.place_maps else None

    @property
    @abstractmethod
    def coarse_copies(self) -> dict[int, Coarse]:
        """By band, the input that its samples are made to average back to."""

    @property
    def rim(self) -> int:
        """How far it draws beyond a window, so that the coarse cells on the window's edge are whole."""
        return _in_pools(max((coarse.factor for coarse in self.coarse_copies.values()), default=0))


class Architecture(Inputs):
    """The network for counts."""

    indicators: tuple[bool, ...] = Field(min_length=1, max_length=limits.CHANNELS)  # which channels are 0 or 1
    width: int = Field(default=32, ge=1, le=512)
    whole_numbers: bool
    least: tuple[float, ...] = Field(min_length=1, max_length=limits.TARGET_BANDS)  # the smallest value above zero
    typical: tuple[float, ...]  # the mean of an occupied cell above `least`
    most: tuple[float, ...]
    own_grains: bool = False  # each band mixes the noise fields in its own way
    coarse: tuple[tuple[int, Coarse], ...] = ()  # bands, and their coarse copies

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.least) == len(self.typical) == len(self.most):
            raise ValueError("Its bands do not agree")
        if not all(
            0 <= band < self.band_count and each.channel < self.channels - self.map_planes for band, each in self.coarse
        ):
            raise ValueError("Its coarse inputs do not fit its bands")
        return self

    @property
    def channels(self) -> int:
        return len(self.indicators)

    @property
    def band_count(self) -> int:
        return len(self.least)

    def with_place_maps(self, shape: tuple[int, ...]) -> Self:
        return self.model_copy(update={"place_maps": shape, "indicators": (False,) * shape[0] + self.indicators})

    @property
    def coarse_copies(self) -> dict[int, Coarse]:
        return dict(self.coarse)

    @property
    def margin(self) -> int:
        return MARGIN + self.rim


class Band(Settings):
    """One band of a continuous target, in its own units or on the scale that the network makes it on."""

    mean: float
    std: float = Field(gt=0)
    floor: float | None = None  # a value on which cells heap up and below which there are none, as 0 is for rain
    ceiling: float | None = None
    heaped: bool = False  # cells really lie on them
    root_from: float | None = None  # the network makes the root of the height above this, to resolve small amounts
    logarithmic: bool = False  # or it makes the log, of values that are all above 0
    coarse: Coarse | None = None


class FieldArchitecture(Inputs):
    """The network for continuous values or classes."""

    kind: Literal["continuous", "categorical"]
    # For each channel, the side in cells of the pixels that it came in; 0 for classes and for the presence channel.
    pixels: tuple[Annotated[int, Field(ge=0, le=WIDEST_SMOOTHING)], ...] = Field(
        min_length=1, max_length=limits.CHANNELS
    )
    bands: tuple[Band, ...] = Field(default=(), max_length=limits.TARGET_BANDS)
    classes: int = Field(default=0, ge=0, le=limits.CLASSES)
    # Cells between the knots of each noise field; a file of format 2 does not list its own.
    spacings: tuple[Annotated[int, Field(ge=1, le=LARGEST_SCENE)], ...] = Field(
        (1, 2, 5, 14, 40), min_length=1, max_length=16
    )
    whole_numbers: bool = False
    units: str | None = None
    labels: tuple[str, ...] = ()  # of the classes
    scene: tuple[SceneSide, SceneSide] | None = None  # if given, it is run on whole scenes of this shape
    places: bool = False  # it has weights of its own for each cell of such a scene
    patterns: int = Field(default=0, ge=0, le=MOST_PATTERNS)  # of the whole scene, on which each cell is regressed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        coarse = [each.channel for each in self.coarse_copies.values()]
        if (self.kind == "continuous") != bool(self.bands) or bool(self.bands) == bool(self.classes):
            raise ValueError("It must have either bands or classes")
        if (self.places and not self.scene) or max(coarse, default=0) >= self.channels - self.map_planes:
            raise ValueError("Its places do not fit its scene")
        return self

    @property
    def channels(self) -> int:
        return len(self.pixels)

    @property
    def band_count(self) -> int:
        return len(self.bands) or 1

    @property
    def planes(self) -> int:
        """The bands or, for classes, one for each."""
        return len(self.bands) or self.classes

    def with_place_maps(self, shape: tuple[int, ...]) -> Self:
        return self.model_copy(update={"place_maps": shape, "pixels": (0,) * shape[0] + self.pixels})

    @property
    def own_grid(self) -> tuple[int, int] | None:
        return self.scene if self.places else super().own_grid

    @property
    def coarse_copies(self) -> dict[int, Coarse]:
        return {index: band.coarse for index, band in enumerate(self.bands) if band.coarse}

    @property
    def margin(self) -> int:
        return 0 if self.scene else FIELD_MARGIN + _in_pools(max(*self.pixels, 2)) + self.rim


def _in_pools(cells: int) -> int:
    return -(-cells // LARGEST_POOL) * LARGEST_POOL
