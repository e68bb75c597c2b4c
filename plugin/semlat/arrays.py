"""Array types and array operations shared by several layers."""

import copyreg
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from array_api_compat import array_namespace, is_torch_array
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Tensor: TypeAlias = Any
"""A NumPy array, or a torch tensor where gradients are needed."""

_ArrayTuple = TypeVar("_ArrayTuple", bound=tuple[Any, ...])


def get_namespace(values: Tensor) -> Any:
    """Return `numpy` or `torch`. The compatibility wrapper for NumPy takes 60 ms to import."""
    return array_namespace(values, use_compat=False)


def convert_like(values: Array, reference: Tensor) -> Tensor:
    """Return `values`, as a tensor with the dtype and device of `reference` if that is one."""
    return reference.new_tensor(values) if is_torch_array(reference) else values


def convert_to_numpy(values: Tensor) -> Array:
    return np.asarray(values.detach().cpu() if is_torch_array(values) else values)


def sum_by_index(index: Ints, values: Tensor, size: int) -> Tensor:
    """Return an array of length `size` whose element i is the sum of `values[index == i]`."""
    if not is_torch_array(values):
        return np.bincount(index, values, size).astype(np.float64, copy=False)
    index_tensor = get_namespace(values).asarray(np.array(index, np.int64), device=values.device)
    return values.new_zeros(size).index_add_(0, index_tensor, values)


def make_readonly_array(values: ArrayLike, dtype: DTypeLike) -> Array:
    """Return a contiguous read-only view, so that a kernel is compiled for one layout only."""
    array = np.ascontiguousarray(values, dtype)
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def pickle_read_only_flags(cls: type[_ArrayTuple]) -> type[_ArrayTuple]:
    """Decorate a named tuple so that its read-only arrays stay so when it is unpickled.

    Writable arrays are another Numba type, for which every kernel would be compiled again.
    """

    def reduce_tuple(fields: _ArrayTuple) -> Any:
        flags = [isinstance(field, np.ndarray) and not field.flags.writeable for field in fields]
        return _restore_tuple, (cls, tuple(fields), flags)

    copyreg.pickle(cls, reduce_tuple)
    return cls


def _restore_tuple(cls: Any, fields: Sequence[Any], read_only_flags: Sequence[bool]) -> Any:
    return cls._make(
        make_readonly_array(field, field.dtype) if is_read_only else field
        for field, is_read_only in zip(fields, read_only_flags, strict=True)
    )


def compute_row_splits(counts: ArrayLike) -> Ints:
    """Return the start offset of each row of a ragged array, followed by the total length."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def compute_prefix_sums(values: ArrayLike) -> Floats:
    """Return the sum of the `values` before each index, followed by their total."""
    return np.concatenate(([0.0], np.cumsum(values, dtype=np.float64)))


def concatenate_ranges(begins: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `arange(begin, begin + length)` over all rows."""
    row_splits = compute_row_splits(lengths)
    return np.arange(row_splits[-1]) + np.repeat(begins - row_splits[:-1], lengths)


def concatenate_records(first: Array, second: Array) -> Array:
    """Concatenate record arrays as bytes. `np.concatenate` would copy one field at a time."""
    return np.concatenate((first.view(np.uint8), second.view(np.uint8))).view(first.dtype)


def pack_words(words: Iterable[str]) -> Bytes:
    """Encode strings without line breaks as one array, which can be stored without pickle."""
    return np.frombuffer("".join(f"{word}\n" for word in words).encode(), np.uint8)


def unpack_words(packed: Bytes) -> list[str]:
    return packed.tobytes().decode().split("\n")[:-1]
