# A wrong call gets a code and a message, and the tap carries on.

from ctypes import byref, c_int64, c_size_t, c_void_p

import dataservices as ds
import numpy as np
import pytest
from harness import assert_fields, call

ARGUMENT, STATE, CONFIG = 1, 2, 3
F64 = 10
VALUES = np.arange(6.0)


def misuse(tap):
    def refused(code, words, *arguments):
        try:
            call(*arguments)
        except ds.Error as error:
            assert error.code == code and words in str(error), (error.code, error)
        else:
            raise AssertionError(f"{arguments} was accepted")

    def put(name, kind=F64, data=VALUES.ctypes.data, sizes=(6, 1, 0)):
        return ("ds_put", stream, name, kind, c_void_p(data), *map(c_size_t, sizes))

    def attribute(name, count=1):
        return ("ds_put_attr", stream, name, F64, c_void_p(VALUES.ctypes.data), c_size_t(count))

    stream, other = tap.stream, c_void_p()
    refused(ARGUMENT, "no rank 2 among 2", "ds_init", 2, 2, None, byref(other))
    refused(ARGUMENT, "'tap' is null", "ds_init", 0, 1, None, None)
    refused(CONFIG, "cannot read 'absent.toml'", "ds_init", 0, 1, b"absent.toml", byref(other))
    refused(ARGUMENT, "contains '/'", "ds_open", tap, b"a/b", byref(other))
    refused(ARGUMENT, "'name' is null", "ds_open", tap, None, byref(other))
    for function in ("ds_end", "ds_flush", "ds_finalize"):
        refused(ARGUMENT, "is null", function, None)
    refused(STATE, "call ds_begin first", *put(b"a"))
    refused(STATE, "call ds_begin first", "ds_end", stream)
    refused(ARGUMENT, "is negative", "ds_begin", stream, c_int64(-1))
    call("ds_open", tap, b"atoms", byref(other))
    assert other.value == stream._handle.value

    call("ds_begin", stream, c_int64(7))
    refused(STATE, "step 7 of 'atoms' is still open", "ds_begin", stream, c_int64(8))
    refused(ARGUMENT, "at a null pointer", *put(b"a", data=None))
    refused(ARGUMENT, "count or stride negative", *put(b"a", sizes=(-1, 1, 0)))
    refused(ARGUMENT, "count or stride negative", *put(b"a", sizes=(6, 1, -8)))
    refused(ARGUMENT, "less than a record's 24", *put(b"a", sizes=(2, 3, 8)))
    refused(ARGUMENT, "0 components", *put(b"a", sizes=(6, 0, 0)))
    refused(ARGUMENT, "not a ds_type", *put(b"a", kind=99))
    refused(ARGUMENT, "reserve", *put(b"ds"))
    refused(ARGUMENT, "is empty", *put(b""))
    call(*put(b"a"))
    refused(ARGUMENT, "already put", *put(b"a"))
    refused(ARGUMENT, "has 5 records, but 'a' has 6", *put(b"b", sizes=(5, 1, 0)))
    refused(ARGUMENT, "reserve", *attribute(b"step"))
    refused(ARGUMENT, "reserve", *attribute(b"complete"))
    refused(ARGUMENT, "larger than the limit", *attribute(b"big", 10_000))
    call("ds_end", stream)
    refused(ARGUMENT, "does not come after step 7", "ds_begin", stream, c_int64(7))

    call("ds_init", 0, 1, None, byref(other))
    second = c_void_p()
    refused(ARGUMENT, "has the stream 'atoms' open", "ds_open", other, b"atoms", byref(second))
    call("ds_open", other, b"unended", byref(second))
    call("ds_begin", second, c_int64(0))
    refused(STATE, "was never ended", "ds_finalize", other)


@pytest.mark.quick
def test_misuse(job):
    job.run(misuse, ranks=1)
    assert_fields(job.step("atoms", 7), {"a": VALUES})


def miscount(tap):
    with ds.Tap(rank=1, ranks=3) as other:
        try:
            stream = other.open("atoms")
        except ds.Error as error:
            print(error.code, error, flush=True)
        else:
            stream.write(0, {"a": -VALUES})
    tap.write(0, {"a": VALUES})


def test_ranks_that_disagree_on_their_number(job):
    said = job.run(miscount, ranks=1)
    assert "1 ds_open: the stream 'atoms' is being written by 1 rank, not 3" in said
    assert_fields(job.step("atoms", 0), {"a": VALUES})


def test_with_no_stager_to_refuse_them_they_are_never_mixed(job):
    job.configure("tap.method = 'log'")
    assert "exists and is not replaced" in job.run(miscount, ranks=1, status=1)
    assert_fields(job.step("atoms", 0), {"a": VALUES})


def reuse_the_array(tap):
    array = np.zeros(100_000)
    for step in range(20):
        array[:] = step
        tap.write(step, {"a": array})


def test_arrays_are_free_once_ds_end_returns(job):
    job.run(reuse_the_array, ranks=1)
    for step in range(20):
        assert_fields(job.step("atoms", step), {"a": np.full(100_000, float(step))})
