"""What an external model says about itself, before and after it is given a card."""

from typing import Any

from spatialgan.records import Result

EXPORT_RECIPE = (
    "Where you trust it, load it in Python and call spatialgan.export(module, card, 'model.onnx'), "
    "or save module.state_dict() and name its class with --factory."
)


class Port(Result):
    """An input of the network, in one way of reading its shape. What the file leaves free is None."""

    name: str | None = None
    channels: int | None = None
    grid: tuple[int, int] | None = None
    scalar: bool = False


class About(Result):
    kind: str
    ports: tuple[Port, ...] = ()  # the inputs that are not plainly noise
    shape: tuple[int, int] | None = None  # of the output, where the file fixes it
    multiple: int = 1  # what the sides of a tile must be a multiple of
    tanh: bool = False
    dropout: bool | None = None
    step: int | None = None
    first_layer: int | None = None  # the channels that a module's first convolution takes, noise included
    open_choices: bool = False  # its modes are parts of the architecture that the file does not show

    @property
    def channels(self) -> tuple[int, ...]:
        return tuple(port.channels for port in self.ports if port.channels)


class Mode(Result):
    """Another way of running the same weights."""

    words: str
    changes: dict[str, Any]  # to the card


class Binding(Result):
    """How a card was read."""

    assumed: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
