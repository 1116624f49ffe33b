"""Reading an ONNX file whole, with the data files beside it and no others."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from spatialgan.errors import ModelError, first_line
from spatialgan.models.files import data_files

RANDOM_NODES = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}


def _parts(message: onnx.ModelProto) -> Iterator[onnx.NodeProto | onnx.TensorProto]:
    """Every node and tensor, however deeply nested in subgraphs and functions. Types hold neither."""
    waiting = [message]
    while waiting:
        part = waiting.pop()
        if isinstance(part, onnx.NodeProto | onnx.TensorProto):
            yield part
        if not isinstance(part, onnx.TensorProto | onnx.ValueInfoProto):
            for field, value in part.ListFields():
                if field.message_type:
                    waiting.extend([value] if hasattr(value, "ListFields") else value)


def read_graph(path: Path) -> tuple[onnx.ModelProto, bool]:
    """The model with all its weights inside, and whether it has random nodes."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise ModelError(f"{path.name} is not a whole ONNX file; it may be truncated.") from error
    beside, random = {file.name for file in data_files(path)}, False
    for part in list(_parts(model)):
        if isinstance(part, onnx.TensorProto):
            if part.external_data or part.data_location == part.EXTERNAL:
                _take_in(part, path, beside)
        elif part.op_type == "EPContext":
            raise ModelError(f"{path.name} holds code compiled for one machine; export the plain graph.")
        else:
            random |= part.op_type in RANDOM_NODES
            # A seed baked into a node would give every draw the same noise.
            for attribute in [each for each in part.attribute if each.name == "seed"]:
                part.attribute.remove(attribute)
    return model, random


def _take_in(tensor: onnx.TensorProto, path: Path, beside: set[str]) -> None:
    for location in [entry.value for entry in tensor.external_data if entry.key == "location"] or [""]:
        if location.removeprefix("./") not in beside:
            raise ModelError(
                f"{path.name} keeps its weights in '{location:.100}', which is not a file beside it; "
                "put it there, or export one file with external_data=False."
            )
    try:
        onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"The weights of {path.name} cannot be read from {location}: {first_line(error)}.") from error
    tensor.data_location = tensor.DEFAULT
    del tensor.external_data[:]
