# Workers: trades by hand and by the manager, launchers, going offline, and kills at any point.

import os
import random
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from harness import STEPS, atoms, descendants, wait_until, whole_step, write_steps
from stages import ALL, assert_steps, ledger, marks, plugin, scaled, status, tries, write_and_wait


def scale(job, *words, status=0):
    return job.command("ds", "scale", "out", *map(str, words), status=status)


def await_workers(job, **wanted):
    """Until the stages have these, and the job has no other."""

    def arrived():
        stages = status(job)["stages"]
        listed = {name: [p["pid"] for p in stages[name]["processes"]] for name in wanted}
        counts = {name: len(pids) for name, pids in listed.items()}
        return counts == wanted and sorted(sum(listed.values(), [])) == job.descendants(
            "ds-stage-worker"
        )

    wait_until(arrived, wanted)


def wait_then_write(tap):
    tap.meet("ready")
    write_and_wait(tap)


def start(job, function=wait_then_write):
    job.start(function)
    job.await_ranks("ready")
    wait_until(lambda: list(job.out.glob(".ds/runs/*/stages/status.json")), "the manager")


def finish(job):
    job.release("ready")
    job.release("written")
    return job.finish()


def two_stages(job, pool, a="", b="", **options):
    first, second = plugin(job, "a", "all", a, **options), plugin(job, "b", "a", b, factor=2)
    job.configure(ALL + first + second + f"[pipeline]\n{pool}\n")


def both(step):
    return scaled(step, a=1, b=2)


def test_scaling_by_hand(job):
    two_stages(
        job, "workers = 4\nmanage = false", a="max_workers = 3", b="workers = 2", gate="open"
    )
    start(job)
    assert "can have at most 3" in scale(job, "a", 4, status=1)
    assert "--from" in scale(job, "a", 3, status=1)
    assert "those that do are a, b" in scale(job, "all", 2, status=1)
    scale(job, "a", "many", status=2)
    assert "with 1 from 'b'" in scale(job, "a", 3, "--from", "b")
    await_workers(job, a=3, b=1)

    job.release("ready")
    wait_until(lambda: all(tries(job, "a", step) for step in STEPS[:3]), "three at once")
    assert len({tries(job, "a", step)[0] for step in STEPS[:3]}) == 3
    wait_until(lambda: status(job)["stages"]["a"]["queued_steps"] == 3, "the rest to wait")
    scale(job, "a", 1)
    (job.folder / "open").touch()
    await_workers(job, a=1, b=1)
    finish(job)
    assert_steps(job, "b", both)
    # A busy worker finishes its step before it goes.
    assert all(len(tries(job, "a", step)) == 1 for step in STEPS)
    assert "no job" in scale(job, "a", 1, status=1)


def test_an_mpi_job_changes_size_between_steps(job):
    job.configure(ALL + plugin(job, "a", "all", mpi=True) + "[pipeline]\nworkers = 2")
    start(job)
    scale(job, "a", 2)
    wait_until(lambda: len(job.descendants("ds-stage-worker")) == 2, "two ranks")
    finish(job)
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    assert job.step("a", 100).attrs["ids_and_ranks"][1] == 2


@pytest.mark.parametrize("case", [("workers = 3", ""), ("", "workers = 2")])
def test_the_manager_gives_a_bottleneck_a_spare_or_a_neighbours_worker(job, case):
    job.configure(
        ALL
        + plugin(job, "a", "all", "latency = '200ms'\nmax_workers = 2", gate="open")
        + plugin(job, "b", "all", case[1])
        + f"[pipeline]\n{case[0]}\n"
    )
    start(job)
    job.release("ready")
    await_workers(job, a=2, b=1)
    (job.folder / "open").touch()
    finish(job)
    assert {"a": 2, "b": 1} in [trade["workers"] for trade in ledger(job, "trade")]
    assert_steps(job, "a", lambda step: scaled(step, a=1))


def test_offline_stages_owe_their_steps_and_recovery_pays(job):
    job.configure(
        ALL
        + "store = false\n"
        + plugin(job, "a", "all", "latency = '100ms'\nessential = false", gate="open")
        + plugin(job, "b", "a", factor=2)
        + "[service.sorted]\ninput = 'all'\nsort = 'id'\n"
    )
    start(job)
    job.release("ready")
    wait_until(lambda: status(job)["stages"]["a"]["state"] == "offline", "the last resort")
    assert status(job)["stages"]["b"]["state"] == "offline"
    assert "depends on 'a'" in scale(job, "b", 1, status=1)
    (job.folder / "open").touch()
    assert "'b' is offline, and owes 6 steps" in finish(job)

    assert_steps(job, "sorted", whole_step)
    owed = [step for step in STEPS if not job.path("a", step).exists()]
    assert STEPS[-1] in owed
    assert_steps(job, "all", whole_step, owed)
    assert all(marks(job)["all", step] == ["a", "b"] for step in owed)
    job.command("ds", "verify", "out")
    job.command("ds", "recover", "out")
    assert_steps(job, "b", both)
    assert not marks(job) and not (job.out / "all").exists()
    assert all(len(tries(job, "a", step)) == 1 for step in STEPS)


