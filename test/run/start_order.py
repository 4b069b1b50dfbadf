# Stagers and the application as two jobs, which share nothing but a folder.

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BOX, DEADLINE_SECONDS, STEPS, TAILS, atoms, mpi, wait_until, write_steps


@contextmanager
def stagers(job, count):
    """They have started when it begins, and have stopped by themselves when it ends."""
    scrubbed = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("OMPI_") or name.endswith("SAN_OPTIONS") or name == "PATH"
    }
    with open(job.folder / "stagers.txt", "w") as said:
        process = subprocess.Popen(
            [*mpi(count), "ds-stager"], cwd=job.folder, env=scrubbed, stdout=said, stderr=said
        )
    try:
        wait_until(
            lambda: (job.out / ".ds/contact").exists() or process.poll() is not None, "the stagers"
        )
        yield
        assert process.wait(DEADLINE_SECONDS) == 0, (job.folder / "stagers.txt").read_text()
    finally:
        process.terminate()


@pytest.mark.parametrize("count", [1, 3])
def test_stagers_first(job, count):
    job.configure(BOX + TAILS)
    with stagers(job, count):
        assert job.command(*job.application(write_steps, 4)) == ""
    job.assert_box_and_tails(4)


def start_alone(tap):
    for step in STEPS:
        if step == STEPS[3]:
            tap.meet("alone")
            wait_until(
                lambda: not list(Path("out/.ds/unclaimed").glob(f"rank-{tap.rank}.*")), "a stager"
            )
        tap.write(step, atoms(tap.rank, step))


def start_alone_and_wait(tap):
    start_alone(tap)
    tap.meet("written")


@pytest.mark.parametrize("case", [(1, "shm"), (3, "fabric")])
def test_application_first(job, case):
    job.configure(f"staging.transport = '{case[1]}'" + BOX + TAILS)
    job.spawn(*job.application(start_alone_and_wait, 4))
    job.await_ranks("alone", 4)
    with stagers(job, case[0]):
        job.release("alone")
        for step in STEPS:
            wait_until(job.path("tails", step).exists, "a file while the application runs")
        job.release("written")
        said = job.finish()
    assert "no stager is running" in said and "has found a stager" in said, said
    job.assert_box_and_tails(4)


def test_a_rank_that_ends_before_the_stagers_begin(job):
    job.configure(BOX + TAILS)
    job.command(*job.application(write_steps, only=[0]))
    job.spawn(*job.application(start_alone, only=[1]))
    wait_until((job.folder / "alone.1").exists, "rank 1")
    with stagers(job, 2):
        job.release("alone")
        job.finish()
    job.assert_box_and_tails()


def write_other_stream(tap):
    tap.open("other").write(0, atoms(tap.rank, 0))


def test_an_earlier_jobs_logs_are_not_taken_for_this_ones_ranks(job):
    job.configure(BOX + TAILS)
    job.command(*job.application(write_other_stream))
    with stagers(job, 1):
        job.command(*job.application(write_steps, only=[0]))
        # The stager has seen the rank leave, and looked around, before it answers twice.
        for _ in range(2):
            job.command("ds", "set", "out", "--schedule", "ordered")
        assert job.command(*job.application(write_steps, only=[1])) == ""
    job.assert_box_and_tails()


def test_an_application_that_never_attaches(job):
    job.configure("tap.method = 'log'" + BOX + TAILS)
    with stagers(job, 1):
        job.command(*job.application(write_steps))
    job.assert_box_and_tails()
