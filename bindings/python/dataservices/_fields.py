"""Describes NumPy's arrays as the C API takes them, in place wherever their layout allows."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._dlpack import DeviceArray, on_device
from ._native import MAX_DIMS, Error, int64

# In the order of ds_type.
DTYPES = [np.dtype(t) for t in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 S1".split()]  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Grid:
    """This rank's patch of a grid of that `shape`; by default, the whole of one.

    `data` includes the ghosts: a width, or for each dimension a width or a (below, above).
    """

    data: ArrayLike
    _: KW_ONLY
    shape: ArrayLike | None = None
    offset: ArrayLike | None = None
    ghosts: ArrayLike | Sequence[int | tuple[int, int]] = 0


@dataclass(frozen=True, eq=False)
class Array:
    """Values with a length of their own, which are stored flat and which no operator reads."""

    data: ArrayLike


class StoredFields(Mapping[str, NDArray[Any]]):
    """Fields that know their kind, which their shape does not tell."""

    attrs: dict[str, Any]

    @abstractmethod
    def kind(self, name: str) -> str: ...

    @abstractmethod
    def had_ghosts(self, name: str) -> bool: ...

    @abstractmethod
    def _patches_among_holes(self, name: str) -> list[tuple[range, ...]] | None:
        """None unless the field reads as a masked array."""


Fields = Mapping[str, ArrayLike | Array | Grid | Sequence[Grid]] | NDArray[np.void]
Attributes = Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Put:
    name: str
    kind: Literal["records", "grid", "array", "attribute"]
    memory: NDArray[Any]
    count: int = 0
    components: int = 1
    stride: int = 0
    # Of a grid, for each dimension: its extent, offset, count, and ghosts below and above.
    axes: Sequence[tuple[int, ...]] = ()

    @property
    def type(self) -> int:
        return DTYPES.index(self.memory.dtype)

    @property
    def address(self) -> int:
        return self.memory.ctypes.data


def _numbers(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        raise Error(f"{name!r} is a masked array; say what the gaps are, with its filled()")
    device = on_device(name, value)
    array = np.asarray(value) if device is None else device
    if array.dtype == bool:
        return array.view("u1")
    native = array.dtype.newbyteorder("=")
    if native not in DTYPES:
        hint = "; put its real and imag, which are not copied" if native.kind == "c" else ""
        raise Error(f"{name!r} has the type {array.dtype}, which cannot be stored{hint}")
    return array.astype(native, copy=False)


def _packed(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, DeviceArray):
        return np.ascontiguousarray(array)
    if not array.flags.c_contiguous:
        raise Error(f"{name!r} is on a GPU and is not contiguous; put a contiguous copy of it")
    return array if array.ndim else array.reshape(1)


def _records(name: str, array: NDArray[Any]) -> Put:
    components = math.prod(array.shape[1:])
    is_in_place = len(array) > 1 and array[:1].flags.c_contiguous
    if is_in_place and array.strides[0] >= components * array.itemsize:
        return Put(name, "records", array, len(array), components, array.strides[0])
    return Put(name, "records", _packed(name, array), len(array), components)


def _listed(value: Any, repeats: int) -> list[Any]:
    return list(value) if np.iterable(value) else [value] * repeats


def _patch(name: str, grid: Grid) -> Put:
    array = _packed(name, _numbers(name, grid.data))
    widths = [_listed(each, 2) for each in _listed(grid.ghosts, array.ndim)]
    counts = [extent - sum(width) for extent, width in zip(array.shape, widths)]
    shape = counts if grid.shape is None else _listed(grid.shape, 1)
    offset = [0] * array.ndim if grid.offset is None else _listed(grid.offset, 1)
    if array.ndim > MAX_DIMS:
        raise Error(f"the grid {name!r} has {array.ndim} dimensions; it may have {MAX_DIMS}")
    if {len(widths), len(shape), len(offset)} != {array.ndim} or {*map(len, widths)} != {2}:
        raise Error(
            f"the grid {name!r} has {array.ndim} dimensions, and needs a shape, "
            "an offset and ghosts for each"
        )
    if any(count < 0 for count in counts):
        raise Error(f"the grid {name!r} has more ghosts than cells; its data must include them")
    axes = [(*axis, *width) for *axis, width in zip(shape, offset, counts, widths)]
    return Put(name, "grid", array, axes=[tuple(int64(n).value for n in axis) for axis in axes])


def _field(name: str, value: Any, axes: Sequence[str] = ()) -> Iterator[Put]:
    if not isinstance(name, str):
        raise Error(f"a field's name must be text, not {name!r}")
    if isinstance(value, Grid):
        yield _patch(name, value)
    elif isinstance(value, Array):
        flat = _packed(name, _numbers(name, value.data)).ravel()
        yield Put(name, "array", flat, flat.size)
    elif isinstance(value, list | tuple) and (not value or isinstance(value[0], Grid)):
        # An empty list has no type, and is what a rank with no patches gives.
        yield from (_patch(name, each) for each in value)
    elif (array := _numbers(name, value)).ndim == 0:
        raise Error(f"{name!r} is one value, and so belongs among the attributes")
    else:
        yield (
            _records(name, array)
            if array.ndim <= 2 and array.ndim != len(axes)
            else _patch(name, Grid(array))
        )


def _stored(name: str, fields: StoredFields) -> Iterator[Put]:
    array, patches = np.asarray(fields[name]), fields._patches_among_holes(name)
    if patches is None:
        forms = {"records": array, "grid": Grid(array), "array": Array(array)}
        yield from _field(name, forms[fields.kind(name)])
    for patch in patches or []:
        cells = array[tuple(slice(axis.start, axis.stop) for axis in patch)]
        offset = [axis.start for axis in patch] + [0] * (array.ndim - len(patch))
        yield _patch(name, Grid(cells, shape=array.shape, offset=offset))


def named_axes(attrs: Attributes | None) -> dict[str, list[str]]:
    """The `dimensions` of each field that has that attribute."""
    return {
        name.removesuffix("/dimensions"): text.replace(",", " ").split()
        for name, text in (attrs or {}).items()
        if isinstance(text, str) and str(name).endswith("/dimensions")
    }


def attribute_value(values: NDArray[Any]) -> Any:
    if values.dtype.kind == "S":
        # HDF5 has no empty string, and stores a null for one.
        return values.tobytes().rstrip(b"\0").decode(errors="surrogateescape")
    return values[0] if len(values) == 1 else values


def describe(
    fields: Fields, attrs: Attributes | None, earlier_axes: Mapping[str, list[str]] | None = None
) -> list[Put]:
    """An array whose axes are named, here or earlier, is a grid, and so is each axis."""
    axes = {**(earlier_axes or {}), **named_axes(attrs)}
    puts: list[Put] = []
    if isinstance(fields, np.ndarray):
        if not fields.dtype.names or fields.ndim != 1:
            raise Error("fields need names: give a dict, or a structured array of one dimension")
        puts += (_records(name, _numbers(name, fields[name])) for name in fields.dtype.names)
    elif isinstance(fields, StoredFields):
        for name in fields:
            puts += _stored(name, fields)
        # Packed values mean nothing without them.
        own = {name: value for name, value in fields.attrs.items() if "/" in name}
        attrs = {**own, **(attrs or {})}
    else:
        for name, value in fields.items():
            puts += _field(name, value, axes.get(name, ()))
        # Particles may have an `x` too, so it is the length that tells.
        extents = {
            (name, axis[0]) for put in puts for name, axis in zip(axes.get(put.name, ()), put.axes)
        }
        puts = [
            _patch(put.name, Grid(put.memory))
            if put.kind == "records" and put.memory.ndim == 1 and (put.name, put.count) in extents
            else put
            for put in puts
        ]
    for name, value in (attrs or {}).items():
        if isinstance(value, str):
            value = value.encode(errors="surrogateescape")
        array = np.frombuffer(value, "S1") if isinstance(value, bytes) else _numbers(name, value)
        puts.append(Put(name, "attribute", _packed(name, array).ravel(), array.size))
    return puts


def assignments(params: Mapping[str, ArrayLike]) -> list[str]:
    """As `-D` takes them: NAME=VALUE, in TOML."""

    def spell(value: Any) -> str:
        if isinstance(value, list):
            return "[" + ", ".join(map(spell, value)) + "]"
        return repr(value).lower()

    arrays = {name: np.asarray(value) for name, value in params.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise Error(f"the param {name!r} must be numbers, not {params[name]!r}")
    return [f"{name}={spell(array.tolist())}" for name, array in arrays.items()]
