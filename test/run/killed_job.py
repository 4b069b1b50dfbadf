# The whole job is killed, reaches its time limit, or gets Ctrl-C.

import os
import re
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import h5py
import pytest
from faults import CHANGES, Fault, await_end, is_alive, kill_job, kill_points, processes, send
from harness import (
    BOX,
    STEPS,
    TAILS,
    Rank,
    assert_fields,
    atoms,
    in_box,
    joined,
    wait_until,
    write_and_flush,
)

PARTS = "staging = { stagers = 2, files = 'per-stager' }"


def assert_files_are_true(job):
    for path in job.out.glob("box/*.h5"):
        with h5py.File(path) as file:
            step, ranks = int(file.attrs["step"]), file["ds/blocks"]["rank"].tolist()
            assert file.attrs["complete"] == (ranks == [0, 1])
            if ranks:
                assert_fields(file, in_box(joined([atoms(rank, step) for rank in ranks])))


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'", PARTS])
def test_sigkill(job, setting):
    job.configure(setting + BOX)
    command = ["ds", "run", "--", *job.application(write_and_flush)]
    count = Fault(job, CHANGES, "stall", after=10**6)
    job.command(*count.env, *command)
    # What a launcher keeps for its own processes would outlive it.
    own = [f"TMPDIR={job.folder}"]
    for point in kill_points(count.calls(), 2):
        shutil.rmtree(job.out, ignore_errors=True)
        for file in job.folder.glob("flushed.*"):
            file.unlink()
        fault = Fault(job, CHANGES, "stall", after=point)
        job.spawn(*fault.env, *own, *command)
        wait_until(lambda f=fault: f.hits() or job.process.poll() is not None, "the point")
        named = [name for pid in processes(job) for name in names_that_outlast(pid)]
        kill_job(job)
        assert not named, named
        assert_files_are_true(job)
        if not (job.out / ".ds").exists():
            continue
        job.spawn("ds", "recover", "out")
        assert job.process.wait() == bool(job.logs()), point
        assert_files_are_true(job)
        for step in STEPS:
            if len(list(job.folder.glob(f"flushed.{step}.*"))) == 2:
                job.step("box", step)
        left = [path for path in job.out.glob("box/*") if not path.with_suffix(".h5").exists()]
        left += job.out.glob(".ds/contact*")
        assert not left, (point, left)
        assert "not as it was written" not in job.command(
            "sh", "-c", "ds verify out || ds ls out"
        ), point


def names_that_outlast(pid):
    """A process's shared memory and sockets that would be left if it were killed."""
    names = []
    with suppress(FileNotFoundError, ProcessLookupError):
        names += re.findall(r"/dev/shm/.*", Path(f"/proc/{pid}/maps").read_text())
        # System V's segments go with their last user, once they are marked so.
        segments = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
        names += [each[1] for each in segments if each[4] == str(pid) and int(each[2], 8) < 0o1000]
        files = [os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir()]
        paths = re.findall(r"(\d+) (/.*)", Path(f"/proc/{pid}/net/unix").read_text())
        names += [path for inode, path in paths if f"socket:[{inode}]" in files]
    return names


def write_last_steps_on_a_signal():
    """As an application that checkpoints at its time limit."""
    stops = [signal.SIGINT, signal.SIGTERM]
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    tap = Rank(0, 1)
    for step in STEPS:
        if step == 21:
            Path(f"waiting.{tap.rank}").write_text(str(os.getpid()))
            signal.sigwait(stops)
        tap.write(step, atoms(tap.rank, step))
    tap.close()


def start_as_group(job, *before):
    """The one rank is the command itself, as it is to a launcher."""
    rank = [sys.executable, os.path.abspath(__file__)]
    job.spawn(*before, "env", "--default-signal", "setsid", "ds", "run", "--", *rank)
    job.await_ranks("waiting", ranks=1)
    return processes(job)


@pytest.mark.parametrize("how", ["SIGTERM to ds run", "SIGTERM to all", "Ctrl-C"])
def test_a_signal_drains_first(job, how):
    job.configure(BOX + TAILS)
    started = start_as_group(job)
    if how == "Ctrl-C":
        os.killpg(job.process.pid, signal.SIGINT)
    else:
        send(started if how == "SIGTERM to all" else started[:1], signal.SIGTERM)
    assert "ds: summary" in job.finish()
    job.assert_box_and_tails(ranks=1)
    assert not any(map(is_alive, started)) and not (job.out / ".ds/contact").exists()


def test_another_ctrl_c_gives_up_waiting(job):
    job.configure("tap.timeout = '1s'" + BOX + TAILS)
    fault = Fault(job, "pwrite", "stall", path=".draft", program="ds-stager")
    started = start_as_group(job, *fault.env)
    os.killpg(job.process.pid, signal.SIGINT)
    wait_until(lambda: "waiting for the staging area" in job.output(), "the drain")
    os.killpg(job.process.pid, signal.SIGINT)
    job.finish()
    await_end(started)
    job.assert_box_and_tails(ranks=1)


def test_the_stager_does_not_outlive_ds_run(job):
    job.configure(BOX + TAILS)
    started = start_as_group(job)
    (rank,) = job.await_ranks("waiting", ranks=1)
    job.process.kill()
    job.process.wait()
    await_end(set(started) - {rank})
    os.kill(rank, signal.SIGTERM)
    await_end([rank])
    job.command("ds", "recover", "out")
    job.assert_box_and_tails(ranks=1)


if __name__ == "__main__":
    write_last_steps_on_a_signal()
