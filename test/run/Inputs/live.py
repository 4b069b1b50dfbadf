"""For tests of services whose steps are read from the stagers' memory."""

import subprocess
import sys
from contextlib import contextmanager

import dataservices as ds
import numpy as np
from harness import (
    BOX,
    DEADLINE_SECONDS,
    STEPS,
    in_box,
    wait_until,
    whole_step,
    write_steps,
)

LIVE = BOX + "store = 'memory'\n"
ONE = LIVE + "readers = 1\n"
IDS = "\n[service.ids]\ninput = 'atoms'\nkeep = ['id']\n"
OTHERS = IDS + "[service.whole]\ninput = 'atoms'\nstore = 'memory'\nreaders = 1\n"


def follow(reader, after=-1):
    return reader.follow(after, timeout=DEADLINE_SECONDS)


def assert_box(step):
    expected = in_box(whole_step(step.number))
    assert set(step) == set(expected)
    for name, array in expected.items():
        assert np.array_equal(step[name], array)
    return step.number


def filed(job, service="box"):
    return [int(path.stem[5:]) for path in sorted(job.out.glob(f"{service}/*.h5"))]


def write_and_wait(tap):
    write_steps(tap)
    tap.meet("written")


def await_steps(job, steps=STEPS, service="box"):
    reader = ds.Reader(job.out, service)
    wait_until(lambda: reader.steps == steps, "the steps")


READ_TWO = """
import dataservices as ds, pathlib, time
for step in ds.Reader("out", "box").follow():
    step["x"]
    if step.number == 5:
        pathlib.Path("stuck").touch()
        time.sleep(1000)
"""


@contextmanager
def stuck_reader(job):
    process = subprocess.Popen([sys.executable, "-c", READ_TWO], cwd=job.folder)
    try:
        wait_until((job.folder / "stuck").exists, "the reader")
        yield process
    finally:
        process.kill()
        process.wait()
