"""`xarray.open_dataset("out/SERVICE", engine="dataservices")`. Only xarray imports this."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from ._native import Error
from ._reading import Reader
from ._timeline import ENCODING, Axis, Timeline, meaning, stacked

_GEOMETRY = "dimensions", "origin", "spacing"


def _is_steady(values: dict[int, Any]) -> bool:
    return len({np.asarray(value).tobytes() for value in values.values()}) == 1


class FieldArray(BackendArray):  # type: ignore[misc]
    """Holds no file open, so that it can be sent to another process."""

    def __init__(self, timeline: Timeline, name: str, shape: list[int], decodes: bool) -> None:
        self.folder, self.name = timeline.folder, name
        self.steps = {place: timeline.steps[place] for place in timeline.shapes[name]}
        self.shape = (len(timeline.steps), *shape)
        self.dtype = timeline.dtypes[name]
        shapes = timeline.shapes[name].values()
        is_padded = len(shapes) < self.shape[0] or set(shapes) != {self.shape[1:]}
        is_encoded = any(f"{name}/{leaf}" in timeline.attrs for leaf in ENCODING)
        needs_nan = self.dtype.kind in "iu" and (is_padded or name in timeline.has_holes)
        self.decodes = decodes and self.dtype.kind != "S" and (is_encoded or needs_nan)
        if self.decodes:
            self.dtype = np.dtype(np.float64)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
        picks = [range(extent)[each] for extent, each in zip(self.shape, key)]
        times, *spans = (range(each, each + 1) if isinstance(each, int) else each for each in picks)
        values = np.zeros((len(times), *map(len, spans)), self.dtype)
        if self.dtype.kind == "f":
            values[...] = np.nan
        reader = Reader(self.folder.parent, self.folder.name)
        for row, place in zip(values, times):
            if place in self.steps and row.size > 0:
                with reader[self.steps[place]] as step:
                    dims = len(step.shape(self.name))
                    box = [slice(span.start, span.stop) for span in spans[:dims]]
                    read = (
                        meaning(step, self.name, *box)
                        if self.decodes
                        else step.read(self.name, *box)
                    )
                within = [slice(None, None, span.step) for span in spans[:dims]]
                within += [slice(span.start, span.stop, span.step) for span in spans[dims:]]
                read = read[tuple(within)]
                row[tuple(map(slice, read.shape))] = read
        return values[tuple(0 if isinstance(each, int) else slice(None) for each in picks) + (...,)]


class DatasetMaker:
    def __init__(self, timeline: Timeline, group: str, decodes: bool) -> None:
        self.timeline, self.group, self.decodes = timeline, group, decodes
        self.count = len(timeline.steps)
        self.left = dict(timeline.attrs)
        self.variables: dict[str, Any] = {}
        self.coordinates: dict[str, Any] = {}
        self.dimensions: dict[tuple[Any, ...], str] = {}
        self.taken = {self._flat(name) for name in timeline.shapes} - set(
            map(self._flat, self._axes())
        )
        has_time = len(self.left.get("time", ())) == self.count and "time" not in self.taken
        self.clock = self._take("time" if has_time else "step")
        self.coordinates[self._take("step") if has_time else self.clock] = (
            self.clock,
            timeline.steps,
        )
        if has_time:
            times = stacked(self.left.pop("time"), self.count)
            self.coordinates[self.clock] = self.clock, times, self._attributes("time")

    def make(self) -> Any:
        axes = self._axes()
        for name in self.timeline.shapes:
            if name not in axes:
                self._add_field(name)
        attributes = {}
        for name, values in sorted(self.left.items()):
            first = next(iter(values.values()))
            if name not in self.left:
                continue
            if _is_steady(values) or any(
                isinstance(each, (str, bytes)) for each in values.values()
            ):
                attributes[self._flat(name)] = first
            else:
                self._add_table(self._flat(name), values, self._attributes(name))
        for name, values in self.timeline.features.items():
            self._add_table(name, values, {})
        return xarray.Dataset(self.variables, self.coordinates, attributes)

    def _axes(self) -> set[str]:
        """The fields that are another's coordinates."""
        return {
            axis.field
            for name, by_step in self.timeline.axes.items()
            for axes in by_step.values()
            for axis in axes
            if axis.field not in ("", name)
        }

    def _flat(self, name: str) -> str:
        return name.removeprefix(self.group).replace("/", "_")

    def _take(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self.taken:
            name = f"{wanted}_{(number := number + 1)}"
        self.taken.add(name)
        return name

    def _attributes(self, owner: str, is_decoded: bool = True) -> dict[str, Any]:
        own = {}
        for name, values in self.timeline.attrs.items():
            above, _, leaf = name.rpartition("/")
            if above == owner:
                self.left.pop(name, None)
                if leaf in ("units", "calendar") and not _is_steady(values):
                    raise Error(f"{name!r} is not the same in all steps")
                if leaf not in _GEOMETRY + ENCODING * is_decoded:
                    own[leaf] = next(iter(values.values()))
        return own

    def _add_table(self, wanted: str, values: dict[int, Any], attributes: dict[str, Any]) -> None:
        name, table = self._take(wanted), stacked(values, self.count)
        others = [self._take(f"{name}_index") for _ in table.shape[1:]]
        self.variables[name] = [self.clock, *others], table, attributes

    def _dimension(self, by_step: dict[int, Axis], lengths: dict[int, int]) -> str:
        """Fields share one if its coordinates are the same at each step."""
        first = next(iter(by_step.values()))
        places = {at: axis.places for at, axis in by_step.items() if axis.places is not None}
        is_steady = len(set(map(id, places.values()))) <= 1
        key = first.label, max(lengths.values()), id(first.places)
        whole_key: tuple[Any, ...] = key + tuple(map(id, () if is_steady else places.values()))
        if first.label.endswith("record"):
            whole_key += tuple(lengths.items())
        if whole_key in self.dimensions:
            return self.dimensions[whole_key]
        name = self._take(self._flat(first.field or first.label))
        attributes = self._attributes(first.field) if first.field else {}
        self.dimensions[whole_key] = name if is_steady else self._take(f"{name}_index")
        if not is_steady:
            dims = self.clock, self.dimensions[whole_key]
            self.coordinates[name] = dims, stacked(places, self.count), attributes
        elif places:
            self.coordinates[name] = name, first.places, attributes
        elif first.label.endswith("record"):
            counts = [lengths.get(place, 0) for place in range(self.count)]
            self.coordinates[self._take(f"{name}_count")] = self.clock, counts
        return self.dimensions[whole_key]

    def _add_field(self, name: str) -> None:
        shapes, axes = self.timeline.shapes[name], self.timeline.axes[name]
        if len(set(map(len, shapes.values()))) > 1:
            raise Error(f"the dimensions of {name!r} are not the same in all steps")
        dims, shape = [self.clock], list(map(max, zip(*shapes.values())))
        for d in range(len(shape)):
            by_step = {place: each[d] for place, each in axes.items()}
            dims.append(self._dimension(by_step, {at: each[d] for at, each in shapes.items()}))
        array = FieldArray(self.timeline, name, shape, self.decodes)
        attributes = self._attributes(name, array.decodes)
        if array.decodes and "compression_error" in attributes:
            for leaf in "scale_factor", "unitSI":
                factors = self.timeline.attrs.get(f"{name}/{leaf}", {0: 1}).values()
                attributes["compression_error"] *= max(map(abs, factors))
        # The components of a vector have its units.
        if (vector := name.rpartition("/")[0]) and f"{vector}/units" in self.timeline.attrs:
            attributes.setdefault(
                "units", next(iter(self.timeline.attrs[f"{vector}/units"].values()))
            )
        variable = xarray.Variable(dims, indexing.LazilyIndexedArray(array), attributes)
        variable.encoding["preferred_chunks"] = {self.clock: 1}
        flat = self._flat(name)
        self.variables[self._take(flat) if flat in self.variables else flat] = variable


class Backend(BackendEntrypoint):  # type: ignore[misc]
    description = "A service of a Data Services output folder, as one time series"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        mask_and_scale: bool = True,
        decode_times: bool = True,
    ) -> Any:
        prefix = group.strip("/") + "/" if group else ""
        timeline = Timeline(Path(filename_or_obj).absolute(), prefix)
        if not timeline.steps:
            raise Error(f"{str(filename_or_obj)!r} has no steps; name a service, as in out/NAME")
        if prefix and not timeline.shapes:
            raise Error(f"{str(filename_or_obj)!r} has no group {group!r}")
        dataset = DatasetMaker(timeline, prefix, mask_and_scale).make()
        dataset = dataset.drop_vars(drop_variables or [], errors="ignore")
        options = {"mask_and_scale": False, "concat_characters": False, "decode_timedelta": False}
        return xarray.decode_cf(dataset, decode_times=decode_times, **options)
