# A job that is stopped and restarted ends as one that never stopped. See also restart.py, on what
# is set aside, and restart_campaign.py.

import os
import shlex
import shutil
import signal
from pathlib import Path

import dataservices as ds
import h5py
import numpy as np
import pytest
from faults import kill_job
from harness import (
    BOX,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    joined,
    wait_until,
    whole_step,
)

LOG = "tap.method = 'log'\n"
TWO = "staging.stagers = 2\n"
CHECKPOINT = "[service.atoms]\ninput = 'atoms'\nkeep_last = 1\n"


def write(tap):
    """Rank r dies before step $DEATHS[r], and all stop before $MEET. $COUNT marks the launch."""
    deaths = [int(step) for step in os.environ.get("DEATHS", "").split()]
    count = int(os.environ.get("COUNT", 0)) or None
    for step in map(int, os.environ["STEPS"].split()):
        if step == int(os.environ.get("MEET", -1)):
            tap.meet("steer")
        if deaths and step == deaths[tap.rank]:
            tap.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        tap.write(step, atoms(tap.rank, step, count))


def application(job, steps, ranks=2, only=None, **variables):
    settings = [f"{name}={value}" for name, value in variables.items()]
    listed = "STEPS=" + " ".join(map(str, steps))
    return ["env", listed, *settings, *job.application(write, ranks, only)]


def run(job, steps, *options, status=0, **more):
    command = application(job, steps, **more)
    return job.command("ds", "run", *options, "--", *command, status=status)


def run_in_turn(job, commands, *options, status=0):
    script = "; ".join(map(shlex.join, commands))
    return job.command("ds", "run", *options, "--", "sh", "-c", script, status=status)


def stored(job, service):
    return [int(path.stem[5:]) for path in sorted(job.out.glob(f"{service}/*.h5"))]


def marked(step, count, ranks=2):
    return joined([atoms(rank, step, count) for rank in range(ranks)])


def assert_clean(job):
    assert not job.logs()
    job.command("ds", "verify", "out")


@pytest.mark.parametrize("setting", ["", LOG, TWO])
def test_a_checkpoint_stays_until_a_whole_step_replaces_it(job, setting):
    job.configure(setting + CHECKPOINT)
    run(job, [100, 200], COUNT=30)
    for steps, deaths in ([200], "999 200"), ([0, 1], "1 0"):
        run(job, steps, "--restart", COUNT=40, DEATHS=deaths, status=3)
        job.command("ds", "recover", "out", status=1)
        newest = ds.Reader(job.out, "atoms").newest()
        assert newest.number == 200 and np.array_equal(newest["x"], marked(200, 30)["x"])
    run(job, [200, 300], "--restart", COUNT=50)
    assert_fields(job.step("atoms", 300), marked(300, 50))
    assert stored(job, "atoms") == [0, 300] and not job.step("atoms", 0, complete=0)["x"].size % 40


def test_a_restart_that_is_killed_with_half_a_checkpoint(job):
    job.configure(CHECKPOINT)
    run(job, [200], COUNT=30)
    job.spawn("ds", "run", "--restart", "--", *application(job, [200, 201], only=[0], MEET=201))
    job.await_ranks("steer", 1)
    kill_job(job)
    job.command("ds", "recover", "out", status=int(bool(job.logs())))
    assert_fields(job.step("atoms", 200), marked(200, 30))


@pytest.mark.parametrize(
    "setting, flags",
    [(setting, flags) for setting in ("", LOG, TWO) for flags in (["--restart"], [])],
)
def test_two_launches_in_one_job_never_share_a_step(job, setting, flags):
    job.configure(setting)
    first = application(job, range(10), COUNT=30, DEATHS="8 6")
    said = run_in_turn(job, [first, application(job, range(6, 10), COUNT=40)], *flags)
    for step in range(10):
        assert_fields(job.step("atoms", step), marked(step, 30 if step < 6 else 40))
    assert setting == LOG or "writes to a log" not in said, said
    assert_clean(job)


