# A stager that lives, but whose disk takes nothing: `when_full` holds, and so do the bounds.
# RUN: %python %s %t

import json
import os
from contextlib import suppress
from pathlib import Path

from faults import Fault
from harness import assert_fields, atoms, cases, main, wait_until

STEPS, COUNT = 24, 40_000
BLOCK = COUNT * 56
BUFFER, MEMORY = int(4.5 * BLOCK), int(2.5 * BLOCK)


def buffer_bytes():
    """What the system says that the buffer occupies."""
    for file in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if "ds-buffer" in os.readlink(file):
                return 512 * file.stat().st_blocks


def write(tap):
    for step in range(STEPS):
        tap.write(step, atoms(0, step, COUNT))
        with open("held", "a") as held:
            print(buffer_bytes(), file=held)
    tap.meet("written")


@cases(("spill", "shm"), ("spill", "fabric"), ("wait", "fabric"), ("drop", "shm"))
def test_a_stalled_disk(job, case):
    when_full, transport = case
    job.configure(
        f"tap = {{ buffer = {BUFFER}, when_full = '{when_full}', timeout = '100s' }}\n"
        f"staging = {{ memory = {MEMORY}, transport = '{transport}' }}\nsync = false"
    )
    (job.folder / "held").touch()
    fault = Fault(job, "pwrite", "stall", path=".draft")
    job.spawn(*fault.env, "ds", "run", "--", *job.application(write, ranks=1))
    fault.await_hit()

    def held():
        return list(map(int, (job.folder / "held").read_text().split()))

    def has_all_offers():
        status = json.loads(job.command("ds", "status", "out", "--json"))
        queues = status["queues"]
        assert queues["used_bytes"] <= MEMORY
        return queues["used_bytes"] >= 2 * BLOCK and queues["blocks_to_pull"] == kept - 2

    kept = STEPS if when_full == "spill" else 4
    ended = 4 if when_full == "wait" else STEPS
    wait_until(lambda: len(held()) >= ended, "the rank")
    wait_until(has_all_offers, "the offers")
    assert len(held()) == ended
    assert bool(job.logs()) == (when_full == "spill")

    fault.turn(False)
    job.release("written")
    said = job.finish(status=when_full == "drop")
    assert 4 * BLOCK <= max(held()) <= BUFFER
    assert "lost its stager" not in said
    assert ("20 blocks through the taps' logs" in said) == (when_full == "spill"), said
    assert ("dropped:         20 blocks" in said) == (when_full == "drop"), said
    for step in range(STEPS):
        if when_full == "drop" and step >= 4:
            assert job.step("atoms", step, complete=0)["ds/missing_ranks"][...].tolist() == [0]
        else:
            assert_fields(job.step("atoms", step), atoms(0, step, COUNT))


main()
