"""The tap: writes steps from an application's rank."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from numpy.typing import NDArray

from ._fields import Attributes, Fields, Put, describe, named_axes
from ._native import Box, Communicator, Error, Handle, StrPath, encode, int64, tap_library


def own_place(comm: Communicator | None) -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if comm is not None:
        return comm.Get_rank(), comm.Get_size()
    rank, ranks = ctypes.c_int(), ctypes.c_int()
    tap_library().call("ds_python_launched_rank", byref(rank), byref(ranks))
    return rank.value, ranks.value


def _finalize(handle: c_void_p, owner: int) -> None:
    if os.getpid() == owner:
        tap_library().call("ds_finalize", handle)


class Tap(Handle):
    """One rank's connection to the staging area.

    Its rank is the communicator's, or else `rank` of `ranks`, or else what the launcher gave it.
    """

    def __init__(
        self,
        comm: Communicator | None = None,
        config: StrPath | None = None,
        *,
        rank: int | None = None,
        ranks: int | None = None,
    ) -> None:
        if rank is None and ranks is None:
            rank, ranks = own_place(comm)
        elif rank is None or ranks is None or comm is not None:
            raise Error("give a communicator, or both rank and ranks, or neither")
        self.rank, self.ranks = rank, ranks
        self._handle = c_void_p()
        self._streams: dict[str, Stream] = {}
        path = None if config is None else encode(config)
        tap_library().call(
            "ds_init", ctypes.c_int(rank), ctypes.c_int(ranks), path, byref(self._handle)
        )
        self._finalizer = weakref.finalize(self, _finalize, self._handle, os.getpid())

    def open(self, name: str) -> "Stream":
        handle = c_void_p()
        tap_library().call("ds_open", self._handle, encode(name), byref(handle))
        return self._streams.setdefault(name, Stream(self, handle))

    def signal(self, event: str) -> None:
        tap_library().call("ds_signal", self._handle, encode(event))

    def iteration(self) -> None:
        """A hint for the phase scheduler, once in each turn of the main loop."""
        tap_library().call("ds_iteration", self._handle)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """A hint for the phase scheduler: within it, this rank does not use the network."""
        tap_library().call("ds_compute_begin", self._handle)
        try:
            yield
        finally:
            tap_library().call("ds_compute_end", self._handle)

    def close(self) -> None:
        """Flushes and disconnects. It also happens when Python exits."""
        self._finalizer()

    def __enter__(self) -> "Tap":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Stream:
    """A series of steps, from `Tap.open`."""

    def __init__(self, tap: Tap, handle: c_void_p) -> None:
        self._tap, self._handle = tap, handle
        self._lock = threading.Lock()
        self._axes: dict[str, list[str]] = {}

    def write(self, step: int, fields: Fields, attrs: Attributes | None = None) -> None:
        """Writes this rank's block. The arrays may be reused on return.

        If a field is refused, nothing is written, and the step may be tried again.
        """
        puts, library = describe(fields, attrs, self._axes), tap_library()
        with self._lock:
            library.call("ds_begin", self._handle, int64(step))
            try:
                for put in puts:
                    self._put(put)
            except BaseException:
                library.call("ds_cancel", self._handle)
                raise
            self._axes |= named_axes(attrs)
            library.call("ds_end", self._handle)

    def _put(self, put: Put) -> None:
        call = tap_library().call
        common = self._handle, encode(put.name), put.type, c_void_p(put.address)
        if put.kind == "records":
            call("ds_put", *common, *map(c_size_t, (put.count, put.components, put.stride)))
        elif put.kind == "grid":
            call("ds_put_grid", *common, byref(Box(len(put.axes), 0, *zip(*put.axes))))
        else:
            call(
                "ds_put_array" if put.kind == "array" else "ds_put_attr",
                *common,
                c_size_t(put.count),
            )

    def flush(self) -> None:
        """Waits until this rank's blocks are in step files or a log."""
        tap_library().call("ds_flush", self._handle)

    def event_count(self, event: str) -> int:
        """How often the event has happened, alike on every rank."""
        count = ctypes.c_int64()
        tap_library().call("ds_get_event", self._handle, encode(event), byref(count))
        return count.value

    def param(self, service: str, name: str, count: int = 1) -> NDArray[np.float64]:
        """The `count` values of a service's param, alike on every rank."""
        values = np.empty(count)
        names, address = (encode(service), encode(name)), c_void_p(values.ctypes.data)
        tap_library().call("ds_get_param", self._handle, *names, address, c_size_t(count))
        return values
