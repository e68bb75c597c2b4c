"""The files of `torch.save`, read and written without torch, and without running their code."""

import io
import math
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, ClassVar

import numpy as np

from semlat.arrays import Array
from semlat.errors import InputError
from semlat.files import read_bytes, read_zip_members

MAX_FILE_BYTES = 2 << 30

_STORAGES = {
    "IntStorage": "<i4",
    "LongStorage": "<i8",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_PASSIVE_CLASSES = {("_k2.ragged", "RaggedTensor"), ("k2.symbol_table", "SymbolTable")}
_FORBIDDEN_OPCODES = (
    pickle.BYTEARRAY8
    + pickle.DICT
    + pickle.EMPTY_SET
    + pickle.FROZENSET
    + pickle.INST
    + pickle.OBJ
    + pickle.EXT1
    + pickle.EXT2
    + pickle.EXT4
)
"""torch writes none of these, which let a file control allocation, hashing or class lookup."""


class Pickled:
    """A placeholder for a k2 object, which stores only its pickled state."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_torch_file(stream: IO[bytes]) -> Any:
    """Load a `torch.save` file, with NumPy arrays for tensors.

    Raises:
        InputError: If it is damaged, or has an object other than plain data and k2's containers.
    """
    members = read_zip_members(read_bytes(stream, MAX_FILE_BYTES), MAX_FILE_BYTES)
    try:
        return _Unpickler(members).load()
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise almost any type
        raise InputError(
            f"truncated, or not a file from torch.save ({type(error).__name__})"
        ) from None


class _Unpickler(pickle._Unpickler):
    """The C unpickler would allocate a memo of whatever size a file asks for."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        (name,) = (member for member in members if member.endswith("/data.pkl"))
        super().__init__(io.BytesIO(members[name]))
        self._members = members
        self._prefix = name.removesuffix("data.pkl")
        self._max_tensor_size = sum(map(len, members.values()))

    def _set_item(self) -> None:
        items = self.stack[-2:]
        del self.stack[-2:]
        _update_dict(self.stack[-1], items)

    def _set_items(self) -> None:
        items = self.pop_mark()  # type: ignore[attr-defined]
        _update_dict(self.stack[-1], items)

    stack: list[Any]
    dispatch: ClassVar[dict[int, Any]] = {
        **{
            opcode: handler
            for opcode, handler in pickle._Unpickler.dispatch.items()
            if opcode not in _FORBIDDEN_OPCODES
        },
        pickle.SETITEM[0]: _set_item,
        pickle.SETITEMS[0]: _set_items,
    }

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if (module, name) in _PASSIVE_CLASSES:
            return type(name, (Pickled,), {})
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: self._rebuild_tensor(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "collections", "OrderedDict":
                return dict
        raise InputError(
            f"the file holds a {module:.80}.{name:.80}, which could run code and is not loaded; "
            "save lattices with semlat.k2.save_lattices, or torch.save(fsa.as_dict())"
        )

    def persistent_load(self, identity: Any) -> Array:
        _, dtype, key, _device, count = identity
        if dtype not in _STORAGES.values() or not isinstance(key, str):
            raise TypeError("storage")
        return np.frombuffer(self._members[f"{self._prefix}data/{key}"], dtype, count)

    def _rebuild_tensor(
        self, storage: Array, offset: int, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        if not all(
            type(number) is int and 0 <= number < 1 << 40 for number in (offset, *shape, *strides)
        ):
            raise TypeError("tensor")
        size = storage.itemsize
        # The constructor checks that the view lies within the buffer, unless that is empty.
        view = np.ndarray(
            shape, storage.dtype, storage, offset * size, [size * number for number in strides]
        )
        if view.size > (self._max_tensor_size if storage.size else 0):
            raise InputError("a tensor claims more than the file could hold")
        return view


def _update_dict(entries: dict[Any, Any], items: list[Any]) -> None:
    """Accept only str and int keys, since hashing a deeply nested key overflows the C stack."""
    if not all(isinstance(key, str | int) for key in items[::2]):
        raise TypeError("key")
    entries.update(zip(items[::2], items[1::2], strict=True))


def format_torch_file(entries: Mapping[str, Any]) -> bytes:
    """Return the file that `torch.load` reads as `entries`: arrays, or built-in types."""
    program = [pickle.PROTO + b"\x02", pickle.EMPTY_DICT]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, (name, value) in enumerate(entries.items()):
            program.append(_pickle_literals(name))
            if isinstance(value, np.ndarray):
                archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), value.tobytes())
                program.append(_pickle_tensor(value, str(key)))
            else:
                program.append(_pickle_literals(value))
            program.append(pickle.SETITEM)
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), b"".join(program) + pickle.STOP)
        archive.writestr(zipfile.ZipInfo("archive/version"), "3\n")
    return buffer.getvalue()


def _pickle_tensor(array: Array, storage_key: str) -> bytes:
    """Assemble the opcodes by hand, since `pickle` cannot name torch without importing it."""
    storage_types = {np.dtype(dtype): name for name, dtype in _STORAGES.items()}
    storage = _pickle_tuple(
        _pickle_literals("storage"),
        _pickle_global("torch", storage_types[array.dtype]),
        _pickle_literals(storage_key, "cpu", array.size),
    )
    strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
    arguments = _pickle_tuple(
        storage + pickle.BINPERSID,
        _pickle_literals(0, array.shape, strides, False),
        _pickle_global("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE,
    )
    return _pickle_global("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def _pickle_tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _pickle_global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _pickle_literals(*values: Any) -> bytes:
    return b"".join(pickle.dumps(value, protocol=2)[2:-1] for value in values)
