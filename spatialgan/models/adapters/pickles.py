"""Reading what `torch.save` wrote. Nothing that the file names is imported or called: each gets an inert stand-in.

torch's own safe loader refuses pickle protocols 4 and 5 and most objects that real checkpoints hold.
"""

import pickle
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch

from spatialgan.errors import ModelError
from spatialgan.models.adapters.about import EXPORT_RECIPE

OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C
PROGRAM_PART = re.compile(r"(^|/)(constants\.pkl|archive_format|code/.*\.py|extern_modules)$")
# No checkpoint has a reason to call these, so its owner is told rather than left to load it elsewhere.
HOSTILE = re.compile(
    r"(os|posix|nt|sys|subprocess|socket|shutil|ctypes|runpy|importlib|pty|webbrowser|_?io)\.(?!BytesIO|StringIO).*"
    r"|(builtins|__builtin__)\.(eval|exec|execfile|compile|open|print|__import__)|pathlib\..*\.[a-z_]+"
)
DTYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "ComplexFloat": torch.complex64,
    "ComplexDouble": torch.complex128,
    "Long": torch.int64,
    "Int": torch.int32,
    "QInt32": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Bool": torch.bool,
}


class CodeError(Exception):
    """The file would call this when it is loaded."""


class Storage(NamedTuple):
    key: str
    dtype: torch.dtype


class StandIn(dict[Any, Any]):
    """Any object or call in a checkpoint. It keeps its arguments and items, and does nothing."""

    name = ""
    arguments: tuple[Any, ...] = ()

    def __new__(cls, *arguments: Any, **_: Any) -> "StandIn":
        if HOSTILE.fullmatch(cls.name):
            raise CodeError(cls.name)
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __init__(self, *arguments: Any, **_: Any) -> None:
        if self.name.endswith("OrderedDict") and arguments:  # as Python 2 wrote them
            self.update(arguments[0])

    def __call__(self, *_: Any) -> None:
        raise CodeError(".".join(str(getattr(part, "name", part)) for part in self.arguments))

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: Any) -> None:
        pass

    def append(self, value: Any) -> None:
        self[len(self)] = value

    add = append


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], archive: "Archive") -> None:
        super().__init__(file, encoding="latin1")
        self.archive = archive

    def find_class(self, module: str, name: str) -> type[StandIn]:
        self.archive.holds_modules |= module.startswith("torch.nn.modules.")
        return type("StandIn", (StandIn,), {"name": f"{module}.{name}"})

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] != "storage":  # the old format stores a module's class with its source
            return saved[1]
        dtype = DTYPES.get(saved[1].name.rsplit(".", 1)[1].removesuffix("Storage"), torch.uint8)
        return self.archive.storages.setdefault(str(saved[2]), Storage(str(saved[2]), dtype))


class Archive:
    """The content of an open checkpoint. Tensors are read when they are asked for, and never mapped."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self.holds_modules = False
        self.storages: dict[str, Storage] = {}
        self._cells: dict[str, torch.Tensor] = {}
        zipped = file.read(2) == b"PK"
        file.seek(0)
        try:
            self.content, self._read = self._open_zip(file, path) if zipped else self._open_old(file, path)
        except CodeError as error:
            raise ModelError(
                f"{path.name} would call {error!s:.80} when loaded, and no file may run code. {EXPORT_RECIPE}"
            ) from None

    def _open_zip(self, file: IO[bytes], path: Path) -> tuple[Any, Callable[[str], bytes]]:
        archive = zipfile.ZipFile(file)
        names = archive.namelist()
        if any(map(PROGRAM_PART.search, names)):
            raise ModelError(
                f"{path.name} is a TorchScript or exported program, and loading one runs its code. {EXPORT_RECIPE}"
            )
        root = next((name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")), None)
        if root is None:
            raise ModelError(f"{path.name} is a zip file, but not one that torch.save wrote; unpack it first.")
        with archive.open(f"{root}data.pkl") as content:
            return _Unpickler(content, self).load(), lambda key: archive.read(f"{root}data/{key}")

    def _open_old(self, file: IO[bytes], path: Path) -> tuple[Any, Callable[[str], bytes]]:
        if _Unpickler(file, self).load() != OLD_FORMAT_MAGIC:
            raise ModelError(f"{path.name} is a plain pickle, not a file that torch.save wrote. {EXPORT_RECIPE}")
        _, _, content, keys = (_Unpickler(file, self).load() for _ in range(4))
        data = {}
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * self.storages[key].dtype.itemsize
            data[key] = file.read(size)
            if len(data[key]) < size:
                raise EOFError
        return content, data.pop

    def plain(self, value: Any) -> Any:
        """The tensor or whole number that a stand-in stands for; anything else as it is."""
        if not isinstance(value, StandIn):
            return value
        if value.name.startswith("torch._utils._rebuild_parameter"):
            return self.plain(value.arguments[0])
        if value.name.startswith("torch._tensor._rebuild_from_type"):
            return self.plain(value.arguments[0](*value.arguments[2]))
        if re.fullmatch(r"torch\._utils\._rebuild_tensor(_v2)?", value.name):
            storage, offset, shape, strides = value.arguments[:4]
            if storage.key not in self._cells:
                data = bytearray(self._read(storage.key)) or bytearray(storage.dtype.itemsize)
                self._cells[storage.key] = torch.frombuffer(data, dtype=storage.dtype)
            return self._cells[storage.key].as_strided(shape, strides, offset)  # which checks the bounds
        if re.fullmatch(r"numpy\..*\.scalar", value.name) and value.arguments[0].arguments[0][0] in "iu":
            digits = value.arguments[1]
            digits = digits.arguments[0] if isinstance(digits, StandIn) else digits
            return int.from_bytes(digits.encode("latin1") if isinstance(digits, str) else digits, "little")
        return value
