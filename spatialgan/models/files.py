"""Which files are models, and which files make up one."""

import io
import json
import re
from functools import lru_cache
from pathlib import Path

from spatialgan import limits
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import EXPORT_RECIPE
from spatialgan.storage import file_hash, fingerprint

SUFFIXES = (".safetensors", ".onnx", ".pth", ".pt", ".ckpt")
REFUSED_SUFFIXES = (".pt2", ".pkl", ".pickle", ".joblib", ".ts", ".torchscript", ".jit", ".h5", ".keras")
KERAS_RECIPE = "Convert it to ONNX, or save its samples and diagnose those with --ensemble."
LARGEST_HEADER = 100_000_000  # of a .safetensors file, as the format sets it
# These are checkpoints only if they start as torch.save starts one, in its zip or its old format.
LOOSE_SUFFIXES = (".tar", ".bin", ".pkl")
TORCH_START = re.compile(rb"PK.*/data\.pkl|\x80.{,10}\x8a\nl\xfc\x9cF", re.DOTALL)
# What a download leaves in a model's place, by how it starts.
PLACEHOLDERS = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the model; fetch that with 'git lfs pull'",
    rb"(\.\./)*(\.git)?/annex/objects/": "is a git-annex pointer, not the model; fetch that with 'git annex get'",
    rb"(?i)\s*<(!doctype html|html)": "is a web page, not the model; download the raw file",
    rb"\Z": "is empty; save or download it again",
}
# How protobuf writes the name of a tensor's data file. The sandbox parses the graph, and reads no file but these.
DATA_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])(?=(.{1,127}))", re.DOTALL)


def damaged(path: Path) -> ModelError:
    return ModelError(f"{path.name} is damaged or truncated; save or download it again.")


def require_model_file(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"The file {path} does not exist.")
    suffix, start = path.suffix.lower(), b""
    if suffix in SUFFIXES + LOOSE_SUFFIXES:
        try:
            with path.open("rb") as file:
                start = file.read(320)
        except OSError as error:
            raise ModelError(f"{path.name} cannot be read: {error.strerror}.") from error
    if suffix not in SUFFIXES and not TORCH_START.match(start):
        if suffix not in REFUSED_SUFFIXES:
            raise NotAGeneratorError(f"{path.name} is not a model file ({', '.join(SUFFIXES)}).")
        way_out = KERAS_RECIPE if suffix in (".h5", ".keras") else EXPORT_RECIPE
        raise ModelError(f"Loading a {path.suffix} file can run its code, so {path.name} is refused. {way_out}")
    for pattern, problem in PLACEHOLDERS.items():
        if re.match(pattern, start):
            raise ModelError(f"{path.name} {problem}.")
    what = f"The size in bytes of {path.name}"
    limits.require_within(path.stat().st_size, limits.MODEL_BYTES, what, ModelError)
    size = sum(file.stat().st_size for file in (path, *data_files(path)))
    limits.require_within(size, limits.MODEL_BYTES, f"{what} with its data files", ModelError)


def data_files(path: Path) -> list[Path]:
    """The files beside an ONNX graph that hold its weights."""
    if path.suffix.lower() != ".onnx":
        return []
    files = (path.with_name(name) for name in _named_files(path, file_hash(path)))
    return [file for file in files if file.is_file()]


@lru_cache(maxsize=1024)
def _named_files(path: Path, version: str) -> list[str]:
    written = {match[2][: match[1][0]] for match in DATA_LOCATION.finditer(path.read_bytes())}
    names = (name.decode(errors="replace").removeprefix("./") for name in written)
    return sorted({name for name in names if re.fullmatch(r"[^./\\\0][^/\\\0]*", name)})


def model_hash(path: Path) -> str:
    """Of the weights, in however many files they are."""
    others = [file_hash(file) for file in data_files(path)]
    return fingerprint(file_hash(path), *others) if others else file_hash(path)


def safetensors_metadata(path: Path, content: bytes | None = None) -> dict[str, str]:
    """From the file's header, or from that of its `content`, which the library cannot do."""
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            size = int.from_bytes(file.read(8), "little")
            metadata = json.loads(file.read(min(size, LARGEST_HEADER))).get("__metadata__") or {}
        return {key: text for key, text in metadata.items() if isinstance(text, str)}
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise damaged(path) from error


def step_in_name(path: Path) -> int | None:
    """The number after 'step' or 'iter', else after 'epoch', else one that stands alone, as in 200_net_G.pth."""
    for pattern in (
        r"(?:step|iter(?:ation)?)s?[=_-]?(\d+)",
        r"epoch[=_-]?(\d+)",
        r"(?<![A-Za-z\d.])(\d+)(?![A-Za-z\d.])",
    ):
        if match := re.search(pattern, path.stem, re.IGNORECASE):
            return int(match[1])
    return None
