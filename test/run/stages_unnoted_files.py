# A step file that is in place reaches the stages, though the journal did not get word of it.

import errno

import pytest
from faults import Fault, kill_job
from harness import STEPS, atoms, wait_until, whole_step
from stages import ALL, assert_steps, plugin, scaled


def write_in_three_turns(tap):
    for name, steps in ("before", STEPS[:2]), ("during", STEPS[2:3]), ("after", STEPS[3:]):
        for step in steps:
            tap.write(step, atoms(tap.rank, step))
        tap.meet(name)


def fail_to_note_third_step(job):
    fault = Fault(job, "pwrite", errno.ENOSPC, path="/journal", program="ds-stager", on=False)
    job.spawn(*fault.env, "ds", "run", "--", *job.application(write_in_three_turns))
    job.await_step("a", STEPS[1])
    fault.turn(True)
    job.release("before")
    job.await_step("all", STEPS[2])
    return fault


@pytest.mark.parametrize("setting", ["", "store = false\n"])
def test_a_job_that_is_killed_before_the_note(job, setting):
    job.configure(ALL + setting + plugin(job, "a", "all"))
    fail_to_note_third_step(job)
    kill_job(job)
    assert "finished 1 step of 'a'" in job.command("ds", "recover", "out")
    assert_steps(job, "a", lambda step: scaled(step, a=1), STEPS[:3])
    assert_steps(job, "all", whole_step, [] if setting else STEPS[:3])
    assert "finished" not in job.command("ds", "recover", "out")


def test_a_note_that_fails_is_written_later(job):
    job.configure(ALL + plugin(job, "a", "all"))
    fault = fail_to_note_third_step(job)
    wait_until(lambda: "journal': No space left" in job.output(), "the failure")
    fault.turn(False)
    job.release("during")
    job.await_step("a", STEPS[2])
    job.release("after")
    job.finish()
    assert_steps(job, "a", lambda step: scaled(step, a=1))
