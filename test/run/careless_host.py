# Null pointers, finalized taps, threads, fork and exit, from C. Inputs/host.c has the programs.

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from faults import is_alive
from harness import assert_fields, wait_until

HERE = Path(__file__).absolute().parent
SHM, FABRIC, LOG = "", "staging.transport = 'fabric'", "tap.method = 'log'"


@pytest.fixture(autouse=True)
def no_leak_check(monkeypatch):
    """To a leak checker, a forked child has lost whatever its parent's other threads held."""
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")


def host(job):
    program, lib = job.folder.parent / "host", os.environ["DS_TEST_BUILD"] + "/lib"
    if not program.exists():
        include = HERE.parents[1] / "runtime/tap/include"
        linked = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lds-tap", "-pthread"]
        job.command("cc", HERE / "Inputs/host.c", "-o", program, f"-I{include}", *linked)
    return program


def run(job, name, setting=SHM):
    job.configure(setting)
    return job.command("ds", "run", "--", host(job), name)


def assert_steps(job, stream, count):
    assert len(list(job.out.glob(f"{stream}/*"))) == count and not job.logs()
    for step in range(count):
        assert_fields(job.step(stream, step), {"a": np.arange(20000) + step})


def test_null_pointers(job):
    run(job, "nulls")
    assert_fields(job.step("atoms", 0), {"a": np.arange(20000)})
    assert len(job.step("atoms", 1)["a"]) == 0


@pytest.mark.parametrize("setting", [SHM, LOG])
def test_calls_after_finalize(job, setting):
    run(job, "after-finalize", setting)
    assert_steps(job, "atoms", 2)


def test_threads_on_one_stream(job):
    run(job, "one-stream")
    assert_fields(job.step("atoms", 4), {f"f{i}": np.array([i]) for i in range(800)})


@pytest.mark.parametrize("setting", [SHM, LOG])
def test_finalize_keeps_what_other_threads_have_ended(job, setting):
    accepted = re.findall(r"(s\d) accepted (\d+)", run(job, "finalize-race", setting))
    assert len(accepted) == 4
    for stream, count in accepted:
        assert_steps(job, stream, int(count))


def test_finalize_in_a_signal_handler_does_not_deadlock(job):
    run(job, "interrupted")
    assert_steps(job, "atoms", 1)


@pytest.mark.parametrize("setting", [SHM, FABRIC, LOG])
def test_children(job, setting):
    assert "warning" not in run(job, "forks", setting)
    assert_steps(job, "atoms", 4)
    assert_steps(job, "child", 1)


def leave_an_orphan(job):
    rank = subprocess.Popen(
        [host(job), "orphan"], cwd=job.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    child = int(rank.stdout.readline().split()[1])
    rank.wait()
    return rank, child


@pytest.mark.parametrize("setting", [SHM, FABRIC])
def test_a_child_does_not_hide_its_parents_death(job, setting):
    job.configure(setting)
    job.spawn("ds-stager")
    wait_until((job.out / ".ds/contact").exists, "the stager")
    rank, child = leave_an_orphan(job)
    assert "rank 0 has disconnected before ds_finalize" in job.finish()
    assert is_alive(child)
    assert not [f for f in Path(f"/proc/{child}/fd").iterdir() if "ds-buffer" in os.readlink(f)]
    assert_steps(job, "atoms", 1)
    rank.communicate()


def test_a_child_does_not_keep_its_parents_log_locked(job):
    job.configure(LOG)
    rank, child = leave_an_orphan(job)
    job.command("ds", "recover", "out")
    assert is_alive(child)
    assert_steps(job, "atoms", 1)
    rank.communicate()


@pytest.mark.parametrize("setting", [SHM, FABRIC, LOG])
def test_exit_without_finalize(job, setting):
    run(job, "exits", setting)
    assert_steps(job, "atoms", 8)


def test_a_handler_at_exit_may_still_write(job):
    assert "warning" not in run(job, "finalizes-at-exit", FABRIC)
    assert_steps(job, "atoms", 9)
