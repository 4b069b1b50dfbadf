"""A service's steps as arrays whose first axis is time, for the xarray backend."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._fields import DTYPES
from ._native import Error
from ._reading import Reader, Step

ENCODING = "_FillValue", "missing_value", "scale_factor", "add_offset", "unitSI"


def owners(name: str) -> list[str]:
    """What comes before the attributes of a field, of each group above it, and of the step."""
    parts = name.split("/")
    return ["".join(part + "/" for part in parts[:end]) for end in range(len(parts), -1, -1)]


def meaning(step: Step, name: str, *box: slice) -> NDArray[np.float64]:
    """What an operator would read: unpacked, in SI units, and NaN where it is missing."""
    stored = step.read(name, *box) if name in step else np.asarray(step.attrs[f"{name}/value"])
    given = {leaf: step.attrs.get(f"{name}/{leaf}") for leaf in ENCODING}
    missing = np.ma.getmaskarray(stored)  # type: ignore[no-untyped-call, unused-ignore]
    stored = np.asarray(stored)
    for marks in given["_FillValue"], given["missing_value"]:
        if marks is not None:
            missing = missing | np.isin(stored, np.asarray(marks).astype(stored.dtype))
    values = stored.astype(np.float64)
    if stored.dtype.kind in "iu" and (np.abs(values[~missing]) >= 2**53).any():
        raise Error(f"{name!r} has integers that NaN leaves no room for; use mask_and_scale=False")
    for leaf, operation in zip(ENCODING[2:], (np.multiply, np.add, np.multiply)):
        if (number := given[leaf]) is not None:
            values = operation(values, number)
    offset = f"/{name}".replace("/position/", "/positionOffset/")[1:]
    has_offset = offset != name and (offset in step or f"{offset}/value" in step.attrs)
    if has_offset and given["unitSI"] is not None:
        values = values + meaning(step, offset, *box)
    return np.where(missing, np.nan, values)


@dataclass
class Axis:
    label: str
    places: NDArray[Any] | None = None
    field: str = ""  # The one that has its coordinates.


def grid_axes(step: Step, name: str) -> list[Axis]:
    """By the rules of docs/other-tools.md."""
    shape, cut = step.shape(name), step._cut(name)

    def nearest(leaf: str) -> list[Any]:
        names = (each + leaf for each in owners(name)[:-1])
        return [step.attrs[each] for each in names if each in step.attrs][:1]

    def per_axis(given: Any, count: int, usual: int) -> NDArray[Any]:
        values = np.ravel(given)
        if usual == 1 and len(values) == 1:
            return values.repeat(count)
        return values[-count:] if len(values) >= count else np.full(count, usual)

    labels = [f"dim{d}" for d in range(len(cut) - 3)] + ["z", "y", "x"][-len(cut) :]
    kept = [d for d, each in enumerate(cut) if each is not None] or [0]
    named = "".join(map(str, nearest("dimensions"))).replace(",", " ").split()
    labels = named if len(named) == len(shape) else [labels[d] for d in kept]
    # The step's are those of the grid before any slice, and a field's own are those after it.
    spans = [cut[d] or range(1) for d in kept]
    spacing = per_axis(step.attrs.get("spacing", []), len(cut), 1)[kept]
    origin = per_axis(step.attrs.get("origin", []), len(cut), 0)[kept]
    origin = origin + spacing * [span.start for span in spans]
    spacing = spacing * [span.step for span in spans]
    if nearest("origin"):
        origin = per_axis(nearest("origin"), len(shape), 0)
    if nearest("spacing"):
        spacing = per_axis(nearest("spacing"), len(shape), 1)
    axes = []
    for label, count, first, pitch in zip(labels, shape, origin, spacing):
        places = first + pitch * np.arange(count)
        fields = [each + label for each in owners(name)[1:] if each + label in step]
        field = next((each for each in fields if step.shape(each) == (count,)), "")
        if field and step.kind(field) == "grid":
            is_plain = not any(f"{field}/{leaf}" in step.attrs for leaf in ENCODING)
            axes.append(Axis(label, step[field] if is_plain else meaning(step, field), field))
        else:
            is_placed = any(nearest(leaf) or leaf in step.attrs for leaf in ("origin", "spacing"))
            has_places = label != "component" and (
                is_placed or label not in set(named) - set("xyz")
            )
            axes.append(Axis(label, places if has_places else None))
    return axes


def axes_of(step: Step, name: str) -> list[Axis]:
    if step.kind(name) == "grid":
        is_axis = len(step.shape(name)) == 1 and f"{name}/dimensions" not in step.attrs
        leaf = name.rpartition("/")[2]
        named = (str(text) for key, text in step.attrs.items() if key.endswith("dimensions"))
        if is_axis and any(leaf in text.split() for text in named):
            return [Axis(leaf, field=name)]
        return grid_axes(step, name)
    group, slash, _ = name.partition("/")
    if step.kind(name) == "array":
        return [Axis(f"{name}_index")]
    # Records that are in no group may have vectors, such as `position/x`.
    members = {each.partition("/")[2] for each in step if each.startswith(f"{group}/")}
    return [Axis(f"{group}/record" if slash and not members <= set("xyzrt") else "record")]


class Timeline:
    """Describes every step, and reads none of their fields but coordinates."""

    def __init__(self, folder: Path, group: str) -> None:
        self.folder = folder
        reader = Reader(folder.parent, folder.name)
        self.steps = reader.steps
        # Each by its name, and then by the place of a step that has it.
        self.shapes: dict[str, dict[int, tuple[int, ...]]] = defaultdict(dict)
        self.axes: dict[str, dict[int, list[Axis]]] = defaultdict(dict)
        self.attrs: dict[str, dict[int, Any]] = defaultdict(dict)
        self.features: dict[str, dict[int, Any]] = defaultdict(dict)
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self.has_holes: set[str] = set()
        known: dict[bytes, NDArray[Any]] = {}
        for place, step in enumerate(reader):
            with step:
                for name, value in step.attrs.items():
                    self.attrs[name][place] = value
                for feature, statistics in step.features.items():
                    for statistic, value in statistics.items():
                        self.features[f"{feature}_{statistic}"][place] = value
                for name in step:
                    if name.startswith(group):
                        self._describe(step, name, place, known)

    def _describe(
        self, step: Step, name: str, place: int, known: dict[bytes, NDArray[Any]]
    ) -> None:
        field, axes = step._fields[name], axes_of(step, name)
        for axis in axes:
            if axis.places is not None:
                key = axis.places.dtype.char.encode() + axis.places.tobytes()
                axis.places = known.setdefault(key, axis.places)
        components = [field.components] * (field.components > 1)
        self.axes[name][place] = axes + [Axis(f"component{count}") for count in components]
        self.shapes[name][place] = (*step.shape(name), *components)
        dtype = DTYPES[field.type]
        self.dtypes[name] = np.result_type(dtype, self.dtypes.get(name, dtype))
        if step._patches_among_holes(name) is not None:
            self.has_holes.add(name)


def stacked(values: dict[int, Any], steps: int) -> NDArray[Any]:
    """Padded with NaN where a step has fewer values, or none."""
    arrays = {place: np.asarray(value) for place, value in values.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(arrays) == steps and len(shapes) == 1:
        return np.stack(list(arrays.values()))
    if len({len(shape) for shape in shapes}) > 1:
        return stacked({place: array.ravel() for place, array in arrays.items()}, steps)
    padded = np.full((steps, *map(max, zip(*shapes))), np.nan)
    for place, array in arrays.items():
        corner: tuple[Any, ...] = place, *map(slice, array.shape)
        padded[corner] = array
    return padded
