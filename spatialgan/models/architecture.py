"""The sizes of our network. They stand apart from it, so that a model's file is read without importing torch."""

from pydantic import Field

from spatialgan import limits
from spatialgan.records import Settings

MARGIN = 16  # exactly the network's reach beyond a window whose edges are multiples of its largest pool


class Architecture(Settings):
    indicators: tuple[bool, ...] = Field(min_length=1, max_length=limits.CHANNELS)  # which channels are 0 or 1
    width: int = Field(default=32, ge=1, le=512)
    whole_numbers: bool
    least: tuple[float, ...] = Field(min_length=1, max_length=limits.TARGET_BANDS)  # the smallest value above zero
    typical: tuple[float, ...]  # the mean of an occupied cell above `least`
    most: tuple[float, ...]
