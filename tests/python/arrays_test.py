"""Every kind of array is used where it is, or refused."""

import array
import ctypes
import random
import resource
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from jobs import allocated_bytes, is_allocated, on_ranks, raises

from collectives import Communicator, _calls

NUMPY_TYPES = [np.dtype(letter) for letter in "bBhHiIlLqQefd"] + [
    np.dtype(kind) for kind in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
]
TORCH_TYPES = [
    getattr(torch, name)
    for name in ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
    + ("int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8")
]


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.inner.__dlpack__()


@pytest.fixture(scope="module")
def alone():
    with Communicator.from_environment() as comm:
        yield comm


class SaysDevice(OnlyDLPack):
    """Notes the streams that it is asked to order, and exports host memory."""

    def __init__(self, device_type):
        super().__init__(np.zeros(1))
        self.device_type = device_type
        self.streams = []

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.inner.__dlpack__()


@pytest.mark.parametrize(
    ("device_type", "stream", "expected"),
    [(2, 4096, 4096), (13, 4096, 4096), (2, 0, 1), (2, None, 1), (1, 4096, None), (3, 4096, None)],
)
def test_a_device_array_is_exported_for_the_stream_of_its_call(device_type, stream, expected):
    source, out = SaysDevice(device_type), SaysDevice(device_type)
    _calls.all_reduce(source, out, stream=stream)
    assert source.streams == out.streams == [expected]


def test_every_type_is_summed_as_itself():
    def body(comm):
        own = [1, 2, 3] if comm.rank() else [1, 4, 1]
        for dtype in NUMPY_TYPES:
            values = np.array(own, dtype)
            comm.all_reduce(values)
            assert values.tolist() == [2, 6, 4], dtype
        for dtype in TORCH_TYPES:
            for wrap in (lambda tensor: tensor, OnlyDLPack, OldDLPack):
                values = torch.tensor(own).to(dtype)
                comm.all_reduce(wrap(values))
                assert values.tolist() == [2, 6, 4], dtype
        for values in (array.array("d", own), bytearray(own), (ctypes.c_int16 * 3)(*own)):
            comm.all_reduce(values)
            assert list(values) == [2, 6, 4]

    on_ranks(2, body)


def test_signs_are_kept_apart():
    def body(comm):
        for signed in (np.int8, np.int64):
            for wrap in (np.asarray, OnlyDLPack, memoryview, torch.from_numpy):
                values = np.array([comm.rank() - 1], signed)
                comm.all_reduce(wrap(values), op="max")
                assert values[0] == 0

    on_ranks(2, body)


def test_booleans_stay_booleans():
    def body(comm):
        own = [True, bool(comm.rank()), False]
        for wrap in (np.asarray, OnlyDLPack, memoryview, torch.from_numpy):
            for op, expected in (("sum", [1, 1, 0]), ("prod", [1, 0, 0]), ("bit_xor", [0, 1, 0])):
                values = np.array(own)
                comm.all_reduce(wrap(values), op=op)
                assert values.view(np.uint8).tolist() == expected

    on_ranks(2, body)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack, torch.from_numpy])
def test_any_slice_is_read_rightly_or_refused(alone, wrap):
    draw = random.Random(1)
    accepted = 0
    for _ in range(300):
        shape = [draw.randint(1, 4) for _ in range(draw.randint(1, 3))]
        whole = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
        cuts = [slice(draw.randint(0, 1), None, draw.choice([1, 1, 1, 2])) for _ in shape]
        part = whole[tuple(cuts)].transpose(draw.sample(range(len(shape)), len(shape)))
        out = np.full(part.size, -1, np.int32)
        if part.flags.c_contiguous:
            accepted += 1
            alone.all_gather(wrap(part), out)
            assert out.tolist() == part.flatten().tolist()
        else:
            with raises("invalid_argument", "not contiguous"):
                alone.all_gather(wrap(part), out)
    assert 50 < accepted < 250


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack])
def test_a_read_only_array_is_only_read(alone, wrap):
    values, out = np.arange(3.0), np.zeros(3)
    values.flags.writeable = False
    alone.all_reduce(wrap(values), out)
    assert out.tolist() == [0, 1, 2]
    with raises("invalid_argument", "read-only"):
        alone.all_reduce(wrap(values))


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [1.0, 2.0], "no array"),
        (lambda: None, "no array"),
        (lambda: np.arange(3.0)[::-1], "not contiguous"),
        (lambda: np.ones(2, ">f4"), ">f4"),
        (lambda: memoryview(np.ones(2, ">f4")), "'>f'"),
        (lambda: np.ones(2, np.complex64), "real numbers"),
        (lambda: OnlyDLPack(np.ones(2, np.complex64)), "real numbers"),
        (lambda: np.ones(2, np.longdouble), "float128"),
        (lambda: np.ones(2, object), "object"),
        (lambda: np.ones(2, "datetime64[s]"), "datetime64"),
        (lambda: np.ones(2, ml_dtypes.float8_e4m3fnuz), "float8_e4m3fnuz"),
        (lambda: np.frombuffer(bytearray(9), np.float32, offset=1), "not aligned"),
        (lambda: np.ma.array([1.0, 2.0], mask=[True, False]), "masked"),
        (lambda: torch.ones(2, 2).to_sparse(), "sparse"),
        (lambda: torch.ones(2, device="meta"), "meta"),
        (lambda: torch.ones(1).expand(3), "not contiguous"),
        (lambda: torch.ones(1, dtype=torch.cfloat).conj().imag, "negated"),
        (lambda: OnlyDLPack(torch.ones(2, requires_grad=True)), "DLPack"),
        (freed, "freed"),
    ],
)
def test_what_would_be_misread_is_refused(alone, make, words):
    with raises("invalid_argument", words):
        alone.all_reduce(make())


