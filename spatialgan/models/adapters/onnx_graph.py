"""ONNX graphs of any architecture."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError, Message

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters.about import About, Runner, as_bands
from spatialgan.models.card import Card

RANDOM_NODES = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
DTYPES = {"float": "float32", "double": "float64"}


def _parts(message: Message) -> Iterator[Message]:
    """Every message in the model, however deeply nested in subgraphs and functions."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            inner = ([value] if message.HasField(field.name) else []) if isinstance(value, Message) else value
            for part in inner:
                yield from _parts(part)


class OnnxGraph:
    def __init__(self, path: Path, threads: int) -> None:
        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except DecodeError as error:
            raise ModelError(f"{path.name} is not a whole ONNX file; it may be truncated.") from error
        operations: set[str] = set()
        for part in list(_parts(model)):
            external = isinstance(part, onnx.TensorProto) and (
                part.external_data or part.data_location == part.EXTERNAL
            )
            if external or (isinstance(part, onnx.NodeProto) and part.op_type == "EPContext"):
                raise ModelError(f"{path.name} names other files; export it as one file, with external_data=False.")
            if isinstance(part, onnx.NodeProto):
                operations.add(part.op_type)
                # A seed baked into a node would give every draw the same noise.
                for attribute in [each for each in part.attribute if each.name == "seed"]:
                    part.attribute.remove(attribute)
        self.name, self.threads = path.name, threads
        self.content = model.SerializeToString()
        self.session = self._open()
        self.reopens = bool(operations & RANDOM_NODES)  # these nodes take their seed when the session opens
        self.inputs = self.session.get_inputs()
        spatial = [each.shape for each in self.inputs if len(each.shape) == 4]
        sizes = [size for shape in spatial for size in (shape[1], shape[3]) if isinstance(size, int)]
        tile = next((shape[2] for shape in spatial if isinstance(shape[2], int) and shape[2] > 1), None)
        self.about = About(
            kind="ONNX graph",
            channels=tuple(size for size in sizes if size != tile) or tuple(sizes),
            tile=tile,
            tanh=any(node.op_type == "Tanh" and model.graph.output[0].name in node.output for node in model.graph.node),
        )

    def _open(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            return onnxruntime.InferenceSession(
                self.content, options, ["CPUExecutionProvider"], disabled_optimizers=["EliminateDropout"]
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{self.name} is not a graph that can be run: {first_line(error)}.") from error

    def _condition_input(self, card: Card) -> tuple[Any, str]:
        """The input that takes the condition, and the order of its axes."""
        named = [each for each in self.inputs if card.condition_input in (None, each.name)]
        sizes = {"c": card.channels, "h": card.tile, "w": card.tile}
        layouts = ["nchw", "nhwc", "chw", "hwc"] + ["nhw"] * (card.channels == 1)
        for stated in (True, False):
            for each in named:
                for layout in (layout for layout in layouts if len(layout) == len(each.shape)):
                    fixed = {axis: size for axis, size in zip(layout, each.shape, strict=True) if isinstance(size, int)}
                    fits = all(sizes.get(axis, size) == size for axis, size in fixed.items())
                    if fits and ("c" in fixed or "c" not in layout or not stated):
                        return each, layout
        listed = ", ".join(f"{each.name} {each.shape}" for each in self.inputs)
        wanted = f"'{card.condition_input}' with " if card.condition_input else "with "
        raise ModelError(
            f"The card needs an input {wanted}{card.channels} channels of "
            f"{card.tile} × {card.tile}, but {self.name} has {listed}."
        )

    def bind(self, card: Card) -> tuple[Runner, list[str]]:
        condition, layout = self._condition_input(card)
        batch = condition.shape[0] if layout[0] == "n" and isinstance(condition.shape[0], int) else 1
        noises = {
            each.name: (_noise_shape(each, card, batch), _dtype(each)) for each in self.inputs if each is not condition
        }
        output = self.session.get_outputs()[0].name
        assumed = [f"The input '{condition.name}' was taken as the condition, and the output '{output}' as the result."]
        assumed += [
            f"The input '{name}' was fed standard normal noise of shape {shape}." for name, (shape, _) in noises.items()
        ]

        def run(tiles: np.ndarray, seed: int, draws: int) -> np.ndarray:
            onnxruntime.set_seed(seed)
            if self.reopens:
                self.session = self._open()
            random = np.random.default_rng(seed)
            results = []
            for tile in tiles:  # one at a time, so that no tile can affect another
                laid_out = np.moveaxis(tile, 0, -1) if layout.endswith("c") else tile[0] if "c" not in layout else tile
                laid_out = np.stack([laid_out] * batch) if layout[0] == "n" else laid_out
                feeds = {condition.name: np.ascontiguousarray(laid_out, _dtype(condition))}
                for _ in range(draws):
                    feeds |= {
                        name: random.standard_normal(shape, np.float32).astype(kind, copy=False)
                        for name, (shape, kind) in noises.items()
                    }
                    results.append(as_bands(self.session.run([output], feeds)[0], card.tile, batch))
            return np.reshape(results, (len(tiles), draws, *results[0].shape)).swapaxes(0, 1)

        return run, assumed


def _dtype(graph_input: Any) -> str:
    name: str = graph_input.type.removeprefix("tensor(").removesuffix(")")
    return DTYPES.get(name, name)


def _noise_shape(graph_input: Any, card: Card, batch: int) -> tuple[int, ...]:
    shape = graph_input.shape
    if card.noise_shape and len(card.noise_shape) == len(shape) - 1:
        return (batch, *card.noise_shape)
    free = [axis for axis, size in enumerate(shape) if axis and not isinstance(size, int)]
    if free and (len(shape) < 3 or len(free) != 2):
        raise ModelError(
            f"The noise input '{graph_input.name}' {shape} has no fixed size; give noise_shape in the card."
        )
    return tuple(size if isinstance(size, int) else card.tile if axis else batch for axis, size in enumerate(shape))
