# Full buffers, dead stagers and faults: blocks go to logs, and come back.

import os
import re
import signal
from pathlib import Path

import dataservices as ds
import pytest
from harness import (
    BOX,
    STEPS,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    joined,
    wait_until,
    whole_step,
    write_steps,
)

TRANSPORTS = pytest.mark.parametrize("transport", ["shm", "fabric"])


def pause_midway(tap):
    for step in STEPS:
        if step in (10, 21):
            tap.meet(f"before {step}")
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize(
    "when_full", [pytest.param("spill", marks=pytest.mark.quick), "wait", "drop"]
)
def test_a_block_larger_than_the_buffer_is_spilled(job, when_full):
    job.configure(f"tap = {{ buffer = '16KiB', when_full = '{when_full}' }}" + BOX + TAILS)
    said = job.run(write_steps)
    assert "12 blocks through the taps' logs" in said and "recovered" not in said
    job.assert_box_and_tails()


@TRANSPORTS
def test_waiting_for_the_buffer_spills_nothing(job, transport):
    job.configure(
        f"staging.transport = '{transport}'\ntap = {{ buffer = '150KiB', when_full = 'wait' }}"
        + (BOX + "place = 'stager'" + TAILS + "place = 'stager'")
    )
    assert "logs" not in job.run(write_steps)
    job.assert_box_and_tails()


@TRANSPORTS
def test_a_step_larger_than_the_stagers_memory(job, transport):
    job.configure(f"staging = {{ transport = '{transport}', memory = '1KiB' }}" + BOX + TAILS)
    job.run(write_steps, ranks=3)
    job.assert_box_and_tails(ranks=3)


def overfill(tap):
    """Rank 1's buffer has room for one of its blocks, and rank 0's for all."""
    for step in range(3):
        if step == 0:
            tap.meet("opened")
        if step == 2:
            tap.meet("written")
            tap.flush()
        tap.write(step, atoms(tap.rank, step, 15_000 if tap.rank else 100))


@pytest.mark.parametrize("when_full", ["spill", "drop"])
def test_a_full_buffer(job, when_full):
    job.configure(f"tap = {{ buffer = '1MiB', when_full = '{when_full}', timeout = '100s' }}")
    job.start(overfill)
    job.await_ranks("opened")
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    job.release("opened")
    job.await_ranks("written")
    os.kill(stager, signal.SIGCONT)
    job.release("written")
    said = job.finish(status=when_full == "drop")
    for step in range(3):
        blocks = [atoms(0, step, 100), atoms(1, step, 15_000)]
        if (when_full, step) == ("drop", 1):
            assert "could not be stored whole: 1\n" in said
            assert job.step("atoms", 1, complete=0)["ds/missing_ranks"][...].tolist() == [1]
            assert_fields(job.step("atoms", 1, complete=0), blocks[0])
        else:
            assert_fields(job.step("atoms", step), joined(blocks))


@TRANSPORTS
def test_a_killed_stager(job, transport):
    job.configure(f"staging.transport = '{transport}'" + BOX + TAILS)
    job.start(pause_midway)
    job.await_ranks("before 10")
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("before 10")
    job.release("before 21")
    assert "has lost its stager" in job.finish()
    job.assert_box_and_tails()


@TRANSPORTS
def test_a_stopped_stager(job, transport):
    job.configure(f"staging.transport = '{transport}'\ntap.timeout = '1s'" + BOX + TAILS)
    job.start(pause_midway)
    job.await_ranks("before 10")
    os.kill(job.descendant("ds-stager"), signal.SIGSTOP)
    job.release("before 10")
    job.await_ranks("before 21")
    wait_until(lambda: job.output().count("has lost its stager") == 2, "the taps to notice")
    job.release("before 21")
    job.finish()
    job.assert_box_and_tails()


def test_a_pushed_version_survives_the_stager(job):
    job.configure(BOX)
    job.start(pause_midway)
    job.await_ranks("before 10")
    job.command("ds", "push", "out", "box", "std:box", "-D", "hi=[0.8, 0.8, 0.8]")
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("before 10")
    job.release("before 21")
    job.finish()
    for step in STEPS:
        assert_fields(job.step("box", step), in_box(whole_step(step), hi=0.5 if step < 10 else 0.8))


def test_no_rank_waits_for_another_to_finalize(job):
    job.configure("tap.timeout = '1s'" + BOX + TAILS)
    first, second = (job.application(write_steps, only=[rank]) for rank in (1, 0))
    script = f'"${{@:1:{len(first)}}}" && "${{@:{len(first) + 1}}}"'
    job.command("ds", "run", "--", "bash", "-c", script, "bash", *first, *second)
    job.assert_box_and_tails()


def die_early(tap):
    for step in range(3):
        tap.write(step, atoms(tap.rank, step))
        if tap.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_dead_rank_costs_only_its_later_blocks(job):
    job.configure(BOX)
    assert "2 steps of 'box' could not be stored whole: 1, 2" in job.run(die_early, status=3)
    assert_fields(job.step("box", 0), in_box(whole_step(0)))
    assert_fields(job.step("box", 2, complete=0), in_box(atoms(0, 2)))


