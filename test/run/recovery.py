# Turning logs into step files afterwards.

import os
import re
import shutil
import subprocess

import pytest
from harness import BOX, TAILS, assert_fields, atoms, in_box, whole_step, write_steps


@pytest.mark.quick
def test_an_application_with_no_stager_at_all(job):
    job.configure(BOX + TAILS)
    assert job.command(*job.application(write_steps)).count("no stager is running") == 1
    (job.folder / "ds.toml").unlink()
    assert "recovered 12 step files" in job.command("ds", "recover", "out")
    job.assert_box_and_tails()
    assert "recovered 0 step files" in job.command("ds", "recover", "out")


def test_a_damaged_log_yields_its_other_blocks(job):
    job.configure("tap.method = 'log'" + BOX)
    job.command(*job.application(write_steps))
    whole = job.logs()[1].read_bytes()
    at = whole.index(atoms(1, 10)["v"][7].tobytes())
    job.logs()[1].write_bytes(whole[:at] + b"????" + whole[at + 4 :])
    said = job.command("ds", "recover", "out", status=1)
    assert "'v' in rank 1's block of 'atoms', step 10, does not match its checksum" in said
    assert_fields(job.step("box", 10, complete=0), in_box(atoms(0, 10)))
    assert_fields(job.step("box", 20), in_box(whole_step(20)))
    job.logs()[1].write_bytes(whole)
    assert "recovered 1 step file" in job.command("ds", "recover", "out")
    assert_fields(job.step("box", 10), in_box(whole_step(10)))


def test_a_missing_field_is_reported_and_can_be_mended_afterwards(job):
    job.configure(BOX + TAILS + "bind = { v = 'velocity' }")
    said = job.run(write_steps, status=1)
    assert len(re.findall(r"^\S+:\d+:\d+: error: .*'velocity'", said, re.M)) == 1, said
    assert_fields(job.step("box", 100), in_box(whole_step(100)))
    assert job.step("tails", 100, complete=0)["ds/missing_ranks"][...].tolist() == [0, 1]
    assert "'velocity'" in job.command("ds", "recover", "out", status=1)
    job.configure(BOX + TAILS)
    job.command("ds", "recover", "out", "-c", "ds.toml")
    job.assert_box_and_tails()


def test_a_closed_pipe_does_not_stop_recovery(job):
    job.configure("tap.method = 'log'" + BOX + TAILS)
    (job.out / "box").mkdir(parents=True)
    # A stray step file makes `ds run` warn, into a pipe that no one reads.
    (job.out / "box" / "step-00000999.h5").touch()
    reader, writer = os.pipe()
    os.close(reader)
    command = ["ds", "run", "--", *job.application(write_steps)]
    subprocess.run(command, cwd=job.folder, stdout=writer, stderr=writer, check=True)
    (job.out / "box" / "step-00000999.h5").unlink()
    job.assert_box_and_tails()


def write_sized(tap):
    for step in map(int, os.environ["STEPS"].split()):
        tap.write(step, atoms(tap.rank, step, int(os.environ["COUNT"])))


def launch(job, steps, count, ranks, only=None):
    job.command(
        "env", f"STEPS={steps}", f"COUNT={count}", *job.application(write_sized, ranks, only)
    )


def test_launches_without_a_run_are_never_mixed(job):
    job.configure("tap.method = 'log'")
    launch(job, "0 1", 10, ranks=2)
    launch(job, "1 2", 20, ranks=4)
    launch(job, "", 0, ranks=2)
    launch(job, "3", 30, ranks=2)
    assert "step-00000001.h5' exists" in job.command("ds", "recover", "out", status=1)
    seen = [job.step("atoms", step)["ds/blocks"]["seen"].tolist() for step in range(4)]
    assert seen == [[10] * 2, [10] * 2, [20] * 4, [30] * 2]


def test_a_launch_that_lacks_a_rank_takes_none_from_the_next(job):
    job.configure("tap.method = 'log'")
    launch(job, "0", 10, ranks=2, only=[0])
    launch(job, "0", 20, ranks=2)
    assert "a later run has redone step 0" in job.command("ds", "recover", "out")
    assert job.step("atoms", 0)["ds/blocks"]["seen"].tolist() == [20, 20]


def write_twice(tap):
    """One parent starts all three taps, so nothing tells which two belong together."""
    if tap.rank == 0:
        tap.write(0, atoms(0, 0, 10))
        tap.close()
        tap.__init__(0, 2)
    tap.write(0, atoms(tap.rank, 0, 20))


def test_launches_that_cannot_be_told_apart_are_left_alone(job):
    job.configure("tap.method = 'log'")
    job.command(*job.application(write_twice))
    assert "from several launches" in job.command("ds", "recover", "out", status=1)
    job.logs()[0].unlink()
    job.command("ds", "recover", "out")
    assert job.step("atoms", 0)["ds/blocks"]["seen"].tolist() == [20, 20]


def test_a_rerun_overwrites_nothing_and_loses_nothing(job):
    job.configure(BOX)
    job.run(write_steps, ranks=1)
    assert "exists and is not replaced" in job.run(write_steps, ranks=2, status=1)
    assert_fields(job.step("box", 5), in_box(whole_step(5, ranks=1)))
    shutil.move(job.out / "box", job.folder / "earlier")
    job.command("ds", "recover", "out")
    assert_fields(job.step("box", 5), in_box(whole_step(5, ranks=2)))
