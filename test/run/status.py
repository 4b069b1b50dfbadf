# `ds status`, `ds top` and the metrics.

import ctypes
import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import numpy as np
import pyte
import pytest
from dataservices._fields import describe
from harness import (
    BOX,
    DEADLINE_SECONDS,
    STEPS,
    TAILS,
    atoms,
    call,
    in_box,
    wait_until,
    whole_step,
    write_steps,
)

RANKS = 4
RECORD_BYTES = 56


def ask(job, *words, status=0):
    done = subprocess.run(
        ["ds", *words], cwd=job.folder, capture_output=True, timeout=DEADLINE_SECONDS
    )
    assert done.returncode == status, done
    return done.stdout.decode(), done.stderr.decode()


def status_of(job, status=0):
    text, _ = ask(job, "status", "out", "--json", status=status)
    assert text.startswith('{"format":1,')
    return json.loads(text)


def named(items):
    return {item["name"]: item for item in items}


def await_status(job, condition):
    wait_until(lambda: condition(status_of(job)), "the status")
    return status_of(job)


def metrics(job, kind):
    (path,) = job.out.glob(".ds/runs/*/metrics.jsonl")
    lines = path.read_text().splitlines()
    assert all(line.startswith('{"format":1,') for line in lines)
    return [line for line in map(json.loads, lines) if line["kind"] == kind]


def row_of(text, name):
    return next(line.split() for line in text.splitlines() if line.split()[:1] == [name])


def pause_around(tap):
    tap.meet("before")
    write_steps(tap)
    tap.flush()
    tap.meet("after")


def dawdle(tap):
    """Notes a least and a most for the time that each step blocks it."""
    bounds = []
    for step in STEPS:
        fields, outer = atoms(tap.rank, step), time.monotonic()
        call("ds_begin", tap.stream, ctypes.c_int64(step))
        inner = time.monotonic()
        for put in describe(fields, None):
            tap.stream._put(put)
        np.sort(np.random.default_rng(0).random(200_000 * tap.rank))
        least = time.monotonic() - inner
        call("ds_end", tap.stream)
        bounds.append([least - 1e-6, time.monotonic() - outer + 1e-6])
    np.save(f"bounds-{tap.rank}.npy", bounds)
    tap.flush()
    tap.meet("after")


@pytest.mark.parametrize("stagers", [pytest.param(1, marks=pytest.mark.quick), 3])
def test_every_rank_is_counted(job, stagers):
    began = time.monotonic()
    job.configure(f"staging.stagers = {stagers}" + BOX + "place = 'stager'" + TAILS)
    job.start(dawdle, RANKS)
    job.await_ranks("after", RANKS)
    status = await_status(job, lambda now: now["streams"][0]["blocks"] == RANKS * len(STEPS))
    assert sorted(each["pid"] for each in status["stagers"]) == job.descendants("ds-stager")
    assert len(status["stagers"]) == stagers

    seen = sum(len(whole_step(step, RANKS)["id"]) for step in STEPS)
    kept = sum(len(in_box(whole_step(step, RANKS))["id"]) for step in STEPS)
    box, tails = (named(status["services"])[name] for name in ("box", "tails"))
    expected = {"state": "running", "version": 1, "placement": "stager", "steps": len(STEPS)}
    expected |= {"seen": seen, "kept": kept, "share_kept": kept / seen, "last_step": STEPS[-1]}
    stored = sum(path.stat().st_size for path in job.out.glob("box/*.h5"))
    expected |= {"input_bytes": seen * RECORD_BYTES, "stored_bytes": stored}
    assert {key: box[key] for key in expected} == expected
    assert box["params"] == {"box.lo": [0, 0, 0], "box.hi": [0.5, 0.5, 0.5]}
    next_cut = job.step("tails", STEPS[-1])["ds/operators/tails/next_params/cut"][()]
    assert tails["params"]["tails.cut"] == next_cut > 0
    elapsed = time.monotonic() - began
    assert 0 < box["time_to_data"]["mean_seconds"] <= box["time_to_data"]["max_seconds"] < elapsed
    assert box["per_second"]["steps"] > 1 / elapsed

    (stream,) = status["streams"]
    assert (stream["ranks"], stream["outputs"]) == (RANKS, len(STEPS))
    assert stream["input_bytes"] == seen * RECORD_BYTES
    bounds = np.array([np.load(job.folder / f"bounds-{rank}.npy") for rank in range(RANKS)])
    least, most = bounds.mean(axis=(0, 1))
    assert least <= stream["blocked"]["mean_seconds"] <= most
    means = [each["mean_seconds"] for each in stream["slowest_ranks"]]
    assert len(means) == RANKS and means == sorted(means, reverse=True)
    for each in stream["slowest_ranks"]:
        least, most = bounds[each["rank"]].mean(axis=0)
        assert least <= each["mean_seconds"] <= most

    text, _ = ask(job, "status", "out")
    assert row_of(text, "box")[:4] == ["box", "stager", "1", str(len(STEPS))]
    assert f"{100 * kept / seen:.2g} %" in text and "hi = [0.5, 0.5, 0.5]" in text
    job.release("after")
    job.finish()

    outputs = sorted(metrics(job, "output"), key=lambda line: line["output"])
    assert [line["step"] for line in outputs] == STEPS
    for n, line in enumerate(outputs):
        assert sorted(line["by_time"]) == list(range(RANKS))
        assert line["blocked_seconds"] == sorted(line["blocked_seconds"])
        for rank, seconds in zip(line["by_time"], line["blocked_seconds"]):
            assert bounds[rank, n, 0] <= seconds <= bounds[rank, n, 1]
    last = metrics(job, "status")[-1]
    assert last["state"] == "ended" and named(last["services"])["box"]["kept"] == kept


