# Stagers and ranks that go away, and come back or do not, while the job runs on.

import ctypes
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from faults import await_end, send
from harness import (
    BOX,
    STEPS,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    call,
    in_box,
    joined,
    mpi,
    wait_until,
    whole_step,
    write_steps,
)


def pause_often(tap):
    for step in STEPS:
        if step in (10, 21):
            tap.meet(f"before {step}")
        tap.write(step, atoms(tap.rank, step))
    tap.meet("end")


def await_saying(job, text, times=1):
    wait_until(lambda: job.output().count(text) >= times, text)


def kill_and_await_return(job):
    returns = job.output().count("has a stager again")
    os.kill(job.descendants("ds-stager")[-1], signal.SIGKILL)
    await_saying(job, "has a stager again", returns + 2)


def await_uptime(job, seconds):
    """Until the stager's own deadlines have had so long to run out."""

    def uptime():
        return json.loads(job.command("ds", "status", "out", "--json")).get("seconds") or 0

    then = uptime()
    wait_until(lambda: uptime() > then + seconds, "the stager's clock")


def begin_outage(job):
    """There is no stager until `ds run` is continued."""
    stager = job.descendant("ds-stager")
    job.process.send_signal(signal.SIGSTOP)
    os.kill(stager, signal.SIGKILL)
    await_saying(job, "has lost its stager", 2)


@pytest.mark.parametrize("stagers", [pytest.param(1, marks=pytest.mark.quick), 2])
def test_commands_survive_and_can_be_rolled_back(job, stagers):
    job.configure(f"staging.stagers = {stagers}" + BOX + TAILS)
    job.start(pause_often)
    job.await_ranks("before 10")
    job.command("ds", "push", "out", "box", "std:box", "-D", "hi=[0.8, 0.8, 0.8]")
    job.command("ds", "set", "out", "box", "lo=[0.1, 0.1, 0.1]")
    kill_and_await_return(job)
    job.release("before 10")
    job.await_ranks("before 21")
    job.await_step("tails", 20)
    job.command("ds", "rollback", "out", "box")
    kill_and_await_return(job)
    misbound = ["push", "out", "tails", "std:tails", "--bind", "v=nothere"]
    assert "nothere" in job.command("ds", *misbound, status=1)
    assert "version 3" in job.command("ds", "push", "out", "box", "std:box")
    job.release("before 21")
    job.await_step("tails", 100)
    job.release("end")
    said = job.finish()
    assert "the staging area, 2 times" in said and "recovered:" not in said
    for step in STEPS:
        lo, hi = (0, 0.5) if step < 10 else (0.1, 0.8) if step < 21 else (0, 0.8)
        assert_fields(job.step("box", step), in_box(whole_step(step), lo, hi))
    job.command("ds", "report", "out")
    assert "restarted" in (job.out / "report.html").read_text()


def test_a_stager_that_stays_stopped_is_replaced(job):
    job.configure("tap.timeout = '0.5s'" + BOX + TAILS)
    job.start(pause_often)
    job.await_ranks("before 10")
    os.kill(job.descendant("ds-stager"), signal.SIGSTOP)
    job.release("before 10")
    job.release("before 21")
    job.await_step("tails", 100)
    job.release("end")
    assert "does not answer" in job.finish()
    job.assert_box_and_tails()


@pytest.mark.parametrize("restarts", [0, 1])
def test_restarts_that_publish_nothing_are_given_up(job, restarts):
    job.configure(f"staging.relaunches = {restarts}" + BOX + TAILS)
    job.start(pause_often)
    job.await_ranks("before 10")
    for service in "box", "tails":
        job.await_step(service, 5)
    job.command("ds", "set", "out", "box", "lo=[0, 0, 0]")
    for _ in range(restarts):
        kill_and_await_return(job)
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    await_saying(job, "it is not started again")
    for name in "before 10", "before 21", "end":
        job.release(name)
    assert "recovered:" in job.finish()
    job.assert_box_and_tails()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_stager_started_by_hand_takes_over_the_run(job, number):
    job.configure(BOX + TAILS)
    with subprocess.Popen(["ds-stager"], cwd=job.folder) as first:
        wait_until((job.out / ".ds/contact").exists, "the contact file")
        job.spawn(*job.application(pause_often))
        job.await_ranks("before 10")
        first.send_signal(number)
    job.release("before 10")
    job.await_ranks("before 21")
    wait_until(lambda: len(job.logs()) == 2, "the ranks' logs")
    with subprocess.Popen(["ds-stager"], cwd=job.folder) as second:
        job.release("before 21")
        job.await_step("tails", 100)
        job.release("end")
        job.finish()
    assert second.returncode == 0
    job.assert_box_and_tails()


