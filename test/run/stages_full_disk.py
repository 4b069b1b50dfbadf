# A disk that fills under a stage: its input is kept, and recovery finishes it.

import numpy as np
import pytest
from harness import STEPS, wait_until, where, whole_step
from stages import ALL, assert_steps, marks, plugin, scaled, status, tries, write_and_wait

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--mount")]

SORTED = '[service.b]\ninput = "a"\nsort = "id"\n'


def fill(job, spare):
    # Twice, since a status file that is being replaced gives a page back.
    job.command("sh", "-c", "cat /dev/zero > out/filler; cat /dev/zero >> out/filler", status=1)
    job.command("truncate", f"--size=-{spare}", "out/filler")


def run_out_of_room(job, spare=0):
    """The disk fills once the stagers have stored every step, and before a stage has one."""
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", "out")
    job.configure(ALL + "store = false\n" + plugin(job, "a", "all", gate="open") + SORTED)
    job.start(write_and_wait)
    job.await_ranks("written")
    wait_until(lambda: tries(job, "a", STEPS[0]), "the first try")
    wait_until(lambda: status(job)["stages"]["a"]["owed_steps"] == len(STEPS), "the rest to wait")
    fill(job, spare)
    (job.folder / "open").touch()
    wait_until(lambda: "No space left on device" in job.output(), "the cause")


def end(job):
    job.release("written")
    return job.finish(status=1)


def by_id(step):
    return where(scaled(step, a=1), np.argsort(whole_step(step)["id"]))


def assert_recovers(job):
    job.command("ds", "recover", "out")
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    assert_steps(job, "b", by_id)
    assert not marks(job) and not list(job.out.glob("all/*"))


# With room for nothing, for part of a file, and for a few files.
@pytest.mark.parametrize("spare", ["0", "100K", "400K", "900K"])
def test_recovery_finishes_once_there_is_room(job, spare):
    run_out_of_room(job, spare)
    said = end(job)
    assert "ds recover" in said and "manager ended" not in said
    assert "No space left on device" in job.command("ds", "recover", "out", status=1)
    (job.out / "filler").unlink()
    assert_recovers(job)


def test_the_stages_go_on_once_there_is_room(job):
    run_out_of_room(job)
    wait_until(lambda: "the pipeline waits" in job.output(), "the ledger to fail")
    (job.out / "filler").unlink()
    for step in STEPS[1:]:
        job.await_step("b", step)
    said = end(job)
    assert "'a' failed on 1 step (0)" in said and "manager ended" not in said
    assert_recovers(job)


def test_recovery_of_a_read_only_folder(job):
    run_out_of_room(job)
    end(job)
    (job.out / "filler").unlink()
    job.command("mount", "-o", "remount,ro", "out")
    assert "Read-only file system" in job.command("ds", "recover", "out", status=1)
    job.command("mount", "-o", "remount,rw", "out")
    assert_recovers(job)