RECALLING = """
input { double v[3]; }
param long id = 9007199254740993;
param bool on = true;
param double trend = 0;
feature moments m;
record { observe(m, input.v[0]); }
specialize { trend = m.mean - previous(m).mean; }
"""


def test_services_before_their_first_step_and_as_they_are_changed(job):
    idle = "[service.idle]\ninput = 'unwritten'\noperators = ['recalling.ds']"
    job.configure(BOX + TAILS + idle, recalling=RECALLING)
    job.start(pause_around)
    job.await_ranks("before")
    services = named(status_of(job)["services"])
    assert {name: each["steps"] for name, each in services.items()} == dict.fromkeys(services, 0)
    assert set(services) == {"box", "tails", "idle"} and services["box"]["share_kept"] is None
    params = {"recalling.id": 2**53 + 1, "recalling.on": True, "recalling.trend": 0}
    assert services["idle"]["params"] == params
    assert "stream unwritten: no rank has opened it" in ask(job, "status", "out")[0]

    job.command("ds", "pause", "out", "tails")
    job.command("ds", "set", "out", "tails", "fraction=0.25", "--history", "2")
    job.command("ds", "set", "out", "box", "lo=[0,0,0.25]", "--every", "2", "--place", "tap")
    services = named(status_of(job)["services"])
    assert services["tails"]["state"] == "paused"
    assert services["tails"]["params"]["tails.fraction"] == 0.25
    assert services["box"]["params"]["box.lo"] == [0, 0, 0.25]
    assert (services["box"]["placement"], services["box"]["automatic"]) == ("tap", False)
    text, _ = ask(job, "status", "out")
    assert row_of(text, "tails")[1] == "paused" and "box: every 2, lo = [0, 0, 0.25]" in text

    job.release("before")
    job.await_ranks("after")
    await_status(job, lambda now: now["queues"]["held_steps"] == 2)
    job.command("ds", "remove", "out", "box")
    job.command("ds", "push", "out", "tails", "std:tails")
    services = named(status_of(job)["services"])
    assert (services["box"]["state"], services["box"]["steps"]) == ("removed", len(STEPS[::2]))
    assert (services["tails"]["version"], services["tails"]["steps"]) == (2, 0)
    job.release("after")
    job.finish()


def lag_behind(tap):
    if tap.rank == 1:
        tap.meet("late")
    write_steps(tap)


