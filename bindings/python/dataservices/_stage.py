"""Makes a script a stage of a pipeline."""

import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ._fields import Attributes, Fields
from ._native import ERR_STATE, Communicator, Error
from ._reading import Reader, Step
from ._writing import Tap

Analysis = Callable[[Step], Fields | tuple[Fields, Attributes] | None]


def _analyse_step(analyse: Analysis, comm: Communicator | None) -> None:
    with Reader(None, os.environ["DS_INPUT"])[int(os.environ["DS_STEP"])] as step:
        result = analyse(step)
        if result is not None:
            fields, attrs = result if isinstance(result, tuple) else (result, {})
            with Tap(comm) as tap:
                tap.open("stage").write(step.number, fields, {**attrs, "ds_inherits": 1})


def _await_turn() -> dict[str, str]:
    """The next step's variables, if there is one. ResidentProgram.h has the other side."""
    with open(os.environ["DS_TURN"], "rb") as turn:
        Path(turn.name + ".done").touch()
        with suppress(OSError):
            fcntl.lockf(turn, fcntl.LOCK_SH)
        text, whole, _ = os.fsdecode(turn.read()).partition("\0\0")
    return dict(each.split("=", 1) for each in text.split("\0")) if whole else {}


def run_stage(analyse: Analysis, comm: Communicator | None = None) -> None:
    """Calls `analyse` on each step that this worker is given, and stores what it returns.

    That is this rank's fields, or those and further attributes, or None for no file.
    """
    if not {"DS_INPUT", "DS_STEP"} <= set(os.environ):
        example = 'program = ["python3", "script.py"]'
        raise Error(f"this is a stage; name it in ds.toml, as in {example}", ERR_STATE)
    # With no communicator, a rank cannot tell when the others are done.
    stays = os.environ.get("DS_STAY") in (("alone",) if comm is None else ("alone", "launched"))
    while True:
        try:
            _analyse_step(analyse, comm)
        except SystemExit as leaving:
            # Or the step would be taken for one that it never got.
            if stays and comm is None and not leaving.code:
                Path(os.environ["DS_TURN"] + ".done").touch()
            raise
        if not stays:
            return
        sys.stdout.flush()
        if comm is None:
            variables = _await_turn()
        else:
            comm.allgather(None)
            variables = comm.allgather(_await_turn() if comm.Get_rank() == 0 else {})[0]
        if not variables:
            return
        os.environ.update(variables)
