"""Arrays on the stand-in GPU, as CuPy or PyTorch would have them."""

import ctypes
import dataclasses
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import dataservices as ds
import numpy as np

BUILD = Path(os.environ["DS_TEST_BUILD"])
STAND_IN = str(BUILD / "test/device/libcuda.so.1")
NVIDIA = next(BUILD.glob("test-tools/lib/*/site-packages"), BUILD) / "nvidia"
PTXAS = NVIDIA / "cuda_nvcc/bin/ptxas"


@cache
def driver():
    library = ctypes.CDLL(STAND_IN)
    library.standInCount.restype = c_uint64
    assert library.cuInit(0) == 0
    start_context(library)
    return library


def start_context(library):
    context = c_void_p()
    assert library.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert library.cuCtxPushCurrent_v2(context) == 0


def cuda(function, *arguments):
    assert getattr(driver(), function)(*arguments) == 0, function


def count(what):
    return driver().standInCount(what.encode())


def fail(function, skipped=0, times=2**62):
    driver().standInFail(function.encode(), c_uint64(skipped), c_uint64(times))


class GpuArray:
    """A copy with the same strides. It is made only once something waits for `stream`."""

    def __init__(self, array, stream=None, allocate="cuMemAlloc_v2"):
        self.source = array
        low, high = np.byte_bounds(array)
        self.first, size = c_void_p(), c_size_t(high - low)
        cuda(allocate, byref(self.first), size, None)
        cuda("cuMemcpyHtoDAsync_v2", self.first, c_void_p(low), size, stream)
        self.address = self.first.value + array.ctypes.data - low
        self.__array_interface__ = array.__array_interface__ | {"data": (self.address, False)}
        self.view = np.asarray(self)
        del self.__array_interface__

    def free(self):
        cuda("cuMemFree_v2", self.first)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        """NumPy's own capsule, so that its layout is not ours."""
        assert stream == 1
        return self.view.__dlpack__()


def on_gpu(fields, **options):
    return {name: GpuArray(array, **options) for name, array in fields.items()}


def put_from_gpu(stream):
    """Has the stream copy each array to the GPU, and put it from there."""
    put_in_place, write, copies = stream._put, stream.write, []

    def put_copy(put):
        if put.kind != "attribute" and put.memory.size:
            copies.append(GpuArray(put.memory))
            put = dataclasses.replace(put, memory=copies[-1].view)
        put_in_place(put)

    def write_and_free(*arguments):
        write(*arguments)
        cuda("cuCtxSynchronize")
        while copies:
            copies.pop().free()

    stream._put, stream.write = put_copy, write_and_free


class Refused:
    """The ranks have no pytest."""

    def __init__(self, text):
        self.text = text

    def __enter__(self):
        pass

    def __exit__(self, kind, error, trace):
        assert kind is ds.Error and self.text in str(error), error
        return True
