"""Finds the memory of an array without a copy, or says why it cannot be used as it is."""

import functools
import sys
from typing import Any, NamedTuple, TypeAlias

from collectives import _native
from collectives._errors import Error, invalid

Array: TypeAlias = Any
"""A NumPy array, a torch tensor, or any object with DLPack or the buffer protocol."""

View: TypeAlias = tuple[int, int, int, bool, object]
"""An address, a count, a type, whether it is on a device, and the object that owns the memory."""

# The library's types by their names in NumPy, ml_dtypes and torch. Booleans travel as bytes.
_NAMES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "bool": "u8",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
_TYPES = {name: _native.DATA_TYPES.index(ours) for name, ours in _NAMES.items()}
TYPE_NAMES = ", ".join(_TYPES)

_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BYTES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
_DLPACK_IS_DEVICE = {1: False, 2: True, 3: False, 13: True}  # CPU, CUDA, pinned, managed.
_DLPACK_NULL_STREAM = 1  # DLPack forbids 0, which could also mean the default stream of a thread.

_STRUCT_KINDS = (
    dict.fromkeys("bhilqn", "int")
    | dict.fromkeys("BHILQNc", "uint")
    | dict.fromkeys("efd", "float")
)

_STRIDED = "is not contiguous in row-major order. Pass a contiguous copy"


class _Unusable(Exception):
    """Its text completes a sentence about the array."""


class Borrowed(NamedTuple):
    """An array that a call does not keep alive, since its caller sees to that."""

    array: Array


def view_of(array: Array, role: str, writes: bool, stream: int | None = None) -> tuple[View, str]:
    """Returns the view, and the name of its type as NumPy has it.

    `stream` is the one on which a device array will be used, by default the null stream.
    """
    try:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(array, torch.Tensor):
            return _of_tensor(array, torch)
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(array, numpy.ndarray):
            return _of_numpy(array, writes)
        if isinstance(array, Borrowed):
            view, name = view_of(array.array, role, writes, stream)
            return (*view[:4], None), name
        try:
            memory = memoryview(array)
        except (TypeError, ValueError, BufferError):
            return _of_dlpack(array, writes, stream)
        return _of_memory(memory, _name_in_struct(memory), writes)
    except _Unusable as reason:
        raise _refusal(array, role, reason) from reason.__cause__


def has_type(dtype: object) -> bool:
    return _name_of(dtype) in _TYPES


def _refusal(array: Array, role: str, reason: _Unusable) -> Error:
    return invalid(f"`{role}` ({type(array).__name__}) {reason}.")


@functools.lru_cache(maxsize=256)
def _name_of(dtype: object) -> str:
    """In another byte order than the host's, NumPy's is like ">f4"."""
    return str(dtype).removeprefix("torch.")


def _type_of(name: str) -> int:
    try:
        return _TYPES[name]
    except KeyError:
        advice = ". Pass a view of its real numbers" if name.startswith("complex") else ""
        raise _Unusable(f"holds {name}, and not one of {TYPE_NAMES}{advice}") from None


def _of_tensor(tensor: Any, torch: Any) -> tuple[View, str]:
    on_device = not tensor.is_cpu
    if on_device and not tensor.is_cuda:
        raise _Unusable(f"is on the device {tensor.device}, and not on a CPU or CUDA device")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise _Unusable("is sparse or nested. Pass its values")
    if not tensor.is_contiguous():
        raise _Unusable(_STRIDED)
    if tensor.is_neg():
        raise _Unusable("is negated lazily. Pass its resolve_neg()")
    name, count = _name_of(tensor.dtype), tensor.numel()
    address = tensor.data_ptr()
    # The storage, since a tensor can be given another while the call is in flight.
    storage = tensor.untyped_storage()
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise _Unusable("stands for other tensors. Pass the one that holds its data")
    if count and storage.nbytes() < (tensor.storage_offset() + count) * tensor.itemsize:
        raise _Unusable("has had its memory freed")
    return (address, count, _type_of(name), on_device, storage), name


def _of_numpy(array: Any, writes: bool) -> tuple[View, str]:
    name = _name_of(array.dtype)
    _type_of(name)
    if hasattr(array, "mask"):
        raise _Unusable("is masked. Pass its data and its mask apart")
    if array.dtype.isbuiltin == 2:  # The buffer protocol has no letter for those of ml_dtypes.
        array = array.view(f"u{array.itemsize}")
    return _of_memory(memoryview(array), name, writes)


def _name_in_struct(memory: memoryview) -> str:
    letter = memory.format.lstrip("@=<" if sys.byteorder == "little" else "@=>!")
    if letter in _STRUCT_KINDS:
        return f"{_STRUCT_KINDS[letter]}{8 * memory.itemsize}"
    return "bool" if letter == "?" else f"items of the format {memory.format!r}"


def _check_access(contiguous: bool, read_only: bool, writes: bool) -> None:
    if not contiguous:
        raise _Unusable(_STRIDED)
    if read_only and writes:
        raise _Unusable("is read-only, and this call writes to it")


def _of_memory(memory: memoryview, name: str, writes: bool) -> tuple[View, str]:
    data_type = _type_of(name)
    _check_access(memory.c_contiguous, memory.readonly, writes)
    count = memory.nbytes // memory.itemsize
    return (_native.address_of(memory), count, data_type, False, memory), name


def _export(array: Array, stream: int | None) -> object:
    """The producer makes `stream` wait for the work that writes a device array."""
    if not hasattr(array, "__dlpack__"):
        raise _Unusable("is no array: it has neither DLPack nor the buffer protocol")
    try:
        order = {}
        if hasattr(array, "__dlpack_device__") and _DLPACK_IS_DEVICE.get(
            array.__dlpack_device__()[0]
        ):
            order["stream"] = stream or _DLPACK_NULL_STREAM
        try:
            return array.__dlpack__(**order, max_version=(1, 0), copy=False)
        except TypeError:
            return array.__dlpack__(**order)
    except BufferError as error:
        raise _Unusable(f"cannot be exported by DLPack: {error}") from error


def _of_dlpack(array: Array, writes: bool, stream: int | None) -> tuple[View, str]:
    held = _native.Imported(_export(array, stream))
    code, bits, lanes = held.element
    name = f"DLPack's type {code} of {bits} bits in {lanes} lanes"
    if lanes == 1 and code in _DLPACK_KINDS:
        name = f"{_DLPACK_KINDS[code]}{bits}"
    elif lanes == 1 and bits == 8:
        name = _DLPACK_BYTES.get(code, name)
    if held.device_type not in _DLPACK_IS_DEVICE:
        raise _Unusable(
            f"is on DLPack's device {held.device_type}, and not on a CPU or CUDA device"
        )
    _check_access(held.contiguous, held.read_only, writes)
    on_device = _DLPACK_IS_DEVICE[held.device_type]
    return (held.address, held.count, _type_of(name), on_device, held), name