def test_a_rank_tries_again_if_its_stager_is_slow_to_admit_it(job):
    job.configure("tap.timeout = '1s'\nstaging.stagers = 2" + BOX + TAILS)
    # They are started by hand, since `ds run` would replace those that do not answer.
    staging = job.another("staging")
    staging.spawn("env", "-C", job.folder, *mpi(2), "ds-stager")
    job.await_stagers()
    job.spawn(*job.application(pause_often))
    job.await_ranks("before 10")
    lead, other = sorted(
        staging.descendants("ds-stager"),
        key=lambda pid: b"OMPI_COMM_WORLD_RANK=1" in Path(f"/proc/{pid}/environ").read_bytes(),
    )
    send([lead, other], signal.SIGSTOP)
    await_saying(job, "has lost its stager", 2)
    # Rank 1's stager now answers, but only the lead can admit a rank.
    os.kill(other, signal.SIGCONT)
    await_saying(job, "rank 1 goes on with its log: the stager did not admit it")
    os.kill(lead, signal.SIGCONT)
    await_saying(job, "rank 1 has a stager again")
    await_saying(job, "rank 0 has a stager again")
    for name in "before 10", "before 21", "end":
        job.release(name)
    job.finish()
    staging.finish()
    job.assert_box_and_tails()


def steer(tap):
    """Its loan, its signal and its question all span a restart."""
    fields = atoms(tap.rank, 0)
    tap.write(0, fields)
    address = ctypes.POINTER(ctypes.c_double)()
    call("ds_alloc", tap.stream, ctypes.c_size_t(fields["x"].nbytes), ctypes.byref(address))
    lent = np.ctypeslib.as_array(address, fields["x"].shape)
    tap.meet("lent")
    if tap.rank == 0:
        tap.signal("crack")
    tap.meet("signalled")
    lent[...] = fields["x"]
    tap.write(1, {**fields, "x": lent})
    for step in 2, 3:
        tap.write(step, fields)
    assert tap.stream.event_count("crack") == 2


def test_loans_and_events_span_a_restart(job):
    job.configure(BOX + "place = 'stager'")
    job.start(steer)
    job.await_ranks("lent")
    job.command("ds", "signal", "out", "crack")
    begin_outage(job)
    job.release("lent")
    job.await_ranks("signalled")
    job.process.send_signal(signal.SIGCONT)
    await_saying(job, "has a stager again", 2)
    job.command("ds", "set", "out", "box", "lo=[0, 0, 0]")
    job.release("signalled")
    job.finish()
    assert_fields(job.step("box", 1), in_box(whole_step(0)))


def signal_in_turn(tap):
    tap.write(0, atoms(tap.rank, 0))
    for turn in range(2):
        if tap.rank == turn:
            tap.signal("all")
        tap.meet(f"turn {turn}")


def test_an_event_of_all_ranks_spans_a_restart_and_an_edit(job):
    job.configure(BOX + "[event.all]\nwhen = 'all'\nrun = ['touch', 'ran']")
    job.start(signal_in_turn)
    job.await_ranks("turn 0")
    # The ranks' answers to this come after their signals.
    job.command("ds", "set", "out", "box", "lo=[0, 0, 0]")
    job.configure("a file for the next job, and half written")
    kill_and_await_return(job)
    assert not (job.folder / "ran").exists()
    job.release("turn 0")
    wait_until((job.folder / "ran").exists, "the event's command")
    job.release("turn 1")
    job.finish()


def test_an_event_that_specialize_signalled_is_raised_by_the_next_stager(job):
    job.configure(
        "[service.alarm]\ninput = 'atoms'\noperators = ['alarm.ds']\n"
        "[event.found]\nrun = ['touch', 'ran']",
        alarm="input { long id; }\nrecord { emit(); }\n"
        'specialize { if (step == 5) signal("found"); }',
    )
    job.start(pause_often)
    job.await_ranks("before 10")
    wait_until((job.folder / "ran").exists, "the event's command")
    job.await_step("alarm", 5)
    begin_outage(job)
    # As if the stager had died just before it noted the event.
    (journal,) = job.out.glob(".ds/runs/*/journal")
    journal.write_bytes(journal.read_bytes().replace(b"signalled by", b"............"))
    (job.folder / "ran").unlink()
    job.process.send_signal(signal.SIGCONT)
    wait_until((job.folder / "ran").exists, "the event's command")
    for name in "before 10", "before 21", "end":
        job.release(name)
    job.finish()


def finish_apart(tap):
    for step in STEPS:
        if step == 10:
            tap.meet("before 10")
        tap.write(step, atoms(tap.rank, step))
    if tap.rank == 0:
        tap.meet("alone")


def test_a_rank_that_ends_in_an_outage_is_not_left_out(job):
    job.configure("staging.rank_timeout = '0.2s'" + BOX + TAILS)
    job.start(finish_apart)
    job.await_ranks("before 10")
    job.await_step("tails", 5)
    begin_outage(job)
    job.release("before 10")
    job.await_ranks("alone", ranks=1)
    job.process.send_signal(signal.SIGCONT)
    await_saying(job, "has a stager again")
    await_uptime(job, 0.5)
    job.release("alone")
    assert "without rank" not in job.finish()
    job.assert_box_and_tails()


