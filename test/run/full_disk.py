# A disk that fills: an error that says so, and no file that looks whole.

import itertools
import os
import re
import shutil
import signal
from contextlib import suppress

import dataservices as ds
import h5py
import pytest
from faults import kill_job, send
from harness import assert_fields, atoms

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--mount")]


def mount_small_disk(job):
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "out")


def write_until_refused(tap):
    """Notes each step that ds_end accepts."""
    for step in range(40):
        try:
            tap.write(step, atoms(0, step, 5000))
        except ds.Error as error:
            assert error.code == 4 and "No space left on device" in str(error)
            # If the stager has had room for all that it pulled, only the application is told.
            print(error, flush=True)
            break
        with open("accepted", "a") as accepted:
            print(step, file=accepted)


@pytest.mark.parametrize(
    "setting", ["", "tap.method = 'log'", "tap.buffer = '1MB'", "staging.transport = 'fabric'"]
)
def test_what_was_accepted_is_not_lost(job, setting):
    mount_small_disk(job)
    (job.folder / "spare").mkdir()
    job.configure("tap.rescue = 'spare'\n" + setting)
    said = job.run(write_until_refused, ranks=1, status=1)
    assert "No space left on device" in said and "stager ended" not in said
    for path in job.out.glob("atoms/*"):
        step = int(path.stem[5:])
        if h5py.File(path).attrs["complete"]:
            assert_fields(job.step("atoms", step), atoms(0, step, 5000))

    job.command("mount", "-o", "remount,size=64m", "out")
    job.command("ds", "recover", "out")
    accepted = list(map(int, (job.folder / "accepted").read_text().split()))
    assert len(accepted) >= 3
    for step in accepted:
        assert_fields(job.step("atoms", step), atoms(0, step, 5000))
    assert not job.logs() and not list(job.folder.glob("spare/*"))


def write_to_a_full_disk(tap):
    tap.meet("full")
    tap.write(0, atoms(0, 0, 5000))


@pytest.mark.parametrize("home_size, holder", [("64m", "home"), ("4k", "tmp")])
def test_a_job_rescues_to_a_folder_that_outlives_it(job, home_size, holder):
    mount_small_disk(job)
    for folder in "home", "tmp":
        (job.folder / folder).mkdir()
    job.command("mount", "-t", "tmpfs", "-o", f"size={home_size}", "tmpfs", "home")
    # A link to so long a path takes a block of the disk.
    home, tmp = (job.folder / folder / ("long" * 40) for folder in ("home", "tmp"))
    for folder in home, tmp:
        folder.mkdir()
    job.configure("tap.timeout = '1s'")
    variables = "env", f"HOME={home}", f"TMPDIR={tmp}"
    job.spawn("ds", "run", "--", *variables, *job.application(write_to_a_full_disk, ranks=1))
    job.await_ranks("full", 1)
    job.command("dd", "if=/dev/zero", "of=out/0", status=1)
    job.release("full")
    assert "No space left on device" in job.finish(status=1)
    rescued = [p for p in job.folder.glob("*/*/ds-rescued-*") if p.stat().st_size > 4096]
    assert [p.parent.parent.name for p in rescued] == [holder]
    job.command("mount", "-o", "remount,size=64m", "out")
    job.command("ds", "recover", "out")
    assert_fields(job.step("atoms", 0), atoms(0, 0, 5000))


def use_up_inodes(job):
    with suppress(OSError):
        for number in itertools.count():
            (job.out / str(number)).touch()


def write_without_inodes(tap):
    tap.write(0, atoms(0, 0))
    tap.flush()
    tap.meet("full")
    tap.write(1, atoms(0, 1))
    tap.flush()
    tap.meet("rescued")


@pytest.mark.parametrize("lacking", ["inodes", "inodes and blocks"])
def test_a_rescue_that_leaves_no_link(job, lacking):
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "size=4m,nr_inodes=64", "tmpfs", "out")
    (job.folder / "spare").mkdir()
    job.configure("tap = { rescue = 'spare', timeout = '1s' }")
    job.start(write_without_inodes, ranks=1)
    job.await_ranks("full", 1)
    job.await_step("atoms", 0)
    # Or else it might yet free an inode.
    send([job.descendant("ds-stager")], signal.SIGSTOP)
    use_up_inodes(job)
    if "blocks" in lacking:
        # As where a file system cannot set blocks aside.
        os.truncate(job.out / ".ds/rescued", 0)
        job.command("dd", "if=/dev/zero", "of=out/0", status=1)
    job.release("full")
    job.await_ranks("rescued", 1)
    kill_job(job)
    use_up_inodes(job)
    said = job.output()
    assert "is kept: it has blocks" in job.command("ds", "recover", "out", status=1)

    job.command("mount", "-o", "remount,size=64m,nr_inodes=1000", "out")
    if "blocks" in lacking:
        assert "ds-rescued-" in job.command("ds", "recover", "out", status=1)
        (rescued,) = job.folder.glob("spare/ds-rescued-*")
        shutil.move(rescued, re.search("move that file to '(.*?)'", said)[1])
        (job.out / ".ds/rescued").unlink()
    job.command("ds", "recover", "out")
    assert_fields(job.step("atoms", 1), atoms(0, 1))
    job.command("ds", "recover", "out")
    assert not job.logs() and not list(job.folder.glob("spare/ds-rescued-*"))


def write_too_much(tap):
    tap.write(0, atoms(0, 0))
    tap.write(1, atoms(0, 1, 100_000))


def test_a_step_that_fits_nowhere(job):
    mount_small_disk(job)
    job.configure("tap.rescue = 'absent'")
    said = job.run(write_too_much, ranks=1, status=3)
    assert "step-00000001.h5': No space left on device" in said
    assert "ds_finalize: cannot write" in said and "could not be stored whole: 1\n" in said
    assert "absent': No such file" in said and "stager ended" not in said
    assert list((job.out / "atoms").iterdir()) == [job.path("atoms", 0)]
    assert_fields(job.step("atoms", 0), atoms(0, 0))


def test_a_read_only_folder_stops_the_job_before_it_starts(job):
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", "out")
    job.configure("\noutput = 'out'")
    said = job.command("ds", "run", "--", "touch", "started", status=1)
    assert said.startswith("ds.toml:2:10: error: ") and "Read-only file system" in said
    assert not (job.folder / "started").exists()
