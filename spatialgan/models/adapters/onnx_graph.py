"""ONNX graphs of any architecture."""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import numpy as np
import onnxruntime

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters import inputs
from spatialgan.models.adapters.about import About, Binding, Port
from spatialgan.models.adapters.onnx_file import read_graph
from spatialgan.models.adapters.running import Runner, batch_size, batched, stacked, taken, trial_tiles
from spatialgan.models.card import Card, Feed

DTYPES = {"float": "float32", "double": "float64"}
# Batch, channels, height, width and one step of time.
LAYOUTS = ("nchw", "nhwc", "chw", "hwc", "nhw", "hw", "nc", "n", "c", "", "ntchw", "ncthw", "nthwc", "nhwtc")
LARGEST_KEPT_NOISE = 2**19


class OnnxGraph:
    def __init__(self, path: Path, threads: int) -> None:
        model, self.reopens = read_graph(path)  # random nodes take their seed when the session opens
        self.name, self.threads = path.name, threads
        self.content = model.SerializeToString()
        self.session = self._open()
        self.inputs = {each.name: each for each in self.session.get_inputs()}
        self.outputs = {each.name: each for each in self.session.get_outputs()}
        ports = [_port(each) for each in self.inputs.values()]
        output = next(iter(self.outputs.values()))
        self.about = About(
            kind="ONNX graph",
            ports=tuple(port for port in ports if not inputs.named_as_noise(port.name or "")),
            shape=_port(output).grid or max((port.grid for port in ports if port.grid), default=None),
            tanh=any(node.op_type == "Tanh" and output.name in node.output for node in model.graph.node),
        )
        # A discriminator's output is smaller than its input.
        self.gives_scores = _port(output).scalar or any(
            port.grid > self.about.shape for port in ports if port.grid and self.about.shape
        )
        self.seed, self.fields = 0, itertools.count()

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

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        onnxruntime.set_seed(seed)
        self.seed, self.fields = seed, itertools.count()
        if self.reopens:
            self.session = self._open()
        yield

    def _place(self, feed: Feed, card: Card, free: list[str]) -> tuple[str, str]:
        """The input that takes a feed, and the order of its axes."""
        sizes = dict(zip("chwt", (len(feed.channels), *inputs.grid_of(feed, card), 1), strict=True))
        layouts = [each for each in LAYOUTS if all(axis in each or size == 1 for axis, size in sizes.items())]
        layouts.sort(key=lambda layout: card.channels_last and not layout.endswith("c"))
        names = [feed.name] if feed.name else free
        fitting = [
            (inputs.named_as_noise(name, card), "c" in layout and "c" not in fixed, name, layout)
            for name in names
            for layout in layouts
            if len(layout) == len(shape := self.inputs[name].shape)
            for fixed in [{axis: size for axis, size in zip(layout, shape, strict=True) if isinstance(size, int)}]
            if all(sizes.get(axis, size) == size for axis, size in fixed.items())
        ]
        if fitting:
            return min(fitting, key=lambda fit: fit[:2])[2:]
        listed = ", ".join(f"{each.name} {each.shape}" for each in self.inputs.values())
        raise ModelError(
            f"The card needs an input {f'{feed.name!r} ' if feed.name else ''}with {sizes['c']} channels of "
            f"{sizes['h']} × {sizes['w']}, but {self.name} has {listed}."
        )

    def bind(self, card: Card) -> Runner:
        inputs.require_known(card, list(self.inputs))
        described = {*(feed.name for feed in card.feeds), *dict(card.constants)}
        free = [name for name in self.inputs if name not in described]
        places = {feed: self._place(feed, card, free) for feed in card.feeds}
        noises = [name for name in free if name not in dict(places.values())]
        inputs.require_noise(card, noises)
        for name in noises:
            if not _dtype(self.inputs[name]).startswith("float"):
                raise inputs.undescribed(name)
        batches = [self.inputs[name].shape[0] if layout[:1] == "n" else 1 for name, layout in places.values()]
        fixed_batch = next((size for size in batches if isinstance(size, int)), None)
        runners = [self._runner(card, places, noises, grid, fixed_batch) for grid in inputs.noise_grids(card)]
        runner = next((each for each in runners[:-1] if _runs(each)), runners[-1])
        return batched(runner, fixed_batch or batch_size(card))

    def _runner(
        self,
        card: Card,
        places: dict[Feed, tuple[str, str]],
        noises: list[str],
        grid: tuple[int, int],
        batch: int | None,
    ) -> Runner:
        outputs = [each.name for each in taken(self.outputs, card)]
        shapes = {name: _noise_shape(self.inputs[name], card, grid) for name in noises}

        def forward(tiles: np.ndarray) -> np.ndarray:
            count = batch or len(tiles)
            filled = tiles if count == len(tiles) else np.resize(tiles, (count, *tiles.shape[1:]))
            values = {name: _laid_out(inputs.fed(filled, feed), layout) for feed, (name, layout) in places.items()}
            for name, shape in shapes.items():
                normal = _noise(self.seed, next(self.fields), tuple(size or count for size in shape))
                values[name] = inputs.shaped_noise(normal, card)
            for name, value in card.constants:
                sizes = [size if isinstance(size, int) else count for size in self.inputs[name].shape]
                values[name] = np.full(sizes, value)
            typed = {name: _typed(cells, _dtype(self.inputs[name])) for name, cells in values.items()}
            return stacked(self.session.run(outputs, typed), card, count)[: len(tiles)]

        conditions, results = (" and ".join(map(repr, names)) for names in (dict(places.values()), outputs))
        unused = (
            f" Its other outputs, {', '.join(name for name in self.outputs if name not in outputs)}, were not used."
        )
        assumed = [
            f"The input {conditions} was taken as the condition, and the output {results} as the result; "
            f"it was run in the mode that it was exported in.{unused if len(self.outputs) > len(outputs) else ''}",
            *(
                f"The input '{name}' was fed {inputs.noise_words(card)} of shape {tuple(size or 1 for size in shape)}."
                for name, shape in shapes.items()
            ),
        ]
        return Runner(card, forward, self._seeded, Binding(assumed=tuple(assumed)))