def test_a_stager_that_freezes_in_the_drain_is_ended(job):
    job.configure("tap.timeout = '0.5s'" + BOX + TAILS)
    job.start(pause_often)
    job.release("before 10")
    job.release("before 21")
    job.await_ranks("end")
    stager = job.descendant("ds-stager")
    # Unlike SIGSTOP, this is not undone by SIGCONT.
    ptrace, seize, interrupt = ctypes.CDLL(None).ptrace, 0x4206, 0x4207
    assert ptrace(seize, stager, None, None) == ptrace(interrupt, stager, None, None) == 0
    job.release("end")
    while not os.WIFSIGNALED(os.waitpid(stager, 0)[1]):
        pass
    assert "does not answer" in job.finish()
    job.assert_box_and_tails()


def test_a_stager_that_is_killed_as_it_starts_is_started_again(job):
    script = '[ -e once ] || { touch once; kill -9 $$; }; exec "$@"'
    job.configure(f"staging.launcher = ['sh', '-c', '{script}', 'sh']" + BOX + TAILS)
    assert "status 137, and is started again" in job.run(write_steps)
    job.assert_box_and_tails()


def test_a_rank_that_is_stopped_across_a_restart_is_not_taken_for_dead(job):
    job.configure("tap.timeout = '0.3s'" + BOX + TAILS)
    job.start(pause_often)
    _, stopped = job.await_ranks("before 10")
    os.kill(stopped, signal.SIGSTOP)
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    for name in "before 10", "before 21":
        job.release(name)
    await_saying(job, "rank 0 has a stager again")
    await_uptime(job, 1.5)
    os.kill(stopped, signal.SIGCONT)
    job.release("end")
    assert "without rank" not in job.finish()
    job.assert_box_and_tails()


def test_stagers_do_not_outlive_their_launcher(job):
    job.configure("staging.launcher = ['sh', '-c', '\"$@\"; exit $?', 'sh']" + BOX + TAILS)
    job.start(pause_often)
    job.await_ranks("before 10")
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    os.kill(job.descendant(Path(shutil.which("sh")).resolve().name), signal.SIGKILL)
    await_saying(job, "has a stager again", 2)
    await_end([stager])
    for name in "before 10", "before 21", "end":
        job.release(name)
    job.finish()
    job.assert_box_and_tails()


def lose_rank_1(tap):
    for step in STEPS:
        if step == 10 and tap.rank == 1:
            tap.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        tap.write(step, atoms(tap.rank, step))
    tap.meet("end")


@pytest.mark.parametrize("stagers", [1, 3])
def test_steps_go_on_without_a_dead_rank(job, stagers):
    job.configure(f"tap.timeout = '1s'\nstaging.stagers = {stagers}" + BOX + TAILS)
    job.start(lose_rank_1, ranks=3)
    for service in "box", "tails":
        job.await_step(service, 100)
    job.release("end")
    assert "without rank 1, which has died" in job.finish(status=3)
    assert_fields(job.step("box", 5), in_box(whole_step(5, 3)))
    for step in STEPS[2:]:
        file = job.step("box", step, complete=0)
        assert file["ds/missing_ranks"][...].tolist() == [1]
        assert_fields(file, in_box(joined([atoms(0, step), atoms(2, step)])))


def hang_rank_1(tap):
    for step in STEPS:
        if (step, tap.rank) == (10, 1):
            tap.meet("hung")
        if step == 21:
            tap.meet("together")
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize("stagers", [1, 2])
def test_a_rank_that_hangs_and_recovers_loses_nothing(job, stagers):
    job.configure(f"staging = {{ rank_timeout = '0.5s', stagers = {stagers} }}" + BOX)
    job.start(hang_rank_1)
    job.await_step("box", 20)
    with job.step("box", 20, complete=0) as file:
        assert file["ds/missing_ranks"][...].tolist() == [1]
        assert_fields(file, in_box(atoms(0, 20)))
    job.release("hung")
    job.await_ranks("together")
    job.release("together")
    said = job.finish()
    assert "'rank_timeout' behind" in said and "lost its stager" not in said
    for step in STEPS:
        assert_fields(job.step("box", step), in_box(whole_step(step)))
    assert not job.logs()


def write_more(tap):
    for step in 200, 300:
        tap.write(step, atoms(tap.rank, step))


def test_a_second_program_goes_on_with_a_restarted_stager(job):
    job.configure(BOX + TAILS)
    first, second = (job.application(each) for each in (write_steps, write_more))
    pause = "touch between; until [ -e go ]; do sleep 0.01; done"
    script = f'"${{@:1:{len(first)}}}"; {pause}; "${{@:{len(first) + 1}}}"'
    job.spawn("ds", "run", "--", "bash", "-c", script, "bash", *first, *second)
    wait_until((job.folder / "between").exists, "the first program")
    for service in "box", "tails":
        job.await_step(service, 100)
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    await_saying(job, "starting again")
    wait_until((job.out / ".ds/contact").exists, "the contact file")
    (job.folder / "go").touch()
    job.finish()
    steps = [*STEPS, 200, 300]
    assert_tails([job.step("tails", step) for step in steps], list(map(whole_step, steps)), 0.05)
