"""Reads and follows a service's steps."""

import builtins
import ctypes
import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._fields import DTYPES, StoredFields, attribute_value
from ._native import (
    ERR_STATE,
    MAX_DIMS,
    Box,
    Communicator,
    Error,
    Handle,
    StrPath,
    encode,
    int64,
    read_library,
)
from ._operators import by_name

_NOT_FOUND, _TIMEOUT, _ENDED = 32, 34, 35
_KINDS = "records", "array", "grid"
# Python notices Ctrl-C only between calls.
_LONGEST_WAIT_SECONDS = 0.2


class _Cut(ctypes.Structure):
    _fields_ = [("start", c_int64), ("stride", c_int64), ("count", c_int64), ("dropped", c_int)]


class _Field(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("kind", c_int),
        ("type", c_int),
        ("components", c_size_t),
        ("dims", c_int),
        ("shape", c_int64 * MAX_DIMS),
        ("patches", c_size_t),
        ("cut_dims", c_int),
        ("cut", _Cut * MAX_DIMS),
    ]


class _GridInfo(ctypes.Structure):
    _fields_ = [("missing", c_size_t), ("fill", c_void_p), ("had_ghosts", c_int)]


class _Attr(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_int), ("count", c_size_t)]


class _Values(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("dims", c_int),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    ]


class _Info(ctypes.Structure):
    _fields_ = [
        ("number", c_int64),
        ("path", c_char_p),
        ("complete", c_int),
        ("ranks", c_int),
        ("records", c_size_t),
        ("field_count", c_size_t),
        ("attr_count", c_size_t),
        ("fields", POINTER(_Field)),
        ("attrs", POINTER(_Attr)),
    ]


def _address(array: NDArray[Any]) -> c_void_p:
    return c_void_p(array.ctypes.data)


def _copy_values(function: str, handle: c_void_p) -> dict[str, NDArray[Any]]:
    lent, count = POINTER(_Values)(), c_size_t()
    read_library().call(function, handle, byref(lent), byref(count))
    copies = {}
    for each in lent[: count.value]:
        array = np.empty(each.shape[: each.dims], DTYPES[each.type])
        if array.size > 0:
            ctypes.memmove(_address(array), each.data, array.nbytes)
        if array.dtype.kind == "S" and array.ndim == 2 and array.size > 0:
            array = np.char.decode(array.view(f"S{array.shape[1]}")[:, 0], "utf-8", "replace")
        copies[os.fsdecode(each.name)] = array
    return copies


def _free_with(owner: Handle, function: str, handle: c_void_p) -> "weakref.finalize[..., Any]":
    finalizer = weakref.finalize(owner, read_library().call, function, handle)
    # A daemon thread may still be reading while Python exits.
    finalizer.atexit = False
    return finalizer


