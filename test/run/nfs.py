# Where hosts lose each other's writes to one file, every file has one writer.

import os
import subprocess

import numpy as np
import pytest
from harness import DEADLINE_SECONDS, Patch, assert_fields, atoms, joined
from stages import build

RANKS = 4
T = np.random.default_rng(1).random((9, 14, 11))
BOXES = [
    [np.s_[:4, :, 3 * rank : 3 * rank + 3], np.s_[4:, 4 * rank : 4 * rank + 4]]
    for rank in range(RANKS)
]
RECORDS = joined([atoms(rank, 0) for rank in range(RANKS)])
SERVICES = """
[service.atoms]
input = "atoms"
[service.counted]
input = "atoms"
operators = ["std:histogram"]
bind = { value = "T" }
keep = []
[service.sorted]
input = "atoms"
sort = { by = ["id"], descending = true }
workers = 3
"""


def write_step(tap):
    tap.write(0, atoms(tap.rank, 0) | {"T": [Patch(T, box) for box in BOXES[tap.rank]]})


def run_on_nfs(job, settings, *variables):
    job.configure(f"[staging]\nstagers = 3\n{settings}{SERVICES}")
    build(job, "nfs.so", "nfs.c", "cc", "-shared", "-fPIC")
    # LD_PRELOAD cannot hold a path with a space in it.
    environment = [
        f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} nfs.so",
        f"LD_LIBRARY_PATH={job.folder.parent}:{os.environ.get('LD_LIBRARY_PATH', '.')}",
        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    ]
    job.spawn(
        "env", *environment, *variables, "ds", "run", "--", *job.application(write_step, RANKS)
    )


@pytest.mark.parametrize("case", [("",), ("files = 'per-stager'",), ("", "NFS_EXPORTER=0")])
def test_no_byte_is_lost(job, case):
    run_on_nfs(job, *case)
    assert "recovered" not in job.finish()
    file = job.step("atoms", 0)
    assert_fields(file, RECORDS | {"T": T})
    assert file["ds/blocks"]["kept"].tolist() == [len(atoms(r, 0)["id"]) for r in range(RANKS)]
    assert file["ds/grids/T"][:, 0].tolist() == [r for r in range(RANKS) for _ in BOXES[r]]
    assert_fields(job.step("sorted", 0), {name: each[::-1] for name, each in RECORDS.items()})
    assert job.step("counted", 0)["ds/blocks"]["seen"].sum() == T.size
    assert list(job.out.glob("counted/*")) == [job.path("counted", 0)]
    assert "0 problems" in job.command("ds", "verify", "out")


def test_the_stand_in_does_damage_a_file_that_is_shared(job):
    run_on_nfs(job, "files = 'shared'")
    job.process.wait(DEADLINE_SECONDS)
    verified = subprocess.run(["ds", "verify", job.out], capture_output=True)
    assert verified.returncode == 1 or "cannot write" in job.output()


def write_around_a_wait(tap):
    tap.write(0, atoms(0, 0))
    tap.meet("alone")


def test_a_rank_finds_a_stager_though_its_file_was_missing_before(job):
    build(job, "missing_names.so", "missing_names.c", "cc", "-shared", "-fPIC")
    job.configure("")
    job.spawn(
        "env",
        f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} missing_names.so",
        f"LD_LIBRARY_PATH={job.folder.parent}:{os.environ.get('LD_LIBRARY_PATH', '.')}",
        *job.application(write_around_a_wait, 1),
    )
    job.await_ranks("alone", 1)
    with subprocess.Popen(["ds-stager"], cwd=job.folder) as stager:
        try:
            job.await_step("atoms", 0)
            job.release("alone")
            assert "has found a stager" in job.finish()
        finally:
            stager.terminate()
