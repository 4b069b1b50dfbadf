# A service that fails on every step: the job says so at once, and can be mended or stopped.

import os
import signal
import subprocess

import pytest
from faults import Fault
from harness import BOX, assert_fields, atoms, in_box, wait_until, whole_step
from stages import ALL, plugin

MISTYPED = BOX + "bind = { x = 'xx' }\n"


def write_around_a_pause(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.meet("pause")
    tap.write(1, atoms(tap.rank, 1))


def test_the_advice_mends_the_job(job):
    job.configure(MISTYPED)
    job.start(write_around_a_pause)
    job.await_ranks("pause")
    wait_until(lambda: "THE SERVICE 'box' IS FAILING" in job.output(), "the error")
    assert "did you mean 'x'?" in job.output() and f"ds push {job.out} box " in job.output()
    job.command("ds", "push", "out", "box", "std:box", "--bind", "x=x")
    job.release("pause")
    assert job.finish(status=1).count("IS FAILING") == 1
    assert_fields(job.step("box", 1), in_box(whole_step(1)))
    job.configure(BOX)
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert_fields(job.step("box", 0), in_box(whole_step(0)))


@pytest.mark.parametrize(
    "why", ["step 0 of 'box' could not be stored whole", "the stage 'a' has failed on a step"]
)
def test_strict_stops_the_job(job, why):
    failing = plugin(job, "a", "all", "retries = 0", fault="fail", fault_step=0)
    job.configure(ALL + (MISTYPED if "box" in why else failing))
    application = job.application(write_around_a_pause, ranks=1)
    job.spawn("ds", "run", "--strict", "--", *application)
    assert f"{why}, so --strict stops the job" in job.finish(status=1)
    job.release("pause")
    assert_fields(job.step("all", 0), atoms(0, 0))


def test_strict_lets_a_sound_job_be(job):
    job.configure(BOX + ALL + plugin(job, "a", "all"))
    job.spawn("ds", "run", "--strict", "--", *job.application(write_around_a_pause))
    job.await_step("a", 0)
    job.release("pause")
    job.finish()
    assert_fields(job.step("box", 1), in_box(whole_step(1)))


def test_a_change_whose_stager_dies_may_hold(job):
    job.configure(BOX)
    fault = Fault(job, "sync", "stall", path="journal", program="ds-stager", on=False)
    job.spawn(*fault.env, "ds", "run", "--", *job.application(write_around_a_pause))
    job.await_ranks("pause")
    job.await_step("box", 0)
    fault.turn(True)
    command = ["ds", "push", "out", "late", "std:every_nth"]
    push = subprocess.Popen(command, cwd=job.folder, stderr=subprocess.PIPE, text=True)
    fault.await_hit()
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    fault.turn(False)
    said = push.communicate()[1]
    assert "not known whether the change holds" in said and "`ds status out`" in said
    wait_until(lambda: job.output().count("has a stager again") == 2, "the new stager")
    assert "late" in job.command("ds", "status", "out")
    job.release("pause")
    job.finish()


def test_with_no_stager_nothing_is_filtered(job):
    job.configure(BOX)
    job.release("pause")
    assert "NOTHING IS FILTERED" in job.command(*job.application(write_around_a_pause))
