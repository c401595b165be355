"""Makes a NumPy array or a torch tensor in allocated memory."""

import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeAlias

from collectives._errors import Error, ErrorCode, invalid
from collectives._views import TYPE_NAMES, Array, has_type

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


def empty(allocate: Callable[[int], memoryview], shape: Shape, dtype: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        make = _tensor_in
    else:
        make, dtype = _ndarray_in, _numpy_type(dtype)
    if not has_type(dtype):
        raise invalid(f"empty: `dtype` is {dtype}, and not one of {TYPE_NAMES}.")
    lengths = _lengths_of(shape)
    # NumPy and torch compute strides even for an array without elements.
    if math.prod(filter(None, lengths)) * dtype.itemsize >= 2**63:
        raise invalid(f"empty: `shape` is {lengths}, which is too large for any array of {dtype}.")
    try:
        memory = allocate(math.prod(lengths) * dtype.itemsize)
    except Error as error:
        if error.code != ErrorCode.unsupported:
            raise
        raise Error(error.code, f"empty: no memory for {lengths} of {dtype}. {error}") from None
    return make(memory, lengths, dtype)


def _lengths_of(shape: Any) -> tuple[int, ...]:
    try:
        # A NumPy array or a tensor without dimensions claims to be iterable.
        is_several = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) != 0
        lengths = tuple(map(operator.index, shape if is_several else [shape]))
    except TypeError:
        raise invalid(
            f"empty: `shape` is {shape!r}, but must be an integer or a sequence of integers."
        ) from None
    if any(length < 0 for length in lengths):
        raise invalid(f"empty: `shape` is {lengths}, but a length cannot be negative.")
    return lengths


def _numpy_type(dtype: Any) -> Any:
    try:
        import numpy
    except ImportError:
        raise invalid(
            f"empty: `dtype` is {dtype!r}, which is no torch.dtype, and NumPy is not installed. "
            "allocate() needs neither."
        ) from None
    refusal = invalid(f"empty: `dtype` is {dtype!r}, which is no type of NumPy or torch.")
    if dtype is None:  # NumPy would take it for float64, and torch for float32.
        raise refusal
    try:
        return numpy.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise refusal from None


def _ndarray_in(memory: memoryview, lengths: tuple[int, ...], dtype: Any) -> Array:
    import numpy

    try:
        return numpy.frombuffer(memory, dtype).reshape(lengths)
    except ValueError as error:
        raise invalid(f"empty: NumPy refuses `shape`: {error}.") from None


def _tensor_in(memory: memoryview, lengths: tuple[int, ...], dtype: Any) -> Array:
    torch = sys.modules["torch"]
    if not memory:  # frombuffer() refuses it.
        return torch.empty(lengths, dtype=dtype, device="cpu")
    # Detached, so that autograd does not restrict it as it does a view.
    return torch.frombuffer(memory, dtype=dtype).view(lengths).detach()
