# A file system whose locks do not reach other nodes, or that has none.

import os
import signal
import subprocess
import sys
import time

import pytest
from faults import await_end, kill_job, preload, send
from harness import assert_fields, atoms

LOG = "tap.method = 'log'"
FOLLOW = """
import dataservices
try:
    print(list(dataservices.Reader("out", "atoms").follow(timeout=0.2)))
except TimeoutError:
    print("still running")
"""


def node(job, number, locks="local"):
    """What goes before a command to run it there."""
    boot_id = job.folder / f"boot_id.{number}"
    boot_id.write_text(f"node-{number}\n")
    own = {"NODE": number, "BOOT_ID": boot_id, "NO_LOCKS": "1" * (locks == "no")}
    return ["env", *(f"{name}={value}" for name, value in (preload(job, "node") | own).items())]


def write_around_a_pause(tap):
    tap.write(0, atoms(0, 0))
    tap.flush()
    tap.meet("pause")
    tap.write(1, atoms(0, 1))


def start(job, *before):
    job.configure(LOG)
    job.spawn(*before, *job.application(write_around_a_pause, ranks=1))
    return job.await_ranks("pause", 1)


def let_leases_run_out(job):
    leases = list(job.out.glob(".ds/**/*.lease"))
    assert leases
    for lease in leases:
        os.utime(lease, (time.time() - 60,) * 2)


def assert_both_steps(job):
    for step in 0, 1:
        assert_fields(job.step("atoms", step), atoms(0, step))
    assert not job.logs() and not list(job.out.glob(".ds/**/*.lease"))


@pytest.mark.parametrize("locks", ["local", "no"])
def test_a_live_log_is_left_alone(job, locks):
    start(job, *node(job, 1, locks))
    recover = [*node(job, 2, locks), "ds", "recover", "out"]
    assert "is still being written" in job.command(*recover, status=1)
    assert job.logs()
    job.release("pause")
    job.finish()
    assert "waiting" not in job.command(*recover)
    assert_both_steps(job)


def test_a_live_job_keeps_its_folder(job):
    start(job, *node(job, 1), "ds", "run", "--")
    assert "another job is writing" in job.command(
        *node(job, 2), "ds", "run", "--", "true", status=1
    )
    assert job.command(*node(job, 2), sys.executable, "-c", FOLLOW) == "still running\n"
    job.release("pause")
    job.finish()
    assert "still running" not in job.command(*node(job, 2), sys.executable, "-c", FOLLOW)
    assert_both_steps(job)


@pytest.mark.parametrize("locks", ["local", "no"])
def test_a_kill_on_this_node_is_known_at_once(job, locks):
    start(job, *node(job, 1, locks), "ds", "run", "--")
    kill_job(job)
    assert "waiting" not in job.command(*node(job, 1, locks), "ds", "recover", "out")
    assert_fields(job.step("atoms", 0), atoms(0, 0))


def test_a_kill_on_another_node_is_known_when_the_leases_run_out(job):
    start(job, *node(job, 1), "ds", "run", "--")
    kill_job(job)
    command = [*node(job, 2), "ds", "recover", "out"]
    with subprocess.Popen(command, cwd=job.folder, stderr=subprocess.PIPE, text=True) as recover:
        assert "waiting to see whether" in recover.stderr.readline()
        assert job.logs()
        let_leases_run_out(job)
        assert recover.wait() == 0
    assert_fields(job.step("atoms", 0), atoms(0, 0))
    assert not job.logs()


def test_a_rank_that_was_taken_for_dead_loses_nothing(job):
    """It outlives its `ds run`, and is stopped for longer than its lease."""
    rank = start(job, *node(job, 1), "ds", "run", "--")
    job.process.kill()
    job.process.wait()
    send(rank, signal.SIGSTOP)
    try:
        let_leases_run_out(job)
        job.command(*node(job, 2), "ds", "recover", "out")
        assert not job.logs()
    finally:
        send(rank, signal.SIGCONT)
        job.release("pause")
    await_end(rank)
    job.command(*node(job, 2), "ds", "recover", "out")
    assert_both_steps(job)
