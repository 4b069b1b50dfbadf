# A block several times larger than the stager's `memory` is never resident whole.

import re
from pathlib import Path

import numpy as np
import pytest
from harness import BOX, Patch, assert_fields, atoms, in_box, speed

RECORDS = 4_000_000  # 224 MB
MEMORY_BYTES = 16 << 20
# For pieces on their way through, whatever the block's size.
ALLOWANCE_BYTES = 64 << 20

SERVICES = (
    BOX
    + """place = "stager"
[service.speeds]
input = "atoms"
operators = ["std:tails"]
params = { fraction = 0.9 }
lag = 1
place = "stager"
[service.whole]
input = "atoms"
"""
)

SLICED = """
[service.rows]
input = "atoms"
slice = "::2, :"
place = "stager"
"""


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def grid(rows):
    return np.arange(rows * 4000, dtype="f8").reshape(rows, 4000)


def write_small_then_large(tap, small, large):
    for step, (name, fields) in enumerate([("small", small), ("large", large)]):
        tap.write(step, fields)
        tap.flush()
        tap.meet(name)


def write_records(tap):
    write_small_then_large(tap, atoms(0, 0), atoms(0, 1, RECORDS))


def write_grid(tap):
    write_small_then_large(tap, {"T": Patch(grid(2))}, {"T": Patch(grid(7000))})


def run_within_memory(job, ranks_body, transport, services, stagers=1):
    job.configure(
        f"sync = false\ntap.buffer = '2GiB'\ntap.timeout = '100s'\n"
        f"[staging]\ntransport = '{transport}'\nmemory = {MEMORY_BYTES}\n"
        f"stagers = {stagers}\n{services}"
    )
    job.start(ranks_body, ranks=1)
    peaks = []
    for name in "small", "large":
        job.await_ranks(name, ranks=1)
        peaks.append(max(map(peak_bytes, job.descendants("ds-stager"))))
        job.release(name)
    said = job.finish()
    assert "warning" not in said and "spilled" not in said, said
    assert peaks[1] - peaks[0] < MEMORY_BYTES + ALLOWANCE_BYTES, peaks
    assert not job.logs() and not list(job.out.glob(".ds/**/scratch*"))


@pytest.mark.parametrize("transport, stagers", [("shm", 1), ("fabric", 1), ("fabric", 2)])
def test_records_with_operators_in_the_stager(job, transport, stagers):
    run_within_memory(job, write_records, transport, SERVICES, stagers)
    fields = atoms(0, 1, RECORDS)
    assert_fields(job.step("whole", 1), fields)
    assert_fields(job.step("box", 1), in_box(fields))
    speeds = job.step("speeds", 1)
    kept = speed(fields) >= speeds["ds/operators/tails/params/cut"][()]
    assert kept.mean() > 0.5
    assert_fields(speeds, {name: a[kept] for name, a in {**fields, "speed": speed(fields)}.items()})


def test_a_sliced_grid(job):
    run_within_memory(job, write_grid, "fabric", SLICED)
    assert_fields(job.step("rows", 1), {"T": grid(7000)[::2]})
