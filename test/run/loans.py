# ds_alloc: fields that are filled in the tap's buffer.

import ctypes
import os
import signal
from pathlib import Path

import dataservices as ds
import numpy as np
import pytest
from harness import BOX, Patch, assert_fields, atoms, call, in_box, joined, wait_until, write_steps

WHOLE = "[service.atoms]\ninput = 'atoms'\n"
GRID = np.arange(20.0 * 30).reshape(20, 30)


def borrow(tap, *arrays):
    """Copies of the arrays, one after another in a single loan."""
    memory, size = ctypes.c_void_p(), sum(array.nbytes for array in arrays)
    call("ds_alloc", tap.stream, ctypes.c_size_t(size), ctypes.byref(memory))
    assert memory.value % 64 == 0
    rest = np.frombuffer((ctypes.c_byte * size).from_address(memory.value), "u1")
    for array in arrays:
        copy = rest[: array.nbytes].view(array.dtype).reshape(array.shape)
        copy[...] = array
        rest = rest[array.nbytes :]
        yield copy


def write_lent(tap, steps=range(12)):
    for step in steps:
        fields = atoms(tap.rank, step)
        fields["id"], fields["x"] = borrow(tap, fields["id"], fields["x"])
        halves = [
            Patch(GRID + step, np.s_[10 * tap.rank : 10 * tap.rank + 10, x : x + 15], 1)
            for x in (0, 15)
        ]
        halves = [
            ds.Grid(lent, shape=half.shape, offset=half.offset, ghosts=half.ghosts)
            for half, lent in zip(halves, borrow(tap, *(half.data for half in halves)))
        ]
        (fields["v"],) = borrow(tap, np.pad(fields["v"], ((0, 0), (0, 1))))
        fields["v"] = fields["v"][:, :3]
        list(borrow(tap, np.zeros(step)))
        tap.write(step, fields | {"T": halves})


def assert_steps(job):
    for step in range(12):
        fields = joined([atoms(0, step), atoms(1, step)])
        assert_fields(job.step("atoms", step), fields | {"T": GRID + step})
        assert_fields(job.step("box", step), in_box(fields) | {"T": GRID + step})
    assert "warning" not in job.command("ds", "verify", "out")


@pytest.mark.parametrize(
    "setting",
    [
        "",
        "staging.transport = 'fabric'",
        "tap.buffer = '100kB'",
        "tap = { buffer = '600kB', when_full = 'wait' }",
        "tap.method = 'log'",
    ],
)
def test_lent_fields_arrive(job, setting):
    job.configure(setting + BOX + WHOLE)
    job.run(write_lent)
    assert_steps(job)


def lose_the_stager(tap):
    tap.meet("before")
    write_lent(tap, range(6))
    tap.meet("held")
    write_lent(tap, range(6, 12))


def test_lent_blocks_outlive_the_stager(job):
    job.configure("tap.timeout = '2s'" + BOX + "place = 'stager'\n" + WHOLE)
    job.start(lose_the_stager)
    job.await_ranks("before")
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    job.release("before")
    job.await_ranks("held")
    os.kill(stager, signal.SIGKILL)
    job.release("held")
    job.finish()
    assert_steps(job)


def write_structs(tap):
    for step in range(4):
        (both,) = borrow(tap, np.full((200_000, 2), step))
        tap.write(step, {"a": both[:, 0], "b": both[:, 1]})
        tap.flush()


def test_a_loan_that_leaves_no_room_for_its_copy_is_not_dropped(job):
    job.configure("tap = { buffer = '5MB', when_full = 'drop' }")
    job.run(write_structs, ranks=1)
    for step in range(4):
        assert_fields(job.step("atoms", step), dict.fromkeys("ab", np.full(200_000, step)))


def write_less_and_less(tap):
    (lent,) = borrow(tap, np.zeros((1 << 20, 3)))
    tap.write(0, {"x": lent})
    tap.flush()
    assert shared_bytes() > 24e6
    for step in range(1, 8):
        tap.write(step, {"x": np.ones((1 << 20, 3))})
        tap.flush()
    wait_until(lambda: shared_bytes() < 1e6, "the pages to be given back")


def test_memory_that_one_step_needed_is_given_back(job):
    job.configure("sync = false" + BOX)
    job.run(write_less_and_less, ranks=1)
    assert [len(job.step("box", step)["x"]) for step in (0, 7)] == [1 << 20, 0]


def test_a_kernel_that_cannot_be_made_is_reported(job):
    job.configure(BOX)
    said = job.command("ds", "run", "--", "env", "DS_CPU=bogus", *job.application(write_steps))
    assert "warning" in said and "bogus" in said
    assert_fields(job.step("box", 5), in_box(joined([atoms(0, 5), atoms(1, 5)])))


def shared_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssShmem:")[1].split()[0])


def write_large(tap):
    for step in range(8):
        (values,) = borrow(tap, np.full(4 << 20, step))
        tap.write(step, {"n": values})
        tap.flush()
    assert values.nbytes <= shared_bytes() < 1.1 * values.nbytes
    for size, address in (-8, ctypes.byref(ctypes.c_void_p())), (8, None):
        try:
            call("ds_alloc", tap.stream, ctypes.c_size_t(size), address)
        except ds.Error as error:
            assert error.code == 1
        else:
            raise AssertionError(f"{size} bytes were lent")


def test_no_second_copy_is_made(job):
    job.configure("sync = false")
    job.run(write_large, ranks=1)
    assert_fields(job.step("atoms", 7), {"n": np.full(4 << 20, 7)})