class Step(Handle, StoredFields):
    """A step's fields by name, each read when it is asked for.

    It holds its file until it is closed, or no longer referred to.
    """

    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        self._finalizer = _free_with(self, "ds_read_release", handle)
        self._lock = threading.Lock()
        pointer = POINTER(_Info)()
        read_library().call("ds_describe", handle, byref(pointer))
        info = pointer.contents
        self.number: int = info.number
        self.path = Path(os.fsdecode(info.path))
        self.complete = bool(info.complete)
        self.ranks: int = info.ranks
        self.records: int = info.records
        self.attrs = {os.fsdecode(a.name): self._get_attr(a) for a in info.attrs[: info.attr_count]}
        self._fields = {
            os.fsdecode(field.name): _Field.from_buffer_copy(field)
            for field in info.fields[: info.field_count]
        }
        self._with_ghosts: set[str] = set()
        # Of the integer grids that have holes.
        self._patches: dict[str, list[tuple[range, ...]]] = {}
        # Those of them whose own type cannot mark a hole.
        self._unmarked: set[str] = set()
        for name in self._fields:
            if self.kind(name) == "grid":
                self._describe_grid(name)

    def _describe_grid(self, name: str) -> None:
        field, info = self._fields[name], _GridInfo()
        read_library().call("ds_describe_grid", self._handle, encode(name), byref(info))
        if info.had_ghosts:
            self._with_ghosts.add(name)
        if not info.missing or DTYPES[field.type].kind == "f":
            return
        self._patches[name] = []
        if not info.fill and DTYPES[field.type].kind in "iu" and DTYPES[field.type].itemsize < 8:
            self._unmarked.add(name)
        for index in range(field.patches):
            box = Box()
            arguments = encode(name), c_size_t(index), byref(c_int()), byref(box)
            read_library().call("ds_locate_patch", self._handle, *arguments)
            axes = zip(box.offset[: field.dims], box.count)
            self._patches[name].append(tuple(range(at, at + count) for at, count in axes))

    def _get_attr(self, attr: _Attr) -> Any:
        values = np.empty(attr.count, DTYPES[attr.type])
        arguments = attr.name, attr.type, _address(values), c_size_t(attr.count)
        read_library().call("ds_get_attr", self._handle, *arguments)
        return attribute_value(values)

    @functools.cached_property
    def features(self) -> dict[str, dict[str, Any]]:
        """Such as `features["speeds"]["mean"]`."""
        with self._lock:
            if not self._finalizer.alive:
                raise Error(f"step {self.number} has been closed", ERR_STATE)
            statistics = _copy_values("ds_get_features", self._handle)
        found: dict[tuple[str, str], dict[str, Any]] = {}
        for name, value in statistics.items():
            op, feature, statistic = name.rsplit(".", 2)
            found.setdefault((op, feature), {})[statistic] = value[()]
        return by_name([(op, feature, values) for (op, feature), values in found.items()])

    def kind(self, name: str) -> str:
        """One of "records", "array" and "grid"."""
        return _KINDS[int(self._fields[name].kind)]

    def had_ghosts(self, name: str) -> bool:
        """Whether it is a grid that was put with ghost cells."""
        return name in self._with_ghosts

    def _patches_among_holes(self, name: str) -> list[tuple[range, ...]] | None:
        return self._patches.get(name)

    def _cut(self, name: str) -> list[range | None]:
        """The cells that a slice took along each axis; None for an axis that it dropped."""
        field = self._fields[name]
        return [
            None
            if axis.dropped
            else range(axis.start, axis.start + axis.stride * axis.count, axis.stride)
            for axis in field.cut[: field.cut_dims]
        ] or list(map(range, self.shape(name)))

    def shape(self, name: str) -> tuple[int, ...]:
        """Without the components."""
        return tuple(self._fields[name].shape[: self._fields[name].dims])

    def read(self, name: str, *ranges: builtins.slice) -> NDArray[Any]:
        """Part of a field, with a slice for each of its first dimensions.

        An integer grid with cells that no rank has is a masked array.
        """
        field, shape = self._fields[name], self.shape(name)
        ranges += (slice(None),) * (len(shape) - len(ranges))
        spans = [range(extent)[part] for extent, part in zip(shape, ranges)]
        if len(ranges) > len(shape) or any(getattr(span, "step", 0) != 1 for span in spans):
            raise Error(f"{name!r} takes up to {len(shape)} slices, each with a step of 1")
        starts, counts = tuple(span.start for span in spans), tuple(map(len, spans))
        # Integer types are listed by width.
        wanted = field.type + (name in self._unmarked)
        values = np.empty(counts + (field.components,) * (field.components > 1), DTYPES[wanted])
        common = self._handle, encode(name), wanted, _address(values)
        with self._lock:
            if not self._finalizer.alive:
                raise Error(f"step {self.number} has been closed", ERR_STATE)
            if values.size > 0 and self.kind(name) == "grid":
                box = Box(len(shape), 0, shape, starts, counts)
                read_library().call("ds_get_grid", *common, c_size_t(field.components), byref(box))
            elif values.size > 0:
                sizes = starts[0], counts[0], field.components, 0
                read_library().call("ds_get", *common, *map(c_size_t, sizes))
        if name not in self._patches:
            return values
        missing = np.ones(values.shape, bool)
        for patch in self._patches[name]:
            own = [
                (max(axis.start - at, 0), max(axis.stop - at, 0)) for axis, at in zip(patch, starts)
            ]
            missing[tuple(slice(*ends) for ends in own)] = False
        values = values.astype(DTYPES[field.type], copy=False)
        return np.ma.MaskedArray(values, missing)  # type: ignore[no-untyped-call, unused-ignore]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<step {self.number} of {self.path.parent.name!r}: {', '.join(self)}>"

    def close(self) -> None:
        with self._lock:
            self._finalizer()

    def __enter__(self) -> "Step":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Reader(Handle):
    """One service of an output folder, neither of which need exist yet.

    With no `output`, it is the folder that a Tap would write to. With `next_run`, `follow`
    ignores the steps and the end of a job that is over by now.
    """

    def __init__(
        self,
        output: StrPath | None,
        service: str,
        *,
        incomplete: bool = False,
        next_run: bool = False,
    ) -> None:
        self._handle = c_void_p()
        names = None if output is None else encode(output), encode(service)
        flags = bool(incomplete) | bool(next_run) << 1
        read_library().call("ds_read_open", *names, flags, byref(self._handle))
        # Garbage is also collected when an exception unwinds, so it says no goodbye.
        self._finalizer = _free_with(self, "ds_read_abandon", self._handle)
        self._lock = threading.Lock()

    def close(self) -> None:
        """Steps in memory no longer wait for it. No other thread may be using it."""
        self._free("ds_read_close")

    def _free(self, call: str) -> None:
        with self._lock:
            if self._finalizer.detach():
                handle, self._handle = self._handle, c_void_p()
                read_library().call(call, handle)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        self._free("ds_read_close" if kind is None else "ds_read_abandon")

    @property
    def steps(self) -> list[int]:
        """The numbers of those that are there now."""
        return self._list("ds_read_list")

    @property
    def missed(self) -> list[int]:
        """The numbers of those that `follow` has had to pass over."""
        return self._list("ds_read_missed")

    def _list(self, call: str) -> list[int]:
        numbers, count = POINTER(c_int64)(), c_size_t()
        # The next listing frees this one.
        with self._lock:
            read_library().call(call, self._handle, byref(numbers), byref(count))
            return list(numbers[: count.value])

    def series(self) -> dict[str, NDArray[Any]]:
        """`step`, `time`, and each attribute, param and feature, with a row for each step.

        A service with `store = "series"` has its fields here too.
        """
        with self._lock:
            return _copy_values("ds_read_series", self._handle)

    def __contains__(self, number: object) -> bool:
        return number in self.steps

    def __getitem__(self, number: int) -> Step:
        handle = c_void_p()
        read_library().call("ds_read_step", self._handle, int64(number), byref(handle))
        return Step(handle)

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, self.steps)

    def newest(self, comm: Communicator | None = None) -> Step | None:
        """None if there is no step. With a communicator it is collective, and all get the same."""
        failures: list[BaseException] = []

        def least(values: Any, count: int, _: int) -> int:
            try:
                shared = [values[:count]] if comm is None else comm.allgather(values[:count])
            except BaseException as failure:  # ctypes would print it, and go on.
                failures.append(failure)
                return 1
            for i, column in enumerate(zip(*shared)):
                values[i] = min(column)
            return 0

        minimum = ctypes.CFUNCTYPE(c_int, POINTER(c_int64), c_int, c_void_p)(least)
        handle, rank = c_void_p(), 0 if comm is None else comm.Get_rank()
        arguments = self._handle, rank, minimum, None, byref(handle)
        try:
            code = read_library().call("ds_read_newest_agreed", *arguments, allow=(_NOT_FOUND,))
        except Error as error:
            raise failures[0] if failures else error from None
        return None if code else Step(handle)

    def follow(self, after: int = -1, timeout: float = math.inf) -> Iterator[Step]:
        """Each step as it comes, until the job has ended. `timeout` is in seconds, for each."""
        deadline = time.monotonic() + timeout
        while True:
            handle = c_void_p()
            seconds = ctypes.c_double(
                max(0, min(deadline - time.monotonic(), _LONGEST_WAIT_SECONDS))
            )
            arguments = self._handle, int64(after), seconds, byref(handle)
            code = read_library().call("ds_read_next", *arguments, allow=(_TIMEOUT, _ENDED))
            if code == _ENDED:
                return
            if code == 0:
                step = Step(handle)
                after = step.number
                yield step
                deadline = time.monotonic() + timeout
            elif time.monotonic() >= deadline:
                raise TimeoutError(f"no step came in {timeout} s")
