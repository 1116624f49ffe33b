"""The sandbox's child process: holds one external file at a time, and runs it on request."""

import json
import os
import re
import struct
import sys
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from spatialgan import limits
from spatialgan.errors import ModelError, NotAGeneratorError, first_line
from spatialgan.models.adapters.running import Opened, Runner
from spatialgan.models.card import Card

KEPT_RUNNERS = 16
DISCRIMINATOR_NAME = re.compile(
    r"(?i:discriminator|critic|(?<![a-z])disc(?![a-z]))|(?<![A-Za-z])(net)?D(?![A-Za-z0-9])"
)


def send(stream: IO[bytes], message: dict[str, Any], cells: np.ndarray | None = None) -> None:
    """JSON and raw floats, never a pickle: the other end may have been taken over by a hostile file."""
    header = json.dumps(message | {"cells": None if cells is None else cells.shape}).encode()
    stream.write(struct.pack("<I", len(header)) + header)
    if cells is not None:
        stream.write(np.ascontiguousarray(cells, np.float32).data.cast("B"))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], np.ndarray]:
    start = stream.read(4)
    if len(start) < 4:
        raise EOFError
    message = json.loads(stream.read(struct.unpack("<I", start)[0]))
    cells = np.empty(message.pop("cells") or 0, np.float32)
    if cells.size and stream.readinto(cells.data.cast("B")) < cells.nbytes:  # type: ignore[attr-defined]
        raise EOFError
    return message, cells


def _open(path: Path, factory: str | None, threads: int) -> Opened:
    named_discriminator = NotAGeneratorError(f"{path.name} is a discriminator, by its name.")
    if path.suffix.lower() == ".onnx":
        from spatialgan.models.adapters.onnx_graph import OnnxGraph

        graph = OnnxGraph(path, threads)
        if DISCRIMINATOR_NAME.search(path.stem) and graph.gives_scores:
            raise named_discriminator
        return graph

    import torch

    from spatialgan.models.adapters.factory import FactoryModel, WrongWeightsError
    from spatialgan.models.adapters.pix2pix import Pix2Pix
    from spatialgan.models.adapters.weights import read_checkpoint

    torch.set_num_threads(threads)
    checkpoint = read_checkpoint(path)
    unfit = None
    if factory:
        try:
            return FactoryModel(checkpoint, path.name, factory)
        except WrongWeightsError as error:
            unfit = error
    try:
        return Pix2Pix(checkpoint, path.name)
    except NotAGeneratorError:
        raise
    except ModelError as error:
        raise named_discriminator if DISCRIMINATOR_NAME.search(path.stem) else unfit or error from None


def _limit_memory() -> None:
    """Twice the parent's limit on resident memory: this one stops a single huge allocation at once."""
    if sys.platform == "linux":
        import resource

        existing = [limit for limit in resource.getrlimit(resource.RLIMIT_DATA) if limit != resource.RLIM_INFINITY]
        resource.setrlimit(resource.RLIMIT_DATA, (min([2 * limits.MODEL_MEMORY_BYTES, *existing]),) * 2)


@lru_cache(maxsize=KEPT_RUNNERS)
def _runner(opened: Opened, card: str) -> Runner:
    return opened.bind(Card.model_validate_json(card))


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not reach the reply stream
    _limit_memory()
    opened: Opened | None = None
    while True:
        try:
            request, condition = receive(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            if "card" not in request:
                opened = None
                _runner.cache_clear()
                if "open" in request:
                    opened = _open(Path(request["open"]), request["factory"], request["threads"])
                    send(replies, opened.about.model_dump())
            elif "seed" in request:
                runner = _runner(opened, request["card"])
                output = runner.run(condition, request["seed"], request["draws"], lambda: send(replies, {"busy": True}))
                send(replies, {}, output)
            else:
                send(replies, _runner(opened, request["card"]).binding.model_dump())
        except ModelError as error:
            send(replies, {"error": str(error), "passed_over": isinstance(error, NotAGeneratorError)})
        except MemoryError:
            send(replies, {"error": "The model needs more memory than its process may have.", "passed_over": False})
        except Exception as error:
            send(replies, {"error": f"The model cannot be run: {first_line(error)}.", "passed_over": False})


if __name__ == "__main__":
    main()
