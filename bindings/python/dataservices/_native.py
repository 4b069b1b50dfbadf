"""Finds the installation, and calls its libraries. ctypes releases the GIL in every call."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any, NoReturn, Protocol

StrPath = str | os.PathLike[str]

MAX_DIMS = 8
ERR_ARGUMENT, ERR_STATE = 1, 2


class Error(Exception):
    """A failure, with the C API's DS_ERR_* as its `code`."""

    def __init__(self, message: str, code: int = ERR_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class Communicator(Protocol):
    """What is used of mpi4py's."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def allgather(self, sendobj: Any, /) -> list[Any]: ...


class Handle:
    """Owns memory of a library's, which a copy would go on using once it was freed."""

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; make another")


class Box(ctypes.Structure):
    _fields_ = [("dims", ctypes.c_int), ("fortran_order", ctypes.c_int)] + [
        (name, ctypes.c_int64 * MAX_DIMS) for name in ("shape", "offset", "count", "lo", "hi")
    ]


def _find(folder: Path, library: str) -> Path | None:
    for pattern in f"lib*/{library}", f"lib/*-linux-*/{library}":
        for path in folder.glob(pattern):
            return path
    return None


@functools.cache
def prefix() -> Path:
    """The folder that holds bin/, include/ and the libraries, as for CMAKE_PREFIX_PATH."""
    package = Path(__file__).resolve().parent
    for folder in package / "_prefix", *package.parents:
        if _find(folder, "libds-tap.so.1"):
            return folder
    raise Error(f"no libds-tap.so.1 is installed with {package}; install it with `pip install .`")


def installed(path: str) -> Path:
    found = prefix() / path
    if not found.exists():
        raise Error(f"{found} is missing; a tap-only build can only write")
    return found


def encode(text: StrPath) -> bytes:
    if b"\0" in (encoded := os.fsencode(text)):
        raise Error(f"{text!r} has a null character")
    return encoded


def int64(number: int) -> ctypes.c_int64:
    """ctypes itself would wrap around."""
    if (converted := ctypes.c_int64(number)).value != number:
        raise Error(f"{number} does not fit in 64 bits")
    return converted


class Library:
    """Its functions return a code. A plain int is passed as a C int."""

    def __init__(self, path: Path, last_error: str) -> None:
        self._handle = ctypes.CDLL(str(path))
        self._last_error = self._handle[last_error]
        self._last_error.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: Any, allow: tuple[int, ...] = ()) -> int:
        code: int = getattr(self._handle, function)(*arguments)
        if code != 0 and code not in allow:
            raise Error(self._last_error().decode(errors="replace"), code)
        return code


def _load(name: str, last_error: str) -> Library:
    return Library(_find(prefix(), name) or installed(f"lib/{name}"), last_error)


@functools.cache
def tap_library() -> Library:
    return _load("libds-tap.so.1", "ds_last_error")


@functools.cache
def read_library() -> Library:
    return _load("libds-read.so.1", "ds_read_last_error")