@pytest.mark.parametrize("stagers", [1, 2])
def test_steps_that_wait_for_a_rank_are_queued(job, stagers):
    job.configure(f"staging.stagers = {stagers}" + BOX)
    job.start(lag_behind)
    wait_until((job.folder / "late.1").exists, "the late rank")
    status = await_status(job, lambda now: now["services"][0]["queued_steps"] == len(STEPS))
    assert status["services"][0]["steps"] == 0
    job.release("late")
    job.finish()
    assert metrics(job, "status")[-1]["services"][0]["queued_steps"] == 0
    assert metrics(job, "status")[-1]["streams"][0]["blocks"] == 2 * len(STEPS)


@pytest.mark.parametrize("method", ["staging", "log"])
def test_with_no_job_the_last_run_is_shown(job, method):
    for command in "status", "top":
        assert "is not an output folder" in ask(job, command, "out", status=1)[1]
    job.configure(f"tap.method = '{method}'" + BOX)
    job.run(write_steps)
    for command in "status", "top":
        text, complaint = ask(job, command, "out", status=1)
        assert complaint == "ds: error: no job is running in 'out'\n"
        assert "has ended" in text and str(len(STEPS)) in row_of(text, "box")[3:5]
    status = status_of(job, status=1)
    assert (status["state"], status["stagers"]) == ("ended", [])
    kept = sum(len(in_box(whole_step(step))["id"]) for step in STEPS)
    assert status["services"][0]["kept"] == kept

    with open(job.folder / status["metrics"], "a") as file:
        file.write('{"format":1,"kind":"status","services":[7,{"name":[]}],"streams":3}\n')
        file.write('{"format":1,"kind":"status","serv')
    assert str(len(STEPS)) in row_of(ask(job, "status", "out", status=1)[0], "box")


def test_a_stager_that_does_not_answer(job):
    job.configure("tap.timeout = '100s'" + BOX)
    job.start(pause_around)
    job.await_ranks("before")
    stager = job.descendant("ds-stager")
    os.kill(stager, signal.SIGSTOP)
    status = status_of(job, status=1)
    assert (status["state"], status["stagers"]) == ("busy", [{"pid": stager}])
    os.kill(stager, signal.SIGCONT)
    job.release("before")
    job.release("after")
    job.finish()


@pytest.mark.parametrize("obstacle", ["mkdir", "mkfifo", "ln -s /dev/full"])
def test_metrics_that_cannot_be_written_cost_only_a_warning(job, obstacle):
    # A launcher runs once the run has a folder, and before its stager starts.
    script = f'for run in out/.ds/runs/*; do {obstacle} "$run/metrics.jsonl"; done\n'
    (job.folder / "launch.sh").write_text(script + 'exec "$@"')
    job.configure("staging.launcher = ['sh', 'launch.sh']" + BOX + TAILS)
    job.start(pause_around)
    job.release("before")
    job.await_ranks("after")
    assert status_of(job)["services"][0]["steps"] == len(STEPS)
    job.release("after")
    assert job.finish().count("some metrics are left out: cannot write") == 1
    job.assert_box_and_tails()
    assert status_of(job, status=1)["services"][0]["steps"] == len(STEPS)


def tiny_steps(tap):
    for step in range(3000):
        tap.write(step, {"x": np.zeros((1, 3))})


def test_tiny_steps_leave_few_lines(job):
    job.configure("sync = false" + BOX + "every = 1000")
    began = time.monotonic()
    job.run(tiny_steps)
    assert len(metrics(job, "status")) <= time.monotonic() - began + 2
    spans = (0, 128, 1), (128, 256, 2), (256, 512, 4), (512, 1024, 8), (1024, 2048, 16)
    expected = [step for span in (*spans, (2048, 3000, 32)) for step in range(*span)]
    assert sorted(line["step"] for line in metrics(job, "output")) == expected
    assert metrics(job, "status")[-1]["streams"][0]["outputs"] == 3000


def test_a_line_names_only_some_of_many_ranks(job):
    job.configure("tap.timeout = '2min'\nstaging.stagers = 2")
    job.command("sh", "-c", "echo | ds run -- bench-scale 300 10 1 1")
    (line,) = metrics(job, "output")
    assert (line["ranks"], len(set(line["by_time"]))) == (300, 256)
    (stream,) = metrics(job, "status")[-1]["streams"]
    assert stream["blocks"] == 300 and len(stream["slowest_ranks"]) == 5
    assert stream["slowest_ranks"][0]["mean_seconds"] == line["blocked_seconds"][-1]