@lru_cache(maxsize=64)
def _kept_noise(seed: int, number: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng([seed, number]).standard_normal(shape, np.float32)


def _noise(seed: int, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """Drawing it takes a small graph as long as running does, and a diagnosis asks for the same noise many times."""
    return (_kept_noise if math.prod(shape) <= LARGEST_KEPT_NOISE else _kept_noise.__wrapped__)(seed, number, shape)


def _runs(runner: Runner) -> bool:
    try:
        runner.run(trial_tiles(runner.card), 0, 1)
    except Exception:  # onnxruntime's errors share no base class
        return False
    return True


def _port(graph_input: Any) -> Port:
    sizes = [size if isinstance(size, int) else None for size in graph_input.shape]
    if len(sizes) < 3:
        return Port(name=graph_input.name, channels=sizes[1] if len(sizes) == 2 else 1, scalar=True)
    first, middle, last = sizes[-3:] if len(sizes) > 3 else (1, *sizes[1:])
    # Channels are the axis that stands out: the only fixed one, the odd one of three, or else the shorter end.
    if None in (first, middle, last):
        channels_last = first is None and middle is None and last is not None
    else:
        channels_last = middle != last and (first == middle or (last or 0) < (first or 0))
    channels, rows, columns = (last, first, middle) if channels_last else (first, middle, last)
    grid = (rows, columns) if rows and columns else None
    scalar = grid == (1, 1)
    return Port(name=graph_input.name, channels=channels, grid=None if scalar else grid, scalar=scalar)


def _dtype(graph_input: Any) -> str:
    name: str = graph_input.type.removeprefix("tensor(").removesuffix(")")
    return DTYPES.get(name, name)


def _typed(cells: np.ndarray, dtype: str) -> np.ndarray:
    return np.asarray(cells if dtype.startswith("float") else np.rint(cells), dtype, order="C")


def _laid_out(cells: np.ndarray, layout: str) -> np.ndarray:
    """An axis that the layout lacks has length 1."""
    return np.einsum(f"nchwt->{layout}", cells[..., None])


def _noise_shape(graph_input: Any, card: Card, grid: tuple[int, int]) -> tuple[int, ...]:
    """With 0 for a batch of any size."""
    shape = [size if isinstance(size, int) else 0 for size in graph_input.shape]
    free = [axis for axis, size in enumerate(shape) if axis and not size]
    if free and card.noise_shape and len(card.noise_shape) == len(shape) - 1:
        return (shape[0], *card.noise_shape)
    if free and (len(shape) < 3 or len(free) != 2):
        raise ModelError(
            f"The noise input '{graph_input.name}' {graph_input.shape} has no fixed size; give noise_shape in the card."
        )
    sides = dict(zip(free, grid, strict=False))
    return tuple(sides.get(axis, size) for axis, size in enumerate(shape))
