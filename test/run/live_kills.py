# store = "memory": steps that wait for readers outlast kills and failing disks.

import errno
import os
import signal

import dataservices as ds
import pytest
from faults import Fault, kill_job
from harness import (
    STEPS,
    TAILS,
    assert_fields,
    assert_tails,
    pause_midway,
    wait_until,
    whole_step,
    write_steps,
)
from live import IDS, LIVE, ONE, OTHERS, assert_box, await_steps, filed, follow, write_and_wait


def write_in_two_halves(tap):
    pause_midway(tap, flushes=False)
    tap.meet("written")


def write_and_flush_in_two_halves(tap):
    pause_midway(tap)
    tap.flush()
    tap.meet("written")


@pytest.mark.parametrize(
    ("staging", "application"),
    [
        ("", write_in_two_halves),
        ("", write_and_flush_in_two_halves),
        ("stagers = 2\ntransport = 'fabric'", write_in_two_halves),
    ],
    ids=["held", "flushed", "group"],
)
def test_a_killed_stager_loses_no_step(job, staging, application):
    job.configure(f"[staging]\n{staging}{ONE}{TAILS}{OTHERS}")
    job.start(application)
    job.await_ranks("midway")
    for service in "box", "whole":
        await_steps(job, STEPS[:2], service)
    job.await_step("tails", STEPS[1])
    reader = ds.Reader(job.out, "box")
    steps = follow(reader)
    seen = [assert_box(next(steps))]
    opened = next(steps)
    os.kill(job.descendants("ds-stager")[-1], signal.SIGKILL)
    seen.append(assert_box(opened))
    wait_until(lambda: job.output().count("has a stager again") == 2, "the next stagers")
    job.release("midway")
    seen += [assert_box(next(steps)) for _ in STEPS[2:]]
    opened.close()
    job.release("written")
    assert not list(steps)
    job.finish()
    assert seen == STEPS and reader.missed == [] and not filed(job) and not job.logs()
    assert_tails([job.step("tails", step) for step in STEPS], list(map(whole_step, STEPS)), 0.05)
    for step in STEPS:
        assert_fields(job.step("whole", step), whole_step(step))
        assert_fields(job.step("ids", step), {"id": whole_step(step)["id"]})


def test_the_next_stager_waits_for_a_follower_that_is_busy(job):
    job.configure(LIVE)
    job.start(write_in_two_halves)
    fast, slow = (follow(ds.Reader(job.out, "box")) for _ in range(2))
    assert [assert_box(next(steps)) for steps in (slow, fast, fast)] == [0, 0, 5]
    job.await_ranks("midway")
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    wait_until(lambda: job.output().count("has a stager again") == 2, "the next stager")
    job.release("midway")
    assert [assert_box(next(fast)) for _ in STEPS[2:]] == STEPS[2:]
    job.release("written")
    assert not list(fast)
    job.finish()
    assert list(map(assert_box, slow)) == STEPS[1:]


@pytest.mark.parametrize("application", [write_and_wait, write_and_flush_in_two_halves])
def test_with_no_next_stager_the_steps_that_waited_are_recovered(job, application):
    job.configure("staging.relaunches = 0" + ONE + TAILS + "store = 'memory'" + IDS)
    job.release("midway")
    job.start(application)
    job.await_ranks("written")
    for service in "box", "tails":
        await_steps(job, service=service)
    reader = ds.Reader(job.out, "box")
    opened = reader[5]
    # A log may have this step without the part that its file was made of.
    job.await_step("ids", 0)
    job.path("ids", 0).unlink()
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("written")
    assert assert_box(opened) == 5
    job.finish()
    assert list(map(assert_box, follow(reader))) == STEPS
    job.assert_box_and_tails()


def test_the_steps_before_a_checkpoint_outlast_the_whole_job(job):
    job.configure(ONE + "[service.checkpoint]\ninput = 'atoms'\nkeep_last = 1")
    job.start(write_and_wait)
    job.await_step("checkpoint", STEPS[-1])
    kill_job(job)
    job.command("ds", "recover", "out")
    assert list(map(assert_box, ds.Reader(job.out, "box"))) == STEPS


def write_and_flush_midway(tap):
    pause_midway(tap)
    tap.meet("written")


def test_the_steps_that_are_lost_with_the_whole_job_are_named(job):
    job.configure(ONE)
    job.release("midway")
    job.start(write_and_flush_midway)
    await_steps(job)
    job.command("ds", "verify", "out")
    kill_job(job)
    lost = "had read steps 10, 20, 21, 100 of 'box'"
    assert lost in job.command("ds", "verify", "out", status=1)
    assert lost in job.command("ds", "recover", "out")
    assert lost in job.command("ds", "verify", "out", status=1)
    assert filed(job) == STEPS[:2]
    job.run(write_steps, flags=["--restart"])
    job.command("ds", "verify", "out")


def test_if_the_stager_cannot_log_a_step_its_taps_do(job):
    job.configure(ONE)
    fault = Fault(job, "pwrite", errno.ENOSPC, path="/stager.", program="ds-stager")
    job.spawn(*fault.env, "ds", "run", "--", *job.application(pause_midway))
    job.await_ranks("midway")
    assert "No space left" in job.output() and job.logs()
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("midway")
    job.finish()
    assert list(map(assert_box, ds.Reader(job.out, "box"))) == STEPS


def test_steps_that_cannot_be_filed_at_the_end_are_kept_in_a_log(job):
    job.configure(ONE)
    job.start(write_and_wait)
    await_steps(job)
    (job.out / "box").touch()
    job.release("written")
    assert job.wait() != 0 and job.logs()
    (job.out / "box").unlink()
    job.command("ds", "recover", "out")
    assert list(map(assert_box, ds.Reader(job.out, "box"))) == STEPS
