# Events from operators, ranks and outside, and the history that they store.

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BOX, assert_fields, atoms, in_box, wait_until, whole_step

WATCH = """
param long at = 8; feature moments m;
record { observe(m, 1); }
specialize { if (step == at) signal("crack"); }
"""
WATCHER = "[service.watch]\ninput = 'atoms'\noperators = ['watch.ds']\n"
LOG = "import os; open('ran', 'a').write(repr([os.environ['DS_' + n] for n in NAMES]) + '\\\\n')"
RUN = f'''run = ["{sys.executable}", "-c", "{LOG.replace("NAMES", "('EVENT', 'RANK', 'STEP')")}"]'''


def stored(job, service):
    return [int(path.stem[5:]) for path in sorted(job.out.glob(f"{service}/*.h5"))]


def write_in_step(tap):
    """Each step is stored before the next begins, so that an event comes between them."""
    for step in range(16):
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
        wait_until(Path(f"out/watch/step-{step:08}.h5").exists, "a step")


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param("", marks=pytest.mark.quick),
        "staging.transport = 'fabric'",
        "staging.stagers = 2",
        "staging.memory = '300kB'",
        "tap.buffer = '1kB'",
    ],
)
def test_a_trigger_stores_what_led_up_to_it(job, settings):
    detail = "[service.detail]\ninput = 'atoms'\nhistory = 3\n"
    event = "[event.crack]\nstart = ['detail', 'box']\noutputs = 4\n"
    job.configure(f"{settings}\n{WATCHER}{detail}{BOX}history = 5\n{event}", watch=WATCH)
    said = job.run(write_in_step)
    assert "signals 'crack' at step 8" in said and "warning" not in said
    assert (stored(job, "detail"), stored(job, "box")) == ([*range(6, 13)], [*range(4, 13)])
    for step in range(6, 13):
        assert_fields(job.step("detail", step), whole_step(step))
        assert_fields(job.step("box", step), in_box(whole_step(step)))
    assert not job.logs() and not list(job.out.glob(".ds/*scratch*"))


def write_at_once(tap):
    for step in range(16):
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize("at", [8, 15, 99])
def test_history_counts_from_the_trigger_though_ranks_run_ahead(job, at):
    detail = "[service.detail]\ninput = 'atoms'\nhistory = 3\n[event.crack]\nstart = 'detail'"
    job.configure(f"{WATCHER}params.at = {at}\n{detail}", watch=WATCH)
    job.run(write_at_once)
    assert stored(job, "detail") == list(range(at - 2, 16))
    assert not job.logs()


def signal_in_turn(tap):
    for step in range(6):
        tap.write(step, atoms(tap.rank, step))
        if step == 1 + tap.rank:
            tap.signal("each")
            tap.signal("all")
        tap.meet(f"after{step}")
    Path(f"counts.{tap.rank}").write_text(
        f"{tap.stream.event_count('each')} {tap.stream.event_count('all')}"
    )


@pytest.mark.parametrize("stagers", [1, 2])
def test_ranks_signal_one_by_one_or_all_together(job, stagers):
    events = f"[event.each]\n{RUN}\n[event.all]\nwhen = 'all'\nstop = 'box'\n{RUN}"
    job.configure(f"staging.stagers = {stagers}\n{BOX}{events}")
    job.start(signal_in_turn)
    ran = job.folder / "ran"
    for step, commands in enumerate([0, 1, 3, 3, 3, 3]):
        job.await_ranks(f"after{step}")
        wait_until(lambda n=commands: not n or ran.exists() and ran.read_text().count("\n") == n, 1)
        # This returns once the ranks have agreed on it, and so on all before it.
        job.command("ds", "signal", "out", "nothing")
        job.release(f"after{step}")
    job.finish()
    assert ran.read_text().splitlines() == [
        "['each', '0', '1']",
        "['each', '1', '2']",
        "['all', '', '2']",
    ]
    assert stored(job, "box") == [0, 1, 2]
    assert [(job.folder / f"counts.{rank}").read_text() for rank in range(2)] == ["2 1"] * 2


def pause_once(tap):
    for step in range(4):
        if step == 2:
            tap.meet("paused")
        tap.write(step, atoms(tap.rank, step))


def test_a_signal_from_outside_sets_params(job):
    event = "[event.zoom]\nset.box.hi = [0.2, 0.2, 0.2]\nrun = ['touch', 'a; $(touch b)']"
    job.configure(BOX + event)
    job.start(pause_once)
    job.await_ranks("paused")
    said = job.command("ds", "signal", "out", "zoom")
    assert "'box': hi = [0.2, 0.2, 0.2], from output 2 of 'atoms'" in said
    job.release("paused")
    job.finish()
    for step in range(4):
        assert_fields(job.step("box", step), in_box(whole_step(step), hi=0.5 if step < 2 else 0.2))
    assert (job.folder / "a; $(touch b)").exists() and not (job.folder / "b").exists()


