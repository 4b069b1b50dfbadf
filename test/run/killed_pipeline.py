# A job with stages is killed at a call that changes its folder, and recovery finishes it.

import shutil

import h5py
import numpy as np
import pytest
from faults import CHANGES, Fault, kill_job, kill_points
from harness import STEPS, wait_until, where, write_and_flush
from stages import ALL, assert_steps, marks, plugin, scaled

JOIN_AND_SORT = """
[service.both]
input = ["a", "b"]
store = false

[service.sorted]
input = "both"
keep = ["id", "a", "b"]
sort = { by = ["id"], descending = true }
"""


def expected(step):
    fields = scaled(step, a=1, b=2)
    return where({name: fields[name] for name in ("id", "a", "b")}, np.argsort(-fields["id"]))


def assert_recovers(job):
    job.spawn("ds", "recover", "out")
    assert job.process.wait() == bool(job.logs())
    steps = [s for s in STEPS if job.path("all", s).exists() and is_complete(job, s)]
    assert all(s in steps for s in STEPS if len(list(job.folder.glob(f"flushed.{s}.*"))) == 2)
    assert_steps(job, "sorted", expected, steps)
    left = [path for path in job.out.glob("[!.]*/*") if path.parent.name not in ("all", "sorted")]
    assert not left and not marks(job), left


def is_complete(job, step):
    with h5py.File(job.path("all", step)) as file:
        return file.attrs["complete"]


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'\n"])
def test_sigkill(job, setting):
    unstored = "store = false"
    stages = plugin(job, "a", "all", unstored) + plugin(job, "b", "all", unstored, factor=2)
    job.configure(setting + ALL + stages + JOIN_AND_SORT)
    command = [f"TMPDIR={job.folder}", "ds", "run", "--", *job.application(write_and_flush)]
    count = Fault(job, CHANGES, "stall", after=10**6)
    job.command(*count.env, *command)
    assert_steps(job, "sorted", expected, STEPS)
    for point in kill_points(count.calls(), 4):
        shutil.rmtree(job.out, ignore_errors=True)
        for file in job.folder.glob("flushed.*"):
            file.unlink()
        print("killed at call", point)
        fault = Fault(job, CHANGES, "stall", after=point)
        job.spawn(*fault.env, *command)
        wait_until(lambda f=fault: f.hits() or job.process.poll() is not None, "the point")
        kill_job(job)
        if (job.out / ".ds").exists():
            assert_recovers(job)
