"""Makes a script a stage of a pipeline."""

import os
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from ._fields import Attributes, Fields, Put, describe
from ._native import ERR_STATE, Communicator, Error
from ._reading import Reader, Step
from ._writing import Tap

_MISSING = {"_FillValue", "missing_value"}
_GEOMETRY = {"dimensions", "origin", "spacing", "position", "timeOffset", "axisLabels", "dataOrder"}
_GEOMETRY |= {"geometry", "geometryParameters", "gridSpacing", "gridGlobalOffset", "gridUnitSI"}


def _with_groups(name: str) -> set[str]:
    return {name, *map(str, PurePosixPath(name).parents)} - {"."}


def _is_packed(step: Step, name: str) -> bool:
    offset = f"/{name}".replace("/position/", "/positionOffset/")[1:]
    plain = {"scale_factor": 1, "add_offset": 0, "unitSI": 1}
    return any(step.attrs.get(f"{name}/{leaf}", same) != same for leaf, same in plain.items()) or (
        offset != name and (offset in step or step.attrs.get(f"{offset}/value", 0) != 0)
    )


def _holds(step: Step, put: Put, leaf: str) -> bool:
    """Whether that attribute of the input's field is true of what was put in its place."""
    if leaf.removeprefix("uncut_") in _GEOMETRY:
        shape = tuple(axis[0] for axis in put.axes)
        return put.kind == step.kind(put.name) and shape in ((), step.shape(put.name))
    stored = step.read(put.name, slice(0)).dtype
    return put.memory.dtype == stored and (stored.kind != "f" or leaf in _MISSING)


def _passed_on(step: Step, fields: Fields, attrs: Attributes) -> dict[str, Any]:
    """The input's attributes, but for those that may no longer be true."""
    if fields is step:
        return step.attrs
    puts = {put.name: put for put in describe(fields, None) if put.name in step}
    for name, put in puts.items():
        is_said = f"{name}/scale_factor" in attrs or f"{name}/unitSI" in attrs
        was_real = step.read(name, slice(0)).dtype == put.memory.dtype
        if put.memory.dtype.kind == "f" and was_real and _is_packed(step, name) and not is_said:
            advice = "give its 'scale_factor' or 'unitSI' to say whether it still is"
            raise Error(f"{name!r} was packed; {advice}")
    gone = set[str]().union(*map(_with_groups, step)).difference(*map(_with_groups, puts))
    kept = {}
    for name, value in step.attrs.items():
        owner, _, leaf = name.rpartition("/")
        if (
            _holds(step, puts[owner], leaf)
            if owner in puts
            else gone.isdisjoint(_with_groups(owner))
        ):
            kept[name] = value
    return kept


def run_stage(
    analyse: Callable[[Step], Fields | tuple[Fields, Attributes] | None],
    comm: Communicator | None = None,
) -> None:
    """Calls `analyse` on the step that this program was started for, and stores what it returns.

    That is this rank's fields, or those and further attributes, or None for no file.
    """
    if not {"DS_INPUT", "DS_STEP"} <= set(os.environ):
        example = 'program = ["python3", "script.py"]'
        raise Error(f"this is a stage; name it in ds.toml, as in {example}", ERR_STATE)
    with Reader(None, os.environ["DS_INPUT"])[int(os.environ["DS_STEP"])] as step:
        result = analyse(step)
        if result is not None:
            fields, attrs = result if isinstance(result, tuple) else (result, {})
            with Tap(comm) as tap:
                tap.open("stage").write(
                    step.number, fields, {**_passed_on(step, fields, attrs), **attrs}
                )
