"""Compiles operators, and runs their kernel on arrays in this process."""

import ctypes
import functools
import json
import os
import tempfile
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._dlpack import DeviceArray
from ._fields import (
    DTYPES,
    Attributes,
    Fields,
    StoredFields,
    assignments,
    attribute_value,
    describe,
)
from ._native import Error, Handle, StrPath, installed, int64

Bindings = Mapping[str, str | Sequence[str]]
Coarsening = Sequence[int | str] | Mapping[str, Any]


def is_source(operator: StrPath) -> bool:
    return isinstance(operator, str) and "{" in operator and not operator.endswith(".ds")


@contextmanager
def as_files(operators: Sequence[StrPath]) -> Iterator[list[str]]:
    """Their spellings on a command line. Source text becomes an operator named `inline`."""
    with tempfile.TemporaryDirectory() as folder:
        spellings = [os.fspath(operator) for operator in operators]
        for i, operator in enumerate(operators):
            if is_source(operator):
                path = Path(folder, str(i), "inline.ds")
                path.parent.mkdir()
                path.write_text(spellings[i], encoding="utf-8")
                spellings[i] = str(path)
        yield spellings


def as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_toml(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, np.ndarray | np.generic):
        return as_toml(value.tolist())
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def spell_reductions(operators: Sequence[StrPath], **given: Any) -> dict[str, str]:
    """Each that is given, as ds.toml would have its value."""
    spelled = {key: as_toml(value) for key, value in given.items() if value is not None}
    if not operators and not spelled:
        raise Error("there must be at least one operator, or a reduction")
    return spelled


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(installed("libexec/dataservices/libds-chain.so")))
    library.ds_chain_new.restype = library.ds_chain_ask.restype = ctypes.c_void_p
    library.ds_reply_text.restype = ctypes.c_char_p
    return library


def _own(owner: object, address: int | None, free: Any) -> ctypes.c_void_p:
    if not address:
        raise MemoryError
    handle = ctypes.c_void_p(address)
    # Arrays may still be read while Python exits.
    weakref.finalize(owner, free, handle).atexit = False
    return handle


class _Reply:
    """Its memory is freed with the last array that views it."""

    def __init__(self, address: int | None) -> None:
        handle = _own(self, address, _library().ds_reply_free)
        self.json: dict[str, Any] = json.loads(_library().ds_reply_text(handle))

    def array(self, described: dict[str, Any]) -> NDArray[Any]:
        dtype, shape = DTYPES[described["type"]], tuple(described["shape"])
        return np.empty(shape, dtype) if 0 in shape else np.asarray(_View(self, described))

    def value(self, described: dict[str, Any]) -> Any:
        return self.array(described).copy()[()]


class _View:
    def __init__(self, reply: _Reply, described: dict[str, Any]) -> None:
        self.reply = reply
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(described["shape"]),
            "typestr": DTYPES[described["type"]].str,
            "data": (described["address"], False),
        }


def by_name(entries: list[tuple[str, str, Any]]) -> dict[str, Any]:
    """A name is qualified by its operator only where two have it."""
    uses = Counter(name for _, name, _ in entries)
    return {name if uses[name] == 1 else f"{op}.{name}": value for op, name, value in entries}


class Result(dict[str, NDArray[Any]]):
    """The fields that were kept, by name."""

    features: dict[str, dict[str, Any]]
    """Such as `features["speeds"]["mean"]`."""
    params: Mapping[str, Any]
    """Those that this call used."""
    signals: list[str]
    attrs: dict[str, Any]
    """Those that a step file would have, such as `attrs["T/units"]`."""


class Chain(Handle):
    """Compiled operators. Each call is a step, and `lag` says when `specialize` takes effect."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._handle = _own(self, _library().ds_chain_new(), _library().ds_chain_free)
        self._lock = threading.Lock()
        self._next_step = 0
        self._has_stencil: bool = self._ask(request).json["has_stencil"]

    def _ask(self, request: dict[str, Any]) -> _Reply:
        reply = _Reply(_library().ds_chain_ask(self._handle, json.dumps(request).encode()))
        if "error" in reply.json:
            raise Error(reply.json["error"].rstrip())
        self._params = by_name([(op, n, reply.value(v)) for op, n, v in reply.json["params"]])
        for text in reply.json.get("warnings", []):
            warnings.warn(text.rstrip(), stacklevel=3)
        return reply

    @property
    def params(self) -> Mapping[str, Any]:
        """Those that the next call starts from."""
        return MappingProxyType(self._params)

    def set(self, params: Mapping[str, ArrayLike] | None = None, /, **more: ArrayLike) -> None:
        with self._lock:
            self._ask({"params": assignments({**(params or {}), **more})})

    def __call__(
        self, fields: Fields, attrs: Attributes | None = None, *, step: int | None = None
    ) -> Result:
        if self._has_stencil and isinstance(fields, StoredFields):
            for name in filter(fields.had_ghosts, fields):
                raise Error(
                    f"a stencil needs the ghost cells that {name!r} was put with, and a step is "
                    "read without them; use `ds apply`, or give a ds.Grid"
                )
        if isinstance(fields, Result):
            attrs = {**fields.attrs, **(attrs or {})}
        puts = describe(fields, attrs)
        for put in puts:
            if isinstance(put.memory, DeviceArray):
                raise Error(
                    f"{put.name!r} is on a GPU, where only a tap reads; copy it to the host"
                )
        members = "name", "kind", "type", "address", "count", "components", "stride", "axes"
        described = [{member: getattr(put, member) for member in members} for put in puts]
        if sum(put.kind == "grid" for put in puts) > len(
            {p.name for p in puts if p.kind == "grid"}
        ):
            raise Error("a grid can have only one patch here, since it comes back as one array")
        with self._lock:
            step = self._next_step if step is None else int64(step).value
            reply = self._ask({"step": step, "fields": described})
            self._next_step = step + 1
        result = Result((name, reply.array(array)) for name, array in reply.json["fields"])
        result.params = by_name([(op, n, reply.value(v)) for op, n, v in reply.json["used"]])
        result.signals = reply.json.get("signals", [])
        result.attrs = {n: attribute_value(reply.array(v)) for n, v in reply.json["attributes"]}
        result.features = by_name(
            [
                (op, name, {key: reply.value(value) for key, value in statistics.items()})
                for op, name, statistics in reply.json["features"]
            ]
        )
        return result


def compile(
    *operators: StrPath,
    params: Mapping[str, ArrayLike] | None = None,
    bind: Bindings | None = None,
    keep: Sequence[str] | None = None,
    slice: str | None = None,
    group: str | None = None,
    lag: int | None = None,
    binning: Mapping[str, Any] | None = None,
    deposit: Mapping[str, Any] | None = None,
    coarsen: Coarsening | None = None,
    probe: ArrayLike | None = None,
    track: str | Mapping[str, Any] | None = None,
) -> Chain:
    """Checks and fuses operators, each `std:NAME`, a file or source text.

    The keywords mean what they do in ds.toml.
    """
    reductions = spell_reductions(
        operators, binning=binning, deposit=deposit, coarsen=coarsen, probe=probe, track=track
    )
    with as_files(operators) as spellings:
        return Chain(
            {
                "operators": spellings,
                "inline": [i for i, operator in enumerate(operators) if is_source(operator)],
                "params": assignments(params or {}),
                "bind": {name: as_list(fields) for name, fields in (bind or {}).items()},
                "keep": None if keep is None else as_list(keep),
                "slice": slice,
                "group": group,
                "lag": lag,
                "reduction": "".join(f"{key} = {value}\n" for key, value in reductions.items()),
            }
        )
