# A second run into a folder: it replaces nothing unless it is a restart, which deletes nothing.

import errno
import json
import os
import shutil

import h5py
import pytest
from faults import CHANGES, Fault, kill_job, kill_points
from harness import assert_fields, atoms, joined, mpi, wait_until

OLD, NEW = 30, 40  # Records in a block, which tell the runs apart.
FIRST, SECOND = [90, 100, 110, 120, 150], [110, 120, 130]
LOG = "tap.method = 'log'\n"
PARTS = "staging = { stagers = 2, files = 'per-stager' }\n"


def write(tap):
    """With $LOST, rank 1 stops short of that step."""
    for step in map(int, os.environ["STEPS"].split()):
        if tap.rank == 0 or step < int(os.environ.get("LOST", 1000)):
            tap.write(step, atoms(tap.rank, step, int(os.environ["COUNT"])))


def application(job, steps, count, *variables):
    listed = " ".join(map(str, steps))
    return ["env", f"STEPS={listed}", f"COUNT={count}", *variables, *job.application(write)]


def run(job, steps, count, *options, status=0):
    return job.command("ds", "run", *options, "--", *application(job, steps, count), status=status)


def expected(step, count):
    return joined([atoms(rank, step, count) for rank in range(2)])


def assert_holds(job, folder, counts):
    """The folder has just these steps, and so says its index."""
    names = sorted(path.name for path in folder.glob("atoms/*") if path.suffix != ".parts")
    assert names == [f"step-{step:08}.h5" for step in sorted(counts)], names
    for step, count in counts.items():
        with h5py.File(folder / "atoms" / f"step-{step:08}.h5") as file:
            assert_fields(file, expected(step, count))
    if folder == job.out:
        listed = json.loads(job.command("ds", "ls", "out", "--json"))["steps"]
        assert {each["step"]: each["records"] // 2 for each in listed} == counts
        assert "warning" not in job.command("ds", "verify", "out")


def aside(job):
    (folder,) = job.out.glob(".superseded/*")
    return folder


def assert_restarted(job, second=SECOND, superseded=(110, 120, 150)):
    assert_holds(job, job.out, {90: OLD, 100: OLD} | dict.fromkeys(second, NEW))
    assert_holds(job, aside(job), dict.fromkeys(superseded, OLD))
    assert not job.logs()


@pytest.mark.parametrize("processes", [1, 2])
def test_a_rerun_is_told_what_to_do_and_can_do_it_afterwards(job, processes):
    run(job, FIRST, OLD)
    said = run(job, SECOND, NEW, status=1)
    assert "up to step 150" in said.splitlines()[0] and "--restart" in said.splitlines()[0]
    assert "step-00000110.h5' exists and is not replaced" in said
    job.command("ds", "recover", "out", status=1)
    for step in FIRST:
        assert_fields(job.step("atoms", step), expected(step, OLD))
    job.command(*mpi(processes), "ds", "recover", "out", "--restart")
    assert_restarted(job)


@pytest.mark.parametrize("setting", [pytest.param("", marks=pytest.mark.quick), LOG, PARTS])
def test_a_restart_sets_later_steps_aside(job, setting):
    job.configure(setting)
    run(job, FIRST, OLD)
    said = run(job, SECOND, NEW, "--restart")
    assert "'atoms' restarts at step 110; 3 earlier files set aside" in said
    assert "warning" not in said
    assert_restarted(job)
    assert len(list(job.out.glob("atoms/*.parts/*"))) == (15 if setting == PARTS else 0)


def test_a_stager_by_itself_takes_the_key(job):
    job.configure("restart = true")
    for steps, count in (FIRST, OLD), (SECOND, NEW):
        job.spawn("ds-stager")
        wait_until((job.out / ".ds/contact").exists, "the stager")
        job.command(*application(job, steps, count))
        job.finish()
    assert_restarted(job)


def test_with_no_hard_links(job):
    run(job, FIRST, OLD)
    fault = Fault(job, "link", errno.EPERM)
    job.command(*fault.env, "ds", "run", "--restart", "--", *application(job, SECOND, NEW))
    assert fault.hits() == 1
    assert_restarted(job)


@pytest.mark.parametrize("how", ["ds run", "the key alone"])
def test_old_logs_bring_back_no_superseded_step(job, how):
    """The first run was never recovered, so all of it is in logs."""
    job.configure(LOG)
    job.command(*application(job, FIRST, OLD))
    if how == "ds run":
        job.configure("")
        run(job, SECOND, NEW, "--restart")
    else:
        job.configure("restart = true\n" + LOG)
        job.command(*application(job, SECOND, NEW))
    job.command("ds", "recover", "out")
    assert_holds(job, job.out, {90: OLD, 100: OLD} | dict.fromkeys(SECOND, NEW))
    assert not job.logs()
    job.command("ds", "recover", aside(job))
    with h5py.File(aside(job) / "atoms/step-00000150.h5") as file:
        assert_fields(file, expected(150, OLD))


@pytest.mark.parametrize("setting", ["", LOG])
def test_the_part_of_a_step_in_an_old_log_goes_aside_too(job, setting):
    job.configure(setting)
    job.command("ds", "run", "--", *application(job, FIRST, OLD, "LOST=120"), status=1)
    assert job.logs()
    assert "kept in" not in run(job, SECOND, NEW, "--restart")
    job.command("ds", "recover", "out")
    assert_holds(job, job.out, {90: OLD, 100: OLD} | dict.fromkeys(SECOND, NEW))
    assert not job.logs() and list(aside(job).glob(".ds/runs/*/*.log"))


def test_a_kill_while_files_are_moved(job):
    job.configure(PARTS)
    run(job, [90, 100, 110, 150], OLD)
    job.configure("restart = true\n" + LOG)
    job.command(*application(job, [110], NEW))
    shutil.copytree(job.out, job.folder / "before")
    count = Fault(job, CHANGES, "stall", after=10**6)
    job.command(*count.env, "ds", "recover", job.out)
    assert count.calls() > 30
    for point in kill_points(count.calls(), 8):
        shutil.rmtree(job.out)
        shutil.copytree(job.folder / "before", job.out)
        fault = Fault(job, CHANGES, "stall", after=point)
        job.spawn(*fault.env, "ds", "recover", job.out)
        fault.await_hit()
        kill_job(job)
        # The step that is being redone may be the only checkpoint.
        with job.step("atoms", 110) as file:
            assert_fields(file, expected(110, len(file["id"]) // 2))
        job.command("ds", "recover", "out")
        assert_restarted(job, [110], [110, 150])
        assert not list(job.out.glob("atoms/step-000001[15]0.parts")), point