@pytest.mark.parametrize("setting", ["", LOG, TWO])
def test_a_rank_that_never_started_is_not_made_up_for(job, setting):
    job.configure(setting)
    first = application(job, range(4), only=[0], COUNT=30, DEATHS="3")
    # The missing rank is the first of the next launch to arrive, and the other never does.
    run_in_turn(job, [first, application(job, range(4), only=[1], COUNT=40)], status=1)
    for step in stored(job, "atoms"):
        job.step("atoms", step, complete=0)
    assert stored(job, "atoms") == [0, 1, 2, 3]


@pytest.mark.parametrize("setting", ["", LOG])
def test_a_launch_that_ended_well_is_restarted_on_other_ranks(job, setting):
    job.configure(setting + BOX + TAILS)
    launches = [application(job, range(6), 2), application(job, range(4, 9), 3)]
    run_in_turn(job, launches, "--restart")
    steps = [whole_step(step, 2 if step < 4 else 3) for step in range(9)]
    assert_tails([job.step("tails", step) for step in range(9)], steps, 0.05)
    assert_clean(job)


def test_a_stager_by_itself_serves_the_next_launch(job):
    job.configure("restart = true\n")
    job.spawn("ds-stager")
    job.await_stagers()
    # It would stop by itself if both ranks had come and gone.
    job.command(*application(job, range(4), only=[0], COUNT=30, DEATHS="3"), status=3)
    job.command(*application(job, range(4), COUNT=40))
    job.finish()
    for step in range(4):
        assert_fields(job.step("atoms", step), marked(step, 40))


@pytest.mark.parametrize("steps, left", [(range(8), [4, 7]), ([4, 5], [4, 5])])
def test_keep_last_deletes_nothing_of_a_run_that_is_rerun_by_mistake(job, steps, left):
    job.configure(CHECKPOINT)
    run(job, range(5), COUNT=30)
    assert "exists and is not replaced" in run(job, steps, COUNT=40, status=1)
    assert stored(job, "atoms") == left
    assert_fields(job.step("atoms", 4), marked(4, 30))
    job.command("ds", "recover", "out", "--restart")
    assert stored(job, "atoms") == left[1:]


@pytest.mark.parametrize("setting", ["", LOG, TWO])
def test_every_keeps_its_phase(job, setting):
    stage = "[service.few]\ninput = 'some'\nevery = 2\n"
    job.configure(setting + "[service.some]\ninput = 'atoms'\nevery = 12\n" + stage)
    run(job, range(28))
    run(job, range(21, 40), "--restart")
    # One that goes back no way needs no option.
    run(job, range(40, 50))
    assert stored(job, "some") == [0, 12, 24, 36, 48] and stored(job, "few") == [0, 24, 48]
    assert_clean(job)


@pytest.mark.parametrize("setting, lag", [("", 1), ("", 3), (LOG, 2), (TWO, 2), (TWO, 0)])
def test_params_go_on_from_the_step_before(job, setting, lag):
    stage = "[service.atoms]\ninput = 'atoms'\n" + TAILS.replace("tails]", "later]")
    stage = stage.replace("lag = 1", "").replace('"atoms"\nop', '"whole"\nop')
    stage = stage.replace("service.atoms", "service.whole")
    job.configure(setting + TAILS.replace("lag = 1", f"lag = {lag}") + stage)
    # The last goes back to before the one that it follows.
    for first, end in (0, 8), (6, 7), (7, 9), (5, 12):
        run(job, range(first, end), "--restart")
    steps = [whole_step(step) for step in range(12)]
    assert_tails([job.step("tails", step) for step in range(12)], steps, 0.05, lag)
    assert_tails([job.step("later", step) for step in range(12)], steps, 0.05, lag=None)
    assert_clean(job)


def steer(job):
    """From step 4 on, `box` is larger and `fast` is there."""
    job.spawn("ds", "run", "--", *application(job, range(6), MEET=4))
    job.await_ranks("steer")
    job.command("ds", "set", "out", "box", "hi=[0.7, 0.7, 0.7]")
    job.command("ds", "push", "out", "fast", "std:tails", "-D", "fraction=0.05", "--every", "2")
    job.release("steer")
    job.finish()


