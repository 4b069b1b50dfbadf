"""Makes a script a stage of a pipeline."""

import os
from collections.abc import Callable

from ._fields import Attributes, Fields
from ._native import ERR_STATE, Communicator, Error
from ._reading import Reader, Step
from ._writing import Tap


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
                tap.open("stage").write(step.number, fields, {**attrs, "ds_inherits": 1})
