"""Changes and watches a running job, through the `ds` command."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._fields import assignments
from ._native import Error, StrPath, installed
from ._operators import Bindings, Coarsening, as_files, as_list, spell_reductions


class Job:
    """The job that is writing to an output folder.

    A change returns once the ranks have agreed on it, and says from which output it holds.
    """

    def __init__(self, output: StrPath) -> None:
        self.output = os.path.abspath(output)

    def _run(self, command: str, *words: str, options: Sequence[str] = ()) -> str:
        done = subprocess.run(
            [installed("bin/ds"), command, *options, "--", self.output, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode != 0:
            raise Error(done.stderr.strip().removeprefix("ds: error: "))
        return done.stdout.strip()

    def push(
        self,
        service: str,
        *operators: StrPath,
        input: str | None = None,
        params: Mapping[str, ArrayLike] | None = None,
        bind: Bindings | None = None,
        keep: Sequence[str] | None = None,
        slice: str | None = None,
        group: str | None = None,
        binning: Mapping[str, Any] | None = None,
        deposit: Mapping[str, Any] | None = None,
        coarsen: Coarsening | None = None,
        probe: ArrayLike | None = None,
        window: Mapping[str, Any] | None = None,
        track: str | Mapping[str, Any] | None = None,
        place: str | None = None,
        every: int | None = None,
        paused: bool = False,
    ) -> str:
        """Adds a service, or replaces its operators: each `std:NAME`, a file or source text."""
        settings = {"input": input, "slice": slice, "group": group, "place": place, "every": every}
        settings |= spell_reductions(
            operators,
            binning=binning,
            deposit=deposit,
            coarsen=coarsen,
            probe=probe,
            window=window,
            track=track,
        )
        options = [f"--{key}={value}" for key, value in settings.items() if value is not None]
        options += (f"-D{text}" for text in assignments(params or {}))
        options += (f"--bind={name}={','.join(as_list(to))}" for name, to in (bind or {}).items())
        options += (f"--keep={name}" for name in as_list(keep or []))
        with as_files(operators) as spellings:
            return self._run("push", service, *spellings, options=options + ["--paused"] * paused)

    def set(
        self, service: str, params: Mapping[str, ArrayLike] | None = None, /, **more: ArrayLike
    ) -> str:
        return self._run("set", service, *assignments({**(params or {}), **more}))

    def pause(self, service: str) -> str:
        return self._run("pause", service)

    def resume(self, service: str) -> str:
        return self._run("resume", service)

    def remove(self, service: str) -> str:
        return self._run("remove", service)

    def rollback(self, service: str) -> str:
        return self._run("rollback", service)

    def signal(self, event: str) -> str:
        return self._run("signal", event)

    def scale(self, service: str, workers: int | Literal["auto"]) -> str:
        return self._run("scale", service, str(workers))

    def status(self) -> dict[str, Any]:
        """What `ds status --json` prints."""
        return dict(json.loads(self._run("status", options=["--json"])))