@pytest.mark.parametrize(
    "setting, first",
    [*[(setting, first) for setting in ("", LOG, TWO) for first in (2, 5)], ("", 0)],
)
def test_what_was_pushed_or_set_holds_from_where_it_did(job, setting, first):
    job.configure(BOX)
    steer(job)
    job.configure(setting + BOX)
    for steps in range(first, 7), range(7, 9):
        said = run(job, steps, "--restart")
        assert "pushed or set for 'box'" in said and "pushed or set for 'fast'" in said, said
    for step in range(9):
        assert_fields(job.step("box", step), in_box(whole_step(step), hi=0.5 if step < 4 else 0.7))
    assert stored(job, "fast") == [4, 6, 8]
    assert job.step("fast", 8)["ds/operators/tails/params/cut"][()] > 0
    assert_clean(job)


def test_an_edit_of_the_service_has_the_last_word(job):
    job.configure(BOX)
    steer(job)
    job.configure(BOX.replace("0.5", "0.6"))
    assert "'box' has been edited in ds.toml" in run(job, [6, 7], "--restart")
    assert_fields(job.step("box", 7), in_box(whole_step(7), hi=0.6))
    assert stored(job, "fast") == [4, 6]


def test_what_was_inherited_can_be_rolled_back(job):
    job.configure(BOX)
    steer(job)
    for name in job.folder.glob("steer.*"):
        name.unlink()
    job.spawn("ds", "run", "--", *application(job, range(6, 10), MEET=8))
    job.await_ranks("steer")
    for service in "box", "fast":
        job.command("ds", "rollback", "out", service)
    job.release("steer")
    job.finish()
    assert_fields(job.step("box", 7), in_box(whole_step(7), hi=0.7))
    assert_fields(job.step("box", 8), in_box(whole_step(8)))
    assert stored(job, "fast") == [4, 6]


def test_a_rerun_from_the_start_inherits_nothing(job):
    job.configure(BOX)
    steer(job)
    for path in job.out.glob("[bf]*/*"):
        path.unlink()
    assert "pushed or set" not in run(job, range(6))
    assert_fields(job.step("box", 5), in_box(whole_step(5)))
    assert not stored(job, "fast")


def signal_once(tap):
    for step in range(int(os.environ["FIRST"]), 8):
        tap.write(step, atoms(tap.rank, step))
        if step == int(os.environ["SIGNAL"]):
            tap.flush()
            tap.signal("crack")
            journal = max(Path("out/.ds/runs").glob("*/journal"))
            wait_until(lambda journal=journal: b"started with" in journal.read_bytes(), "the event")


@pytest.mark.parametrize("again, steps", [(6, [1, 5, 6, 7]), (2, [1, 2, 3, 4, 5, 6, 7]), (-1, [1])])
def test_an_event_that_comes_at_another_step_leaves_nothing_stale(job, again, steps):
    job.configure(
        """
        service.all.input = "atoms"
        service.detail = { input = "atoms", history = 2 }
        service.next.input = "detail"
        event.crack.start = ["detail"]
        """
    )
    for first, step in (0, 2), (2, again):
        command = ["env", f"FIRST={first}", f"SIGNAL={step}", *job.application(signal_once, 1)]
        said = job.command("ds", "run", "--restart", "--", *command)
    assert stored(job, "detail") == stored(job, "next") == steps
    assert ("held before the restart is lost" in said) == (again == 2)


def test_a_copy_without_its_records_is_warned_of(job):
    run(job, range(3))
    shutil.rmtree(job.out / ".ds")
    assert "start afresh" in run(job, [3], "--restart")


def test_steps_that_a_kill_has_cost_are_named(job):
    job.configure("[service.some]\ninput = 'atoms'\nevery = 4\n")
    run(job, range(10), DEATHS="3 3", status=3)
    assert "killed with nothing stored after step 2" in run(job, range(6, 10), "--restart")
    assert stored(job, "some") == [0, 8]