def test_top_on_a_pipe_is_plain_and_ends_with_the_job_or_its_reader(job):
    job.configure(BOX)
    job.start(pause_around)
    job.await_ranks("before")
    tops = [
        subprocess.Popen(["ds", "top", "out", *words], cwd=job.folder, stdout=subprocess.PIPE)
        for words in (["--interval", "0.1"], ["--interval", "3600"])
    ]
    assert all(b"running for" in top.stdout.readline() for top in tops)
    tops[1].stdout.close()
    assert tops[1].wait(DEADLINE_SECONDS) == 0
    job.release("before")
    job.release("after")
    rest = tops[0].communicate(timeout=DEADLINE_SECONDS)[0].decode()
    job.finish()
    assert tops[0].returncode == 0 and "\033" not in rest
    assert str(len(STEPS)) in row_of(rest[rest.index("has ended") :], "box")


class Top:
    """`ds top` in an emulated terminal."""

    def __init__(self, job):
        self.keyboard, self.terminal = pty.openpty()
        self.screen, self.raw = pyte.Screen(110, 30), b""
        self.emulator = pyte.ByteStream(self.screen)
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 110, 0, 0))
        self.mode = termios.tcgetattr(self.terminal)
        self.process = subprocess.Popen(
            ["ds", "top", "out", "--interval", "0.1"],
            cwd=job.folder,
            env=os.environ | {"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=self.take_terminal,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.terminal),
        )

    @staticmethod
    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def text(self):
        while select.select([self.keyboard], [], [], 0)[0]:
            more = os.read(self.keyboard, 65536)
            self.raw += more
            self.emulator.feed(more)
        return "\n".join(self.screen.display)

    def is_as_found(self):
        self.text()
        entered, left = (self.raw.count(b"\033[?1049" + way) for way in (b"h", b"l"))
        return (
            termios.tcgetattr(self.terminal) == self.mode
            and entered == left > 0
            and not self.screen.cursor.hidden
            and pyte.modes.DECAWM in self.screen.mode
        )


@pytest.mark.parametrize("end", ["q", "Ctrl-C", "SIGTERM", "the job's end"])
def test_top_redraws_and_leaves_the_terminal_as_it_was(job, end):
    job.configure(BOX)
    job.start(pause_around)
    job.await_ranks("before")
    top = Top(job)
    wait_until(lambda: "q quits" in top.text(), "the first screen")
    assert not top.is_as_found()
    job.release("before")
    wait_until(lambda: "6 outputs, up to step 100" in top.text(), "the steps")
    assert top.text().count("running for") == 1

    os.write(top.keyboard, b"\x1a")
    stat = Path(f"/proc/{top.process.pid}/stat")
    wait_until(lambda: top.is_as_found() and stat.read_text().split()[2] == "T", "Ctrl-Z")
    top.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not top.is_as_found(), "it to go on")

    if end == "the job's end":
        job.release("after")
        wait_until(lambda: "has ended" in top.text(), "the last figures")
    elif end == "SIGTERM":
        top.process.terminate()
    else:
        os.write(top.keyboard, b"q" if end == "q" else b"\x03")
    wait_until(lambda: top.text() and top.process.poll() is not None, "its end")
    assert top.process.returncode == 0
    wait_until(top.is_as_found, "the terminal")
    job.release("after")
    job.finish()


def odd_names(tap):
    tap.open(os.fsdecode(b"raw\x9b2J"))
    tap.meet("after")


def test_control_characters_do_not_reach_the_terminal(job):
    job.configure(BOX.replace("service.box", 'service."é\\u009b31m\\u202e"'))
    job.start(odd_names)
    job.await_ranks("after")
    text, _ = ask(job, "status", "out")
    assert "é\\u009b31m\\u202e" in text and "raw\ufffd2J" in text
    assert text.replace("\n", "").isprintable()
    assert "é\x9b31m\u202e" in named(status_of(job)["services"])
    assert ask(job, "status", "out", "--json")[0].isascii()
    assert ask(job, "status", "no\033[2J\x9b", status=1)[1].strip().isprintable()
    job.release("after")
    job.finish()
