"""Reading the tensors out of a PyTorch checkpoint without running any of it."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from spatialgan.errors import ModelError, NotAGeneratorError, first_line
from spatialgan.models.adapters.about import EXPORT_RECIPE

WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
AVERAGED = re.compile(r"(?<![a-z])(ema|avg|averaged?|swa)|Ema|EMA")
OPTIMISER_STATE = re.compile(r"(^|\.)state\.\d+\.|optim|rng|random")
STEP_KEYS = ("global_step", "step", "steps", "iteration", "iter", "total_iters", "epoch")
# What settings and logs are rebuilt with. None of these is ever imported or called: each gets a stand-in.
HARMLESS_FUNCTIONS = re.compile(
    r"(numpy|collections|datetime|typing|pathlib|copyreg|copy_reg|functools|omegaconf|torch\.optim)\..*"
    r"|(builtins|__builtin__)\.(dict|list|tuple|int|float|str|unicode|long|bool|bytes|object|frozenset|range|xrange|slice)"
)
SYSTEM_MODULES = (
    "os",
    "posix",
    "nt",
    "sys",
    "subprocess",
    "socket",
    "shutil",
    "builtins",
    "__builtin__",
    "types",
    "ctypes",
)
MOST_STAND_INS = 100


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, torch.Tensor]  # by dotted path, without wrappers' prefixes
    step: int | None

    def under(self, prefix: str) -> dict[str, torch.Tensor]:
        return {key.removeprefix(prefix): tensor for key, tensor in self.tensors.items() if key.startswith(prefix)}

    def prefixes(self, key: str) -> list[str]:
        """The prefixes under which `key` is found; only those of averaged weights, if there are any."""
        found = [name.removesuffix(key) for name in self.tensors if name == key or name.endswith(f".{key}")]
        return [prefix for prefix in found if AVERAGED.search(prefix)] or found


class _Inert:
    """Takes the place of an object in a checkpoint, and does nothing."""

    arguments: tuple = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        pass


def _numpy_scalar(kind: _Inert, content: bytes) -> int | None:
    """Whole numbers are kept, since one may be the step."""
    return int.from_bytes(content, "little") if str(kind.arguments[0])[0] in "iu" else None


def _stand_in(name: str, container: type | None = None) -> Any:
    if name.startswith("numpy.") and name.endswith(".scalar"):
        return _numpy_scalar
    if container:
        return type(name, (), {"__new__": lambda *_: container()})
    return type(name, (_Inert,), {})


def _unpickle(path: Path) -> tuple[Any, bool]:
    """The content, and whether it held pickled modules. Each refusal by torch's safe loader adds one stand-in."""
    stand_ins: dict[str, Any] = {}
    for _ in range(MOST_STAND_INS):
        try:
            with torch.serialization.safe_globals([(stand_in, name) for name, stand_in in stand_ins.items()]):
                content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
            return content, any(name.startswith("torch.nn.modules.") for name in stand_ins)
        except pickle.UnpicklingError as error:
            refusal = str(error)
        # That loader fills only plain containers, so a subclass of one is replaced by the plain kind.
        if filled := re.search(rf"Can only (SETITEM|append|extend).*<class '{re.escape(__name__)}\.([\w.]+)'", refusal):
            stand_ins[filled[2]] = _stand_in(filled[2], OrderedDict if filled[1] == "SETITEM" else list)
        elif found := re.search(r"GLOBAL ([\w.]+)", refusal):
            name = found[1] if "." in found[1] else f"builtins.{found[1]}"
            is_class = name.rsplit(".", 1)[1].lstrip("_")[:1].isupper() and name.split(".")[0] not in SYSTEM_MODULES
            if not (is_class or HARMLESS_FUNCTIONS.fullmatch(name)) or name in stand_ins:
                raise ModelError(
                    f"{path.name} would call {name} when loaded, and no file may run code. {EXPORT_RECIPE}"
                )
            stand_ins[name] = _stand_in(name)
        elif "persistent_load" in refusal:  # the old format stores a module's source in this way
            return None, True
        else:
            break
    raise ModelError(f"{path.name} is not a checkpoint that can be read without running it. {EXPORT_RECIPE}")


def _entries(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple) and depth < 8:
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(inner, f"{path}{key}.", depth + 1)
    else:
        yield path[:-1], value


def read_checkpoint(path: Path) -> Checkpoint:
    holds_modules = False
    try:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                numbers = {key: int(text) for key, text in (file.metadata() or {}).items() if text.isdecimal()}
            content: Any = numbers | safetensors.torch.load_file(path)
        else:
            _refuse_programs(path)
            content, holds_modules = _unpickle(path)
    except ModelError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise ModelError(f"{path.name} is damaged or truncated ({first_line(error):.90}).") from error
    entries = {WRAPPERS.sub("", key): value for key, value in _entries(content)}
    tensors = {key: value for key, value in entries.items() if isinstance(value, torch.Tensor)}
    if not any(key and not OPTIMISER_STATE.search(key) for key in tensors):
        if holds_modules:
            raise ModelError(f"{path.name} is a pickled module, and loading one runs its code. {EXPORT_RECIPE}")
        raise NotAGeneratorError(f"{path.name} holds no network weights.")
    steps = (entries.get(key) for key in STEP_KEYS)
    step = next(
        (int(step) for step in steps if isinstance(step, int) or (torch.is_tensor(step) and step.ndim == 0)), None
    )
    return Checkpoint(tensors, step)


def _refuse_programs(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(re.search(r"(^|/)(constants\.pkl|archive_format|code/.*\.py|extern_modules)$", name) for name in names):
        raise ModelError(
            f"{path.name} is a TorchScript or exported program, and loading one runs its code. {EXPORT_RECIPE}"
        )