def write_with_checkpoints(tap):
    """As write(), with a checkpoint every 5 steps."""
    checkpoint = tap.open("checkpoint")
    for step in map(int, os.environ["STEPS"].split()):
        fields = atoms(tap.rank, step, int(os.environ["COUNT"]))
        tap.write(step, fields)
        if step % 5 == 0:
            checkpoint.write(step, fields)
    tap.flush()
    if os.environ["DIES"]:
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    "setting, resumed",
    [("", 11), ("", 10), (LOG, 11), (TWO + "staging.files = 'per-stager'\n", 11)],
)
def test_launches_that_missed_the_newest_checkpoint_are_undone(job, setting, resumed):
    """Two go back to step 5, as if 10 were still in logs, and die. The last finds 10."""
    staged = "[service.staged]\ninput = 'box'\noperators = ['std:tails']\nevery = 2\nlag = 1\n"
    last = "[service.last]\ninput = 'checkpoint'\nkeep_last = 1\n"
    last += "[service.one]\ninput = 'atoms'\nstore = 'series'\noperators = ['std:every_nth']\n"
    last += "params.n = 1000\n"
    job.configure(setting + BOX + TAILS + staged + "params.fraction = 0.05\n" + last)
    launches = (range(13), 300), (range(6, 9), 400), (range(6, 8), 500), (range(resumed, 17), 300)
    for steps, count in launches:
        dies = "yes" if steps[-1] < 16 else ""
        variables = ["STEPS=" + " ".join(map(str, steps)), f"COUNT={count}", f"DIES={dies}"]
        command = ["env", *variables, *job.application(write_with_checkpoints)]
        said = job.command("ds", "run", "--restart", "--", *command, status=3 if dies else 0)
    assert "those that it had set aside are back" in said and "warning" not in said, said
    steps = [marked(step, 300) for step in range(17)]
    for step, fields in enumerate(steps):
        assert_fields(job.step("box", step), in_box(fields))
    assert_tails([job.step("tails", step) for step in range(17)], steps, 0.05)
    assert stored(job, "staged") == list(range(0, 17, 2))
    boxes = [in_box(fields) for fields in steps[::2]]
    assert_tails([job.step("staged", step) for step in range(0, 17, 2)], boxes, 0.05)
    assert len(list(job.out.glob(".superseded/*.abandoned/box/*.h5"))) == 3 + 2
    assert os.listdir(job.out / "one") == ["series.h5"]
    with h5py.File(job.out / "one/series.h5") as series:
        assert series["v"][...].tolist() == [fields["v"][::300].tolist() for fields in steps]
    assert_clean(job)


def write_as_told(tap):
    """In $STEPS, "6" is that step of atoms, "c10" of checkpoint, "d8" of diag; "die" ends it."""
    streams = {"": tap.stream, "c": tap.open("checkpoint"), "d": tap.open("diag")}
    for word in os.environ["STEPS"].split():
        if word == "die":
            tap.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        step = int(word.lstrip("cd"))
        fields = atoms(0, step, int(os.environ["COUNT"]))
        streams[word.rstrip("0123456789")].write(step, fields)


def launch_in_turn(job, *launches):
    """The n-th writes blocks of 10 n records. Returns what the last one said."""
    for number, steps in enumerate(launches, 1):
        command = ["env", f"STEPS={steps}", f"COUNT={10 * number}"]
        command += job.application(write_as_told, 1)
        said = job.command("ds", "run", "--restart", "--", *command, status=3 * ("die" in steps))
    return said