def test_two_arrays_must_have_one_type(alone):
    with raises("invalid_argument", "uint8 and `out` bool"):
        alone.all_gather(np.full(1, 7, np.uint8), np.zeros(1, bool))


def test_scalars_empty_arrays_and_parameters():
    def body(comm):
        for values in (np.array(2.0), torch.tensor(2.0), torch.nn.Parameter(torch.tensor(2.0))):
            comm.all_reduce(values)
            assert values.item() == 4
        for empty in (np.zeros((0, 3)), torch.zeros(0), b"", OnlyDLPack(np.zeros(0))):
            assert comm.all_gather(empty, bytearray()).contributors == 2

    on_ranks(2, body)


def test_allocated_memory_outlives_its_communicator():
    def body(comm):
        values = np.frombuffer(comm.allocate(1 << 20), np.float32)
        assert not values.any()
        values += comm.rank() + 1
        comm.all_reduce(values)
        comm.close()
        assert (values == 3).all()

    on_ranks(2, body)


def test_empty_gives_an_allocated_array_of_the_kind_that_its_type_has():
    def body(comm):
        for dtype in [*NUMPY_TYPES, *TORCH_TYPES, torch.bool, bool, float, "int16", np.float32]:
            is_torch = isinstance(dtype, torch.dtype)
            for shape in (5, (), [2, 3], (0, 3), torch.Size([4, 1]), np.array([2, 2]), np.array(3)):
                values, like = comm.empty(shape, dtype), np.empty(shape)
                assert type(values) is (torch.Tensor if is_torch else np.ndarray)
                assert (values.shape, values.dtype) == (like.shape, dtype)
                assert is_allocated(values) == (like.size > 0)
                assert not any(values.reshape(-1).tolist())
                values[...] = comm.rank() == 1
                comm.broadcast(values, root=1)
                assert values.reshape(-1).tolist() == [1] * like.size
        with torch.device("meta"):
            assert comm.empty(0, torch.int8).is_cpu and comm.empty(1, torch.int8).is_cpu
        assert comm.empty((2, 2), torch.float32).detach_().requires_grad_().is_leaf

    on_ranks(2, body)


def test_an_empty_arrays_memory_lasts_as_long_as_its_last_view():
    def body(comm):
        arrays = [comm.empty((4, 1 << 16), dtype) for dtype in (np.int32, torch.int32)]
        views = [arrays[0][1].T, torch.from_numpy(arrays[0]), arrays[1][2], arrays[1].numpy()]
        comm.close()
        held = allocated_bytes()
        del arrays
        for freed in (0, 1, 1, 2):
            views[0][...] = 7
            assert views.pop(0).max() == 7
            assert held - allocated_bytes() == freed << 20

    on_ranks(2, body)


def test_empty_names_what_it_refuses():
    def body(comm):
        for shape, dtype, words in [
            ((2, -1), float, "(2, -1), but a length cannot be negative"),
            (2.0, torch.int8, "2.0, but must be an integer or a sequence"),
            ((2, None), float, "(2, None), but must be an integer or a sequence"),
            ((0, 2**40, 2**40), torch.int8, "too large"),
            ((1,) * 99, float, "NumPy refuses `shape`"),
            (2, torch.complex64, "torch.complex64, and not one of float64, float32"),
            (2, object, "object, and not one of"),
            (2, np.dtype("f4").newbyteorder(), "f4, and not one of"),
            (2, "f32", "'f32', which is no type of NumPy or torch"),
            (2, None, "None, which is no type of NumPy or torch"),
        ]:
            with raises("invalid_argument", words):
                comm.empty(shape, dtype)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, 1 << 24))
        with raises("unsupported", "empty: no memory for (16777216,) of float32"):
            comm.empty(1 << 24, np.float32)
        sys.modules["numpy"] = None
        with raises("invalid_argument", "NumPy is not installed"):
            comm.empty(2, "float32")
        comm.all_reduce(comm.empty(2, torch.float32))

    on_ranks(2, body)