@pytest.mark.parametrize("place", ["tap", "stager"])
def test_a_fault_costs_one_service_one_block(job, place):
    job.configure(
        BOX + f"[service.ratio]\ninput = 'atoms'\noperators = ['ratio.ds']\nplace = '{place}'",
        ratio="input { long id; }\nrecord {\n"
        "  if (step != 10 || 5 / (input.id - 1000000007) < 9) emit();\n}",
    )
    said = job.run(write_steps, status=1)
    (line, *_) = [line for line in said.splitlines() if line.startswith("ratio.ds:3:")]
    assert all(word in line for word in ("division by zero", "rank 1", "step 10", "record 7")), line
    assert_fields(job.step("ratio", 10, complete=0), atoms(0, 10))
    assert_fields(job.step("ratio", 20), whole_step(20))
    assert_fields(job.step("box", 10), in_box(whole_step(10)))
    logged = b"".join(log.read_bytes() for log in job.logs())
    assert atoms(1, 10)["v"].tobytes() in logged


def skip_steps(tap):
    """The last rank leaves out $SKIPPED."""
    skipped = list(map(int, os.environ["SKIPPED"].split()))
    for step in range(12):
        if tap.rank < tap.ranks - 1 or step not in skipped:
            tap.write(step, atoms(tap.rank, step))
    tap.meet("written")


@pytest.mark.parametrize(
    "setting, ranks, skipped",
    [
        ("", 2, [5]),
        ("", 3, [4, 8]),
        ("", 2, [0]),
        ("staging.stagers = 2", 2, [5, 7]),
        ("tap.method = 'log'", 2, [3]),
    ],
)
def test_a_rank_that_skips_a_step_costs_that_step(job, setting, ranks, skipped):
    job.configure(setting + BOX + "every = 2" + TAILS)
    listed = "SKIPPED=" + " ".join(map(str, skipped))
    job.spawn("ds", "run", "--", "env", listed, *job.application(skip_steps, ranks))
    job.await_ranks("written", ranks)
    if "log" not in setting:
        job.await_step("tails", 11)
    job.release("written")
    said = job.finish(status=1)
    assert "log" in setting or ("has skipped step" in said and "logs" not in said), said
    steps = [whole_step(step, ranks - (step in skipped)) for step in range(12)]
    files = [job.step("tails", step, complete=step not in skipped) for step in range(12)]
    assert_tails(files, steps, 0.05)
    assert len(list(job.out.glob("box/*.h5"))) == 6
    for step in range(0, 12, 2):
        assert_fields(job.step("box", step, complete=step not in skipped), in_box(steps[step]))


def leave_unflushed(tap):
    tap.meet("opened")
    tap.write(0, atoms(0, 0))
    tap.meet("written")


def test_blocks_that_die_with_rank_and_stager_fail_the_run(job):
    job.spawn(
        "ds", "run", "--", "sh", "-c", '"$@"; true', "sh", *job.application(leave_unflushed, 1)
    )
    job.await_ranks("opened", ranks=1)
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    job.release("opened")
    (rank,) = job.await_ranks("written", ranks=1)
    os.kill(rank, signal.SIGSTOP)
    os.kill(stager, signal.SIGKILL)
    os.kill(rank, signal.SIGKILL)
    assert "steps may be missing" in job.finish(status=1)


def disagree(tap):
    tap.write(0, {"x": atoms(tap.rank, 0)["x"].astype("f4" if tap.rank else "f8")})


def test_ranks_that_disagree_on_a_type(job):
    said = job.run(disagree, status=1)
    assert "rank 1 has float x[3], but rank 0 has double x[3]" in said
    assert job.logs() and not job.path("atoms", 0).exists()


def write_past_the_limit(tap):
    tap.write(0, atoms(0, 0))
    try:
        tap.write(1, atoms(0, 1, 100_000))
    except ds.Error as error:
        Path("refused").write_text(f"{error.code} {error}")
    tap.write(2, atoms(0, 2))


def test_a_block_that_cannot_be_stored_is_an_error_and_no_more(job):
    job.configure("tap.method = 'log'")
    application = job.application(write_past_the_limit, ranks=1)
    job.command("ds", "run", "--", "prlimit", "--fsize=1000000", *application, status=1)
    assert re.match("4 ds_end: cannot write .*ulimit -f", (job.folder / "refused").read_text())
    for step in (0, 2):
        assert_fields(job.step("atoms", step), atoms(0, step))


def test_sigterm_reaches_the_command_and_the_stager_drains(job):
    job.configure(BOX)
    script = '"$@" && touch done && exec sleep 600'
    job.spawn("ds", "run", "--", "sh", "-c", script, "sh", *job.application(write_steps))
    wait_until((job.folder / "done").exists, "the ranks")
    assert "another job is writing" in job.command("ds", "run", "--", "true", status=1)
    job.process.terminate()
    job.finish(128 + signal.SIGTERM)
    assert_fields(job.step("box", 100), in_box(whole_step(100)))
    assert not (job.out / ".ds/contact").exists()


def test_a_stager_started_by_hand(job):
    job.configure(BOX + TAILS)
    job.spawn("ds-stager")
    contact = job.out / ".ds/contact"
    wait_until(contact.exists, "the contact file")
    assert contact.stat().st_mode & 0o777 == 0o600
    assert job.command(*job.application(write_steps)) == ""
    job.finish()
    job.assert_box_and_tails()