@pytest.mark.parametrize(
    "case",
    [
        ("['false']", "'false' exited with status 1"),
        ("['./absent']", "cannot run './absent'"),
        ("['sleep', '1000']\ntimeout = '50ms'", "was killed at its 'timeout'"),
    ],
)
def test_a_failing_command_costs_no_step(job, case):
    job.configure(f"{WATCHER}[event.crack]\nrun = {case[0]}", watch=WATCH)
    assert case[1] in job.run(write_at_once)
    assert stored(job, "watch") == list(range(16))


WATCHDOG = """
input { double v[3]; } feature moments m;
record { observe(m, input.v[0]); }
specialize { if (m.nan > 0) signal("blown_up"); }
"""


def blow_up(tap):
    step = 0
    while not tap.stream.event_count("blown_up"):
        fields = atoms(tap.rank, step, 50)
        if step >= 5 and tap.rank == 1:
            fields["v"][0] = np.nan
        tap.write(step, fields)
        tap.flush()
        step += 1
    Path(f"stopped.{tap.rank}").write_text(str(step))


@pytest.mark.parametrize("stagers", [1, 2])
def test_a_watchdog_stops_every_rank_at_one_step(job, stagers):
    job.configure(f"sync = false\nstaging.stagers = {stagers}\n{WATCHER}", watch=WATCHDOG)
    job.run(blow_up, 3)
    (last,) = {int((job.folder / f"stopped.{rank}").read_text()) for rank in range(3)}
    assert last > 5 and stored(job, "watch") == list(range(last))


HELD = "[service.detail]\ninput = 'atoms'\nhistory = 3\n[event.go]\nstart = 'detail'\n"


def write_six(tap):
    for step in range(6):
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
    tap.meet("written")


def die_and_signal(tap):
    write_six(tap)
    if tap.rank == 1:
        os._exit(0)
    wait_until(lambda: "has disconnected" in Path("output.txt").read_text(), "the death")
    tap.signal("go")


@pytest.mark.parametrize("stagers", [1, 2])
def test_history_is_stored_though_a_rank_has_died(job, stagers):
    job.configure(f"staging.stagers = {stagers}\n{HELD}")
    job.start(die_and_signal)
    job.await_ranks("written")
    job.release("written")
    job.finish()
    assert stored(job, "detail") == [3, 4, 5]
    assert_fields(job.step("detail", 3), whole_step(3))


def signal_and_listen(tap):
    tap.meet("ready")
    if tap.rank == 0:
        tap.signal("go")
        Path("signalled").touch()
    tap.meet("heard")
    for step in range(3):
        tap.write(step, atoms(tap.rank, step))
    assert tap.stream.event_count("go") == 1


def test_an_event_outwaits_a_stopped_rank(job):
    job.configure("tap.timeout = '2s'" + BOX)
    job.start(signal_and_listen)
    stopped = job.await_ranks("ready")[1]
    os.kill(stopped, signal.SIGSTOP)
    job.release("ready")
    wait_until((job.folder / "signalled").exists, "the signal")
    for _ in range(4):
        assert "did not answer" in job.command("ds", "pause", "out", "box", status=1)
    os.kill(stopped, signal.SIGCONT)
    job.command("ds", "signal", "out", "other")
    job.release("heard")
    job.finish()


def open_late(tap):
    tap.meet("early")
    tap.stream = tap.open("late")
    step = 0
    while not tap.stream.event_count("go"):
        tap.write(step, atoms(tap.rank, step, 10))
        wait_until(Path(f"out/late/step-{step:08}.h5").exists, "a step")
        step += 1
        assert step < 10


@pytest.mark.parametrize("stagers", [1, 2])
def test_a_stream_that_is_opened_later_hears_of_an_event(job, stagers):
    job.configure(f"staging.stagers = {stagers}")
    job.start(open_late)
    job.await_ranks("early")
    job.command("ds", "signal", "out", "go")
    job.release("early")
    job.finish()


def signal_alone(tap):
    tap.signal("crack")
    assert tap.stream.event_count("crack") == 0


def test_with_no_stager_nothing_happens(job):
    job.configure("")
    assert "no stager to hear the event 'crack'" in job.command(*job.application(signal_alone, 1))


@pytest.mark.parametrize(
    "case",
    [
        ("start = 'bx'", "ds.toml:7:9: error: there is no service 'bx'; did you mean 'box'"),
        ("set.box.high = 1", "no operator has a param 'high'"),
        ("start = 'box'\nstop = 'box'", "only once"),
        ("outputs = 3", "starts nothing"),
        ("run = 'touch x'", "there is no shell"),
        ("when = 'al'", "'when'"),
    ],
)
def test_a_mistake_in_an_event_is_found_before_the_job_starts(job, case):
    job.configure(f"{BOX}[event.crack]\n{case[0]}")
    assert case[1] in job.command("ds", "run", "--", "touch", "started", status=1)
    assert not (job.folder / "started").exists()