def writers(job, service):
    """For each file, which of those launches wrote it."""
    return "".join(str(len(job.step(service, step)["id"]) // 10) for step in stored(job, service))


FIRST = "4 5 c5 6 7 8 d8 9 10 c10 11 12"
WHOLE = "[service.all]\ninput = 'atoms'\n"
KEPT = "[service.last]\ninput = 'checkpoint'\nkeep_last = 1\n"
LATEST = "[service.latest]\ninput = 'atoms'\nevery = 6\nkeep_last = 1\n"


@pytest.mark.parametrize("method", ["", LOG])
@pytest.mark.parametrize(
    "services, second, third, expected",
    [
        # It goes on from the second launch: from its own file, or a checkpoint of ours.
        (LATEST, "6 7 8 d8 9", "10 11 12 d16", "112222333"),
        (KEPT + LATEST, "6 7 8 c8", "9 10 c10 11 12 d16", "112223333"),
        (KEPT + LATEST, "6 7 8 9 10 c10 die", "11 12", "112222233"),
        (KEPT, "6 7 8 9 10 die", "11 12", "112222233"),
        # It goes on from the first.
        (KEPT, "6 7", "c10 11 12", "111111133"),
        (KEPT, "6 7", "d11 11 12", "111111133"),
        (KEPT, "5 6 7", "10 11 12", "111111333"),
        (KEPT, "6 7 d7 die", "11 12", "111111133"),
        ("", "6 die", "11 12", "111111133"),
    ],
)
def test_only_a_dead_end_is_undone(job, method, services, second, third, expected):
    job.configure(method + WHOLE + services)
    said = launch_in_turn(job, FIRST, second, third)
    assert writers(job, "all") == expected
    assert "error" not in said and "goes on at step" not in said, said
    assert_clean(job)


def test_a_dead_end_may_have_got_further_than_the_launch_that_it_missed(job):
    """Its service fails from step 8 on, as if those steps had died with it."""
    fails = "input { int64_t id; } record { if (input.id < 10 || 1 / (step < 8)) emit(); }"
    job.configure("[service.all]\ninput = 'atoms'\noperators = ['own.ds']\n" + KEPT, own=fails)
    launch_in_turn(job, "4 5 c5 6 7 8 9 10 c10", "6 7 8 9 10 11 12 die")
    command = ["env", "STEPS=11 12", "COUNT=10", *job.application(write_as_told, 1)]
    job.command("ds", "run", "--restart", "--", *command)
    assert writers(job, "all") == "1" * 9


def test_a_jump_to_an_unknown_checkpoint_names_the_hole(job):
    job.configure(WHOLE)
    said = launch_in_turn(job, "4 5 6 7 8 9 10 11 12", "5 6", "5 6", "10 11")
    assert "in between are only in" in said and ": 7, 8, 9" in said, said


def test_an_undone_launch_gives_back_the_logs_that_it_set_aside(job):
    fails = "input { int64_t id; } record { if (input.id / (step - 7) < 99) emit(); }"
    service = "[service.all]\ninput = 'atoms'\noperators = ['own.ds']\n"
    job.configure(service + KEPT, own=fails)
    for steps in FIRST, "6 die", "11 12":
        command = ["env", f"STEPS={steps}", "COUNT=10", *job.application(write_as_told, 1)]
        job.spawn("ds", "run", "--restart", "--", *command)
        job.wait()
    job.configure(service + KEPT, own=fails.replace("- 7", "+ 7"))
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert writers(job, "all") == "1" * 9


def write_a_checkpoint_last(tap):
    tap.meet("open")
    checkpoint = tap.open("checkpoint")
    tap.write(0, atoms(tap.rank, 0))
    checkpoint.write(0, atoms(tap.rank, 0, 30000))
    tap.meet("written")


def test_a_checkpoint_is_never_in_a_log_ahead_of_what_led_up_to_it(job):
    """The stager takes nothing, and the checkpoint does not fit in the buffer."""
    job.configure("tap.buffer = '1MiB'\n[service.last]\ninput = 'checkpoint'\nkeep_last = 1\n")
    job.start(write_a_checkpoint_last)
    job.await_ranks("open")
    job.release("open")
    job.await_ranks("written")
    kill_job(job)
    job.command("ds", "recover", "out")
    assert_fields(job.step("last", 0), marked(0, 30000))
    assert_fields(job.step("atoms", 0), whole_step(0))
