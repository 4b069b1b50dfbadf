# A Python stage starts once, and not for each step.

import os
import shutil
import signal
from pathlib import Path

import dataservices as ds
import numpy as np
import pytest
from harness import STEPS, wait_until, whole_step, write_steps

SCRIPT = """
import os, sys
import dataservices as ds
comm = None
if "mpi" in sys.argv:
    from mpi4py.MPI import COMM_WORLD as comm
open(f"started.{os.getpid()}", "x").close()

def analyse(step):
    if "fail" in sys.argv and step.number == 10 and not os.path.exists("failed"):
        open("failed", "x").close()
        raise ValueError("once")
    if "exit" in sys.argv:
        print("called for", step.number, flush=True)
        sys.exit()
    rank, ranks = (comm.rank, comm.size) if comm else (0, 1)
    ids = step["id"]
    return {"id": ids[len(ids) * rank // ranks : len(ids) * (rank + 1) // ranks]}

ds.run_stage(analyse, comm)
sys.exit(3 if "unsaved" in sys.argv else 0)
"""


def configure(job, argument="plain", keys="workers = 1"):
    (job.folder / "ids.py").write_text(SCRIPT)
    job.configure(
        f"[service.all]\ninput = 'atoms'\n[service.ids]\ninput = 'all'\n{keys}\n"
        f"program = ['/usr/bin/python3', 'ids.py', '{argument}']"
    )


def started(job):
    return [int(path.suffix[1:]) for path in job.folder.glob("started.*")]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def assert_stored(job):
    for step in STEPS:
        assert np.array_equal(job.step("ids", step)["id"], whole_step(step)["id"])
    wait_until(lambda: all(map(has_ended, started(job))), "the programs to end")


@pytest.mark.parametrize(
    "argument, keys, starts",
    [
        ("plain", "workers = 1", 1),
        ("mpi", "workers = 2\nmpi = true", 2),
        ("fail", "workers = 1", 2),
        ("{step}", "workers = 1", len(STEPS)),
    ],
)
def test_starts(job, argument, keys, starts):
    configure(job, argument, keys)
    job.run(write_steps)
    assert_stored(job)
    assert len(started(job)) == starts


def test_a_function_that_exits_is_called_once_for_each_step(job):
    configure(job, "exit")
    assert job.run(write_steps).count("called for") == len(STEPS)


def test_a_failure_after_the_last_step_is_reported(job):
    configure(job, "unsaved")
    assert "after the last step of 'ids'" in job.run(write_steps, status=1)
    assert_stored(job)
    job.command("ds", "recover", "out")


def write_with_a_pause(tap):
    for step in STEPS:
        tap.write(step, whole_step(step))
        if step == STEPS[1]:
            tap.meet("pause")


@pytest.mark.parametrize("victim", ["program", "worker"])
def test_a_death_between_steps(job, victim):
    configure(job)
    job.start(write_with_a_pause, ranks=1)
    job.await_step("ids", STEPS[1])
    (program,) = started(job)
    os.kill(program if victim == "program" else job.descendant("ds-stage-worker"), signal.SIGKILL)
    wait_until(lambda: has_ended(program), "the program to end")
    job.release("pause")
    job.finish()
    assert_stored(job)


def test_the_example_learns(job):
    shutil.copytree(Path(__file__).parents[2] / "examples/learning", job.folder, dirs_exist_ok=True)
    job.command(
        "env", f"PATH=/usr/bin:{os.environ['PATH']}", "ds", "run", "--", "heat", "16", "100", "10"
    )
    fields = [step["T"].ravel() for step in ds.Reader(job.out, "field")]
    *_, last = ds.Reader(job.out, "modes")
    assert last.attrs["seen"] == len(fields) >= 10
    assert np.allclose(last["weights"][:3], np.linalg.svd(fields, compute_uv=False)[:3], 1e-3)
