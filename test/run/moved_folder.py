# An output folder that is moved or removed while its job runs.

import re
import shlex
import shutil
import signal

import pytest
from faults import send
from harness import (
    BOX,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    wait_until,
    whole_step,
)
from stages import ALL

SORTED = "[service.sorted]\ninput = 'all'\nsort = 'id'\n"


def write_around_a_pause(tap):
    for step in range(6):
        if step == 3:
            tap.flush()
            tap.meet("pause")
        tap.write(step, atoms(tap.rank, step))


def write_other(tap):
    tap.write(100, atoms(tap.rank, 100))
    tap.flush()
    tap.meet("other")


def start_other_job(job):
    """It has the same output folder."""
    other = job.another("other")
    other.configure(BOX)
    other.spawn("ds", "run", "-o", job.out, "--", *other.application(write_other))
    other.await_ranks("other")
    return other


def assert_undisturbed(job, other):
    other.release("other")
    assert "warning" not in other.finish()
    assert list(job.out.glob("[!.]*/*")) == [job.path("box", 100)]
    assert len(list(job.out.glob(".ds/runs/*"))) == 1 and not job.logs()


def recover(job, said):
    job.out = job.folder / re.search("`ds recover (.*?)`", said)[1]
    job.command("ds", "recover", job.out)


@pytest.mark.parametrize(
    "setting, first", [("", 3), ("staging.stagers = 2", 3), ("tap.method = 'log'", 0)]
)
def test_it_is_removed_and_another_job_takes_its_place(job, setting, first):
    """What the ranks' own logs held is saved too."""
    job.configure(setting + BOX)
    job.start(write_around_a_pause)
    job.await_ranks("pause")
    if first:
        job.await_step("box", 2)
    shutil.rmtree(job.out)
    other = start_other_job(job)
    wait_until(lambda: "run `ds recover" in job.output(), "the error")
    job.release("pause")
    said = job.finish(status=1)
    assert_undisturbed(job, other)
    recover(job, said)
    for step in range(first, 6):
        assert_fields(job.step("box", step), in_box(whole_step(step)))


@pytest.mark.parametrize("how", ["the stager is killed", "it is not"])
def test_it_is_moved(job, how):
    job.configure(ALL + TAILS + SORTED)
    job.start(write_around_a_pause)
    job.await_ranks("pause")
    job.await_step("sorted", 2)
    stager = job.descendants("ds-stager")
    job.out.rename(job.folder / "elsewhere")
    send(stager if "killed" in how else [], signal.SIGKILL)
    job.release("pause")
    said = job.finish(status=1)
    assert not job.out.exists()
    recover(job, said)
    assert job.out.name == "elsewhere" and not job.logs()
    steps = [whole_step(step) for step in range(6)]
    assert_tails([job.step("tails", step) for step in range(6)], steps, 0.05)
    for step, fields in enumerate(steps):
        assert_fields(job.step("sorted", step), fields)


def test_ranks_with_no_stager_do_not_take_the_other_jobs(job):
    job.configure(BOX)
    job.spawn(*job.application(write_around_a_pause))
    job.await_ranks("pause")
    shutil.rmtree(job.out)
    other = start_other_job(job)
    job.release("pause")
    said = job.finish()
    assert_undisturbed(job, other)
    recover(job, said)
    for step in range(6):
        assert_fields(job.step("box", step), in_box(whole_step(step)))


def test_a_later_program_of_the_job_is_refused(job):
    program = shlex.join(job.application(write_around_a_pause))
    said = job.command("ds", "run", "--", "sh", "-c", f"mv out elsewhere && {program}", status=3)
    assert "has been moved or removed since `ds run` began" in said and not job.out.exists()
