# A stager that lives, but whose disk takes nothing: `when_full` holds, and so do the bounds.

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from faults import Fault
from harness import assert_fields, atoms, wait_until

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


@pytest.mark.parametrize(
    "when_full, transport",
    [("spill", "shm"), ("spill", "fabric"), ("wait", "fabric"), ("drop", "shm")],
)
def test_a_stalled_disk(job, when_full, transport):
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


def large_columns():
    return {"x": np.arange(30e6)}


def write_large(tap):
    tap.write(0, large_columns())


def test_a_large_block_that_takes_longer_than_the_timeout_to_write_is_waited_for(job):
    job.configure("tap.timeout = '2s'\nsync = false")
    fault = Fault(job, "pwrite", "slow", path=".draft", once=True)
    said = job.command(*fault.env, "ds", "run", "--", *job.application(write_large, ranks=1))
    assert fault.hits() == 1 and "logs" not in said, said
    assert_fields(job.step("atoms", 0), large_columns())
    job.path("atoms", 0).unlink()


def attributes(step):
    return {f"a{i}": np.full(7500, step + i / 16) for i in range(16)}


def heap_bytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def write_attributes(tap):
    tap.write(0, atoms(0, 0, 1), attributes(0))
    tap.flush()
    tap.meet("attached")
    before, most = heap_bytes(), 0
    for step in range(1, 150):
        tap.write(step, atoms(0, step, 1), attributes(step))
        most = max(most, heap_bytes())
    Path("waiting").touch()

    def is_caught_up():
        nonlocal most
        most = max(most, heap_bytes())
        return Path("out/atoms/step-00000149.h5").exists()

    wait_until(is_caught_up, "the stager")
    Path("grown").write_text(str(most - before))


@pytest.mark.parametrize("number", [signal.SIGCONT, signal.SIGKILL])
def test_attributes_count_against_the_buffer(job, number):
    """They come to 144 MB. The stager is stopped meanwhile, and then goes on or is replaced."""
    job.configure("tap = { buffer = '16MiB', timeout = '100s' }\nsync = false")
    job.start(write_attributes, ranks=1)
    job.await_ranks("attached", 1)
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    job.release("attached")
    wait_until((job.folder / "waiting").exists, "the rank")
    os.kill(stager, number)
    assert job.finish().count("lost its stager") == (number == signal.SIGKILL)
    # A sanitizer holds on to what is freed.
    if "DS_TEST_SANITIZER" not in os.environ:
        assert int((job.folder / "grown").read_text()) < 2 * 16 * 2**20
    for step in range(150):
        stored = job.step("atoms", step).attrs
        assert all(np.array_equal(stored[name], value) for name, value in attributes(step).items())
