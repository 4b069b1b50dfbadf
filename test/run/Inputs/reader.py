"""The read API's own calls, with the arguments that the package would choose or refuse itself."""

import ctypes
from ctypes import POINTER, byref, c_double, c_int, c_int64, c_size_t, c_void_p

import dataservices as ds
import numpy as np
from dataservices._fields import DTYPES
from dataservices._native import Box, read_library
from dataservices._reading import _Field, _Info

ARGUMENT, IO, NOT_FOUND, INCOMPLETE, TIMEOUT, ENDED = 1, 4, 32, 33, 34, 35
RECORDS, ARRAY, GRID = range(3)

Minimum = ctypes.CFUNCTYPE(c_int, POINTER(c_int64), c_int, c_void_p)


def call(name, *arguments):
    arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
    read_library().call(name, *arguments)


def refused(code, words, function, *arguments):
    try:
        function(*arguments)
    except ds.Error as error:
        assert error.code == code and words in str(error), error
    else:
        raise AssertionError(f"expected: {words}")


def memory(array):
    return DTYPES.index(array.dtype), c_void_p(array.ctypes.data)


def span(name, *arguments):
    first, count = c_size_t(), c_size_t()
    call(name, *arguments, byref(first), byref(count))
    return first.value, count.value


def share(total, rank, ranks):
    return span("ds_share", c_size_t(total), rank, ranks)


class Step:
    def __init__(self, opener, *arguments):
        self.handle, info = c_void_p(), POINTER(_Info)()
        call(opener, *arguments, byref(self.handle))
        call("ds_describe", self.handle, byref(info))
        self.info = info.contents
        self.number = self.info.number

    def __del__(self):
        if self.handle:
            call("ds_read_release", self.handle)

    def field(self, name):
        field = POINTER(_Field)()
        call("ds_describe_field", self.handle, name, byref(field))
        return field.contents

    def get(self, name, into, first=0):
        components = into.shape[1] if into.ndim == 2 else 1
        sizes = first, len(into), components, into.strides[0] if len(into) else 0
        call("ds_get", self.handle, name, *memory(into), *map(c_size_t, sizes))
        return into

    def get_grid(self, name, into, box, components=1):
        call("ds_get_grid", self.handle, name, *memory(into), c_size_t(components), byref(box))
        return into

    def get_attr(self, name, dtype, count):
        into = np.ones(count, dtype)
        call("ds_get_attr", self.handle, name, *memory(into), c_size_t(count))
        return into

    def of_rank(self, name, rank):
        return span("ds_locate_rank", self.handle, name, rank)

    def patch(self, name, index):
        rank, box = c_int(), Box()
        call("ds_locate_patch", self.handle, name, c_size_t(index), byref(rank), byref(box))
        return rank.value, box


class Reader:
    def __init__(self, output, service="atoms", flags=0):
        self.handle = c_void_p()
        call("ds_read_open", output and str(output), service, flags, byref(self.handle))

    def __del__(self):
        if self.handle:
            call("ds_read_close", self.handle)

    def list(self):
        numbers, count = POINTER(c_int64)(), c_size_t()
        call("ds_read_list", self.handle, byref(numbers), byref(count))
        return numbers[: count.value] if count else []

    def step(self, number):
        return Step("ds_read_step", self.handle, c_int64(number))

    def newest(self):
        return Step("ds_read_newest", self.handle)

    def agreed(self, rank, minimum):
        return Step("ds_read_newest_agreed", self.handle, rank, Minimum(minimum), None)

    def next(self, after, timeout):
        return Step("ds_read_next", self.handle, c_int64(after), c_double(timeout))