def test_a_job_whose_folder_has_moved(job):
    two_stages(job, "")
    start(job)
    scale(job, "b", 0)
    finish(job)
    old, job.folder = job.folder, job.folder.rename(job.folder.with_name("moved"))
    job.out = job.folder / "out"
    said = job.command("ds", "recover", "out", status=1)
    assert f"cannot enter the job's folder '{old}'" in said and "recover -c" in said, said
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert_steps(job, "b", both)


def test_a_stage_that_comes_back_catches_up(job):
    two_stages(job, "")
    start(job)
    scale(job, "b", 0)
    scale(job, "a", 2)
    scale(job, "a", "auto")
    job.release("ready")
    wait_until(lambda: len(marks(job)) == len(STEPS), "the marks")
    assert "with 1 from 'a'" in scale(job, "b", "auto")
    job.await_step("b", STEPS[-1])
    finish(job)
    assert_steps(job, "b", both)
    assert not marks(job)


def test_a_paused_stage_owes_nothing(job):
    two_stages(job, "")
    start(job)
    job.command("ds", "pause", "out", "b")
    finish(job)
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    assert_steps(job, "b", None, [])
    assert not marks(job)


def test_workers_start_through_the_sites_launcher(job):
    (job.folder / "launch").write_text('#!/bin/sh\necho "$1 $2" >> launched\nshift 2\nexec "$@"\n')
    (job.folder / "launch").chmod(0o755)
    pool = "launcher = ['./launch', '{hosts}', '{workers}']\nhosts = ['n1', 'n2']\nmanage = false"
    two_stages(job, pool, a="workers = 2")
    job.run(write_steps)
    assert_steps(job, "b", both)
    assert sorted((job.folder / "launched").read_text().splitlines()) == ["n1 1", "n1 1", "n2 1"]


def test_a_launcher_that_fails_loses_nothing(job):
    two_stages(job, "launcher = ['false']")
    assert "a worker could not start" in job.run(write_steps, status=1)
    job.command("ds", "recover", "out")
    assert_steps(job, "b", both)


def write_until_told(tap):
    tap.meet("ready")
    step = 0
    while not Path("written.go").exists():
        wait_until(lambda s=step: Path(f"next.{s}").exists() or Path("written.go").exists(), "more")
        if Path(f"next.{step}").exists():
            tap.write(step, atoms(tap.rank, step))
            step += 1


def test_kills_during_trades_lose_no_worker_and_no_step(job):
    two_stages(job, "workers = 4\nmanage = false", a="retries = 50", b="retries = 50")
    start(job, write_until_told)
    job.release("ready")
    dice, steps = random.Random(1), range(24)
    for step in steps:
        (job.folder / f"next.{step}").touch()
        gainer, donor = dice.sample("ab", 2)
        scale(job, gainer, 3, "--from", donor)
        # The trade is on record, and its workers are now coming and going.
        program = dice.choice(["ds-stage-manager", "ds-stage-worker"])
        for pid in job.descendants(program)[-1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if step % 4 == 3:
            await_workers(job, **{gainer: 3, donor: 1})
    job.await_step("b", steps[-1])
    finish(job)
    assert all(sum(trade["workers"].values()) == 4 for trade in ledger(job, "trade"))
    assert_steps(job, "b", both, steps)
    assert sorted(done["step"] for done in ledger(job, "done")) == sorted([*steps] * 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_drain_leaves_no_worker_and_marks_what_is_owed(job, number):
    two_stages(job, "", gate="open")
    # A shell starts its background jobs with SIGINT ignored.
    job.spawn("env", "--default-signal=INT", "ds", "run", "--", *job.application(write_steps))
    wait_until(lambda: "waiting for the pipeline" in job.output(), "the drain")
    workers = job.descendants("ds-stage-worker")
    job.process.send_signal(number)
    job.finish(-number)
    wait_until(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in workers), "their end")
    wait_until(lambda: marks(job) == {("all", step): ["a", "b"] for step in STEPS}, "the marks")
    (job.folder / "open").touch()
    job.command("ds", "recover", "out")
    assert_steps(job, "b", both)


def test_a_killed_job_is_finished_by_recovery(job):
    two_stages(job, "", a="store = false", gate="open")
    start(job)
    job.release("ready")
    job.await_step("all", STEPS[-1])
    for pid in [job.process.pid, *descendants(job.process.pid)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.finish(-signal.SIGKILL)
    (job.folder / "open").touch()
    job.command("ds", "recover", "out")
    assert_steps(job, "b", both)
    assert not (job.out / "a").exists()
