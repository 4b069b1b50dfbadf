# Pull policies in real jobs. What they allow when is tested in test/unit.

import os
from pathlib import Path

import numpy as np
import pytest
from harness import BOX, STEPS, TAILS, assert_fields, atoms, mpi, wait_until

FABRIC = "[staging]\ntransport = 'fabric'\n"


def compute_and_write(tap):
    for step in STEPS:
        tap.iteration()
        with tap.computing():
            np.sort(np.random.default_rng(step).random(200_000))
        tap.write(step, atoms(tap.rank, step), {"key": -tap.rank})


@pytest.mark.parametrize(
    "stack",
    [
        "'phase'",
        "'phase', 'concurrency=1'",
        "'ordered', 'rate=1MB'",
        "'ordered=key', 'adaptive'",
        "'never.ds', 'phase', 'ordered', 'concurrency=2', 'rate=10MB', 'adaptive'",
    ],
)
def test_every_stack_stores_every_step(job, stack):
    settings = f"schedule = [{stack}]\npriority = {{ atoms = 1 }}\n"
    job.configure(FABRIC + settings + BOX + TAILS, never="schedule { return false; }")
    job.run(compute_and_write)
    job.assert_box_and_tails()


def write_and_watch(tap):
    """Never flushes, which would take its blocks past the policies."""
    for step in range(3):
        tap.write(step, atoms(0, step, 50_000))
    tap.meet("written")


def stored(job):
    return [int(path.stem[5:]) for path in sorted(job.out.glob("atoms/step-*"))]


@pytest.mark.parametrize("transport", ["shm", "fabric"])
def test_a_users_schedule_chooses(job, transport):
    source = """
        param long odd = 1;
        schedule {
          return request.step % 2 != odd && request.rank == 0 && request.bytes == 50000 * 56 &&
                 request.age > 0.01 && !request.in_compute && in_flight < 3 && free_bytes > 1e9;
        }"""
    # A service with no operators may be a checkpoint, and would be published in order.
    settings = f"""
        staging = {{ transport = '{transport}', schedule = ['even.ds'] }}
        [service.atoms]
        input = "atoms"
        operators = ["std:box"]
        params = {{ lo = [-1, -1, -1], hi = [2, 2, 2] }}
        place = "stager"
    """
    job.configure(settings, even=source)
    job.start(write_and_watch, ranks=1)
    wait_until(lambda: len(stored(job)) >= 2, "the even steps")
    assert stored(job) == [0, 2]
    job.release("written")
    job.finish()
    assert_fields(job.step("atoms", 1), atoms(0, 1, 50_000))


@pytest.mark.parametrize(
    "case",
    [
        ("schedule = ['own.ds']\npatience = '50ms'", "schedule { return 0; }"),
        ("schedule = ['own.ds']", "schedule { return 1 / request.rank; }"),
        ("schedule = ['rate=20MB']", ""),
        ("schedule = ['adaptive']", ""),
    ],
)
def test_blocks_arrive_with_no_rank_waiting(job, case):
    job.configure(FABRIC + case[0], own=case[1])
    job.start(write_and_watch, ranks=1)
    wait_until(lambda: stored(job) == [0, 1, 2], "every step")
    job.release("written")
    assert ("own.ds:1:" in job.finish()) == ("/" in case[1])
    for step in range(3):
        assert_fields(job.step("atoms", step), atoms(0, step, 50_000))


def write_checkpoint_then_atoms(tap):
    tap.open("checkpoint").write(0, atoms(0, 0, 500_000))
    tap.write(0, atoms(0, 0))
    tap.meet("written")


def test_a_stream_of_higher_priority_passes_a_checkpoint(job):
    """At this rate the checkpoint takes minutes, until its rank waits for it."""
    job.configure(FABRIC + "schedule = ['rate=100KB']\npriority = { atoms = 1 }\npatience = '1h'")
    job.start(write_checkpoint_then_atoms, ranks=1)
    wait_until(lambda: stored(job) == [0], "the later, smaller step")
    assert not list(job.out.glob("checkpoint/step-*"))
    job.release("written")
    job.finish()
    assert_fields(job.step("checkpoint", 0), atoms(0, 0, 500_000))


@pytest.mark.parametrize("how", ["hints", "linked", "preloaded"])
def test_phases_reach_the_stager(job, how):
    """Nothing else would get the block pulled, and the program runs until it has been."""
    here, lib = Path(__file__).parent, os.environ["DS_TEST_BUILD"] + "/lib"
    job.command(
        *(
            "mpicc",
            here / "Inputs/beats.c",
            "-o",
            "beats",
            "-I",
            here / "../../runtime/tap/include",
        ),
        *("-L", lib, f"-Wl,-rpath,{lib}", *["-lds-phases"] * (how == "linked"), "-lds-tap"),
    )
    settings = "schedule = ['phase', 'own.ds']\npatience = '1h'"
    job.configure(FABRIC + settings, own="schedule { return request.in_compute; }")
    preload = ["env", f"LD_PRELOAD={lib}/libds-phases.so"] * (how == "preloaded")
    job.spawn("ds", "run", "--", *mpi(2), *preload, "./beats", *["hints"] * (how == "hints"))
    job.finish()
    assert_fields(job.step("atoms", 0), {"n": np.array([7, 7], "i4")})


@pytest.mark.parametrize(
    "case",
    [
        ("schedule { return request.aeg > 1; }", "did you mean 'age'"),
        ("record { emit(); }", "has no 'schedule' body"),
    ],
)
def test_a_bad_schedule_stops_the_job_before_it_starts(job, case):
    job.configure("staging.schedule = ['own.ds']", own=case[0])
    said = job.command("ds", "run", "--", "touch", "started", status=1)
    assert "own.ds" in said and case[1] in said
    assert not (job.folder / "started").exists()
