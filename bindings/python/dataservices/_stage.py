"""Makes a script a stage of a pipeline."""

import os
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ._fields import Attributes, Fields, Put, describe
from ._native import ERR_STATE, Communicator, Error
from ._reading import Reader, Step
from ._writing import Tap


def _with_groups(name: str) -> set[str]:
    return {name, *map(str, PurePosixPath(name).parents)} - {"."}


def _is_from(step: Step, put: Put) -> bool:
    """Whether it has only values of the input's field, and a grid's shape too."""
    given = np.asarray(step[put.name])
    shape = tuple(axis[0] for axis in put.axes)
    if put.memory.dtype != given.dtype or (put.kind == "grid" and shape != given.shape):
        return False
    bits = f"u{given.itemsize}"
    return put.memory.size > 0 and bool(np.isin(put.memory.view(bits), given.view(bits)).all())


def _passed_on(step: Step, fields: Fields) -> dict[str, Any]:
    """The input's attributes, but for those that may no longer be true."""
    owners = {name.rpartition("/")[0] for name in step.attrs}
    puts = [put for put in describe(fields, None) if put.name in step]
    changed = {put.name for put in puts if put.name in owners and not _is_from(step, put)}
    gone = changed.union(*map(_with_groups, step)).difference(
        *(_with_groups(put.name) - changed for put in puts)
    )
    return {
        name: value
        for name, value in step.attrs.items()
        if gone.isdisjoint(_with_groups(name) - {name})
    }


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
                tap.open("stage").write(step.number, fields, {**_passed_on(step, fields), **attrs})
