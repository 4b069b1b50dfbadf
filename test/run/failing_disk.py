# A disk or a network that fails: in passing, and the output is whole; for good, and it says so.

import errno
import os

import dataservices as ds
import pytest
from fabrics import strict
from faults import Fault
from harness import BOX, STEPS, TAILS, atoms, write_steps

LOG = "tap.method = 'log'"
SHARED = "staging = { stagers = 2, files = 'shared' }"
PARTS = "staging = { stagers = 2, files = 'per-stager' }"


def run(job, fault, application=write_steps, status=0):
    said = job.command(*fault.env, "ds", "run", "--", *job.application(application), status=status)
    assert fault.hits() > 0
    assert "Segmentation fault" not in said and "stager ended" not in said, said
    return said


@pytest.mark.parametrize(
    "call, cause, setting",
    [
        ("pwrite", errno.EIO, LOG),
        ("pwrite", errno.ENOSPC, PARTS),
        ("create", errno.EDQUOT, ""),
        ("sync", errno.EIO, LOG),
        ("rename", errno.EIO, ""),
        ("mkdir", errno.ENOSPC, ""),
        ("close", errno.EIO, SHARED),
        ("sync", errno.EINTR, LOG),
    ],
)
def test_each_file_fails_once(job, call, cause, setting):
    job.configure(setting + BOX + TAILS)
    run(job, Fault(job, call, cause, once=True))
    job.assert_box_and_tails()
    assert "12 step files, and 0 blocks in 0 logs: 0 problems" in job.command("ds", "verify", "out")


def test_every_write_is_short(job):
    job.configure("tap.buffer = '16KiB'" + BOX + TAILS)
    run(job, Fault(job, "pwrite", "short"))
    job.assert_box_and_tails()


def test_a_file_system_that_has_no_shared_mappings(job):
    job.configure(LOG + BOX + TAILS)
    run(job, Fault(job, "share", errno.ENODEV))
    job.assert_box_and_tails()


def test_a_step_file_whose_sync_fails_is_written_anew(job):
    job.configure(BOX + TAILS)
    assert "error" not in run(job, Fault(job, "sync", "forget", path=".draft", once=True))
    job.assert_box_and_tails()


def test_a_disk_that_fails_only_while_the_stager_lives(job):
    job.configure(BOX + TAILS)
    said = run(job, Fault(job, "pwrite", errno.EIO, path=".draft", program="ds-stager"))
    assert "recovered:       12 step files" in said
    job.assert_box_and_tails()


@pytest.mark.parametrize(
    "call, cause, setting",
    [
        ("pwrite", errno.EDQUOT, ""),
        ("rename", errno.ENOSPC, ""),
        ("close", errno.EIO, ""),
        ("sync", errno.EIO, PARTS),
    ],
)
def test_a_lasting_failure_leaves_no_file_and_loses_nothing(job, call, cause, setting):
    job.configure(setting + BOX + TAILS)
    said = run(job, Fault(job, call, cause, path=".draft"), status=1)
    assert os.strerror(cause) in said and "6 steps of 'box' could not be stored whole" in said
    assert not list(job.out.glob("box/*")) + list(job.out.glob("tails/*"))
    job.command("ds", "recover", "out")
    job.assert_box_and_tails()


def flush_in_vain(tap):
    tap.write(STEPS[0], atoms(tap.rank, STEPS[0]))
    try:
        tap.flush()
    except ds.Error as error:
        print(f"refused with {error.code}: {error}", flush=True)


def test_a_log_that_lost_data_in_a_failed_sync_fails_the_flush(job):
    job.configure(LOG)
    said = run(job, Fault(job, "sync", "forget", path=".log", once=True), flush_in_vain, status=1)
    assert said.count("refused with 4: ds_flush: cannot sync") == 2, said
    job.step("atoms", STEPS[0], complete=0)


@pytest.mark.parametrize("how", ["garble_one", "garble_all"])
def test_a_corrupted_pull(job, how):
    job.configure("staging.transport = 'fabric'" + BOX + TAILS)
    said = job.command(*strict(how), "ds", "run", "--", *job.application(write_steps))
    assert "garbling a read" in said
    if how == "garble_one":
        assert "warning" not in said and "logs" not in said, said
    else:
        assert "does not match its checksum" in said
    job.assert_box_and_tails()
