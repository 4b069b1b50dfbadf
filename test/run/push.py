# Changing a running job, and the kernels that follow its params.

import os
import re
import signal
from pathlib import Path

import pytest
from harness import (
    BOX,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    wait_until,
    where,
    whole_step,
)

FAST = "input { double v[3]; } param double least = 1; record { if (input.v[0] > least) emit(); }"


def fast(fields, least=1):
    return where(fields, fields["v"][:, 0] > least)


def pause_apart(tap):
    """Rank 1 is two outputs ahead of rank 0 when the push comes."""
    for step in range(8):
        if step == 2 + 2 * tap.rank:
            tap.meet("paused")
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize("place", [pytest.param("tap", marks=pytest.mark.quick), "stager"])
def test_a_replacement_holds_from_one_step_on_all_ranks(job, place):
    job.configure(BOX + f"place = '{place}'", fast=FAST)
    job.start(pause_apart)
    job.await_ranks("paused")
    said = job.command("ds", "push", "out", "box", "std:box", "fast.ds", "-D", "least=0.5")
    assert "version 2 of 'box' holds from output 4 of 'atoms', the first after step 3" in said
    job.release("paused")
    job.finish()
    for step in range(8):
        file, boxed = job.step("box", step), in_box(whole_step(step))
        assert_fields(file, fast(boxed, 0.5) if step >= 4 else boxed)
        assert ("fast" in file["ds/operators"]) == (step >= 4)


def test_a_new_service_starts_beside_the_others(job):
    job.configure("", fast=FAST)
    job.start(pause_apart)
    job.await_ranks("paused")
    job.command("ds", "push", "out", "quick", "fast.ds")
    job.release("paused")
    job.finish()
    assert sorted(job.out.glob("quick/*")) == [job.path("quick", step) for step in range(4, 8)]
    for step in range(4, 8):
        assert_fields(job.step("quick", step), fast(whole_step(step)))
        assert_fields(job.step("atoms", step), whole_step(step))


def test_a_bad_push_changes_nothing(job):
    job.configure(
        "tap.timeout = '2s'" + BOX,
        fast=FAST,
        typo="record {\n  emit()\n}",
        charge="input {\n  double charge;\n}\nrecord { if (input.charge > 0) emit(); }",
    )
    job.start(pause_apart)
    ranks = job.await_ranks("paused")
    for arguments, message in [
        (["box", "typo.ds"], r"typo.ds:\d+:\d+: error: "),
        (["box", "charge.ds"], r"charge.ds:2:\d+: error: .*'charge'"),
        (["box", "absent.ds"], "cannot read 'absent.ds'"),
        (["box", "fast.ds", "-D", "lest=1"], "did you mean 'least'"),
        (["box", "fast.ds", "--input", "molecules"], "cannot change its input"),
        (["new", "fast.ds", "--input", "atom"], "did you mean 'atoms'"),
        (["new", "fast.ds", "--input", "box"], "'box' is a service.*such as 'atoms'"),
        (["../new", "fast.ds"], "starts with '.'"),
    ]:
        said = job.command("ds", "push", "out", *arguments, status=1)
        assert re.search(message, said), said
    os.kill(ranks[1], signal.SIGSTOP)
    said = job.command("ds", "push", "out", "box", "fast.ds", status=1)
    os.kill(ranks[1], signal.SIGCONT)
    assert "nothing was changed: rank 1 did not answer" in said
    job.release("paused")
    job.finish()
    for step in range(8):
        assert_fields(job.step("box", step), in_box(whole_step(step)))
    assert "no stager is running" in job.command("ds", "push", "out", "box", "fast.ds", status=1)


def race(tap):
    step = 0
    while not Path("last").exists() or step <= int(Path("last").read_text()):
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
        step += 1
        if Path("stop").exists() and not Path("last").exists():
            Path(f"next.{tap.rank}").write_text(str(step))
            tap.meet("stopped")


def test_pushes_into_ranks_that_do_not_pause(job):
    job.configure("sync = false" + BOX, fast=FAST)
    job.start(race)
    wait_until(job.path("box", 0).exists, "a step")
    firsts = []
    for least in range(3):
        said = job.command("ds", "push", "out", "box", "fast.ds", "-D", f"least={least}")
        firsts.append(int(re.search(r"from output (\d+)", said)[1]))
        wait_until(job.path("box", firsts[-1]).exists, "the new version")
    (job.folder / "stop").touch()
    job.await_ranks("stopped")
    last = max(int((job.folder / f"next.{rank}").read_text()) for rank in range(2))
    (job.folder / "last").write_text(str(last))
    job.release("stopped")
    job.finish()
    for step in range(last + 1):
        pushes = sum(step >= first for first in firsts)
        fields = whole_step(step)
        assert_fields(job.step("box", step), fast(fields, pushes - 1) if pushes else in_box(fields))


def test_the_job_outlives_its_compiler(job):
    job.configure(BOX, fast=FAST)
    job.start(pause_apart)
    job.await_ranks("paused")
    job.command("ds", "push", "out", "first", "fast.ds")
    os.kill(job.descendant("ds-compile-worker"), signal.SIGKILL)
    job.command("ds", "push", "out", "second", "fast.ds")
    job.release("paused")
    job.finish()
    assert_fields(job.step("second", 7), fast(whole_step(7)))


def repeat_one_block(tap):
    """The cut settles at once, so a kernel made for it stays in use."""
    for step in range(int(os.environ["OUTPUTS"])):
        tap.write(step, atoms(0, 0))
        tap.flush()


def test_taps_run_the_kernel_that_was_remade_for_the_new_cut(job):
    job.configure("sync = false" + TAILS)
    # No tap waits for that kernel, so the job grows until it outlasts a compile.
    for outputs in (100, 1000, 10000):
        job.out = job.folder / f"out-{outputs}"
        run = ["ds", "run", "--verbose", "-o", job.out, "--", *job.application(repeat_one_block, 1)]
        said = job.command("env", f"OUTPUTS={outputs}", *run)
        if int(re.search(r"those did (\d+) %", said)[1]) > 10:
            break
    else:
        raise AssertionError(said)
    files = [job.step("tails", step) for step in (0, 1, outputs - 1)]
    assert_tails(files, [atoms(0, 0)] * 3, 0.05)
