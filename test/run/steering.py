# Params, pauses, limits and rollbacks in a running job, and the application that reads them.

import ctypes
import os
import re
import signal
from pathlib import Path

import dataservices as ds
import numpy as np
import pytest
from harness import BOX, assert_fields, atoms, call, in_box, joined, wait_until, where, whole_step

FAST = "input { double v[3]; } param double least = 1; record { if (input.v[0] > least) emit(); }"
SERVICE = "[service.fast]\ninput = 'atoms'\noperators = ['fast.ds']\n"
OUTPUTS = 12


def fast(step, least=1, ranks=(0, 1)):
    fields = joined([atoms(rank, step) for rank in ranks])
    return where(fields, fields["v"][:, 0] > least)


def stop_at_every_other(tap):
    """Writes steps 0, 10, 20 and so on, and waits before outputs 2, 4, 6, 8 and 10."""
    for n in range(OUTPUTS):
        if n and n % 2 == 0:
            tap.meet(f"before{n}")
        tap.write(10 * n, atoms(tap.rank, 10 * n))


def drive(job, commands, ranks=2, kill_stager_at=None, function=stop_at_every_other):
    """Runs each of `commands[n]` before output n, and returns what they said."""
    job.start(function, ranks)
    said = {}
    for n in range(2, OUTPUTS, 2):
        job.await_ranks(f"before{n}", ranks)
        for line in commands.get(n, []):
            verb, *rest = line.split()
            said[n] = job.command("ds", verb, "out", *rest)
        if n == kill_stager_at:
            os.kill(job.descendant("ds-stager"), signal.SIGKILL)
        job.release(f"before{n}")
    job.finish()
    assert not job.logs()
    return said


def stored(job, service):
    return [int(path.stem[5:]) // 10 for path in sorted(job.out.glob(f"{service}/*.h5"))]


@pytest.mark.parametrize(
    "place, stagers", [pytest.param("tap", 1, marks=pytest.mark.quick), ("stager", 1), ("tap", 2)]
)
def test_commands_and_their_rollbacks(job, place, stagers):
    job.configure(f"staging.stagers = {stagers}\n{SERVICE}place = '{place}'", fast=FAST)
    said = drive(
        job,
        {
            2: ["set fast least=0.25"],
            4: ["push fast std:box -D lo=[0,0,0] -D hi=[0.5,0.5,0.5]"],
            6: ["remove fast"],
            8: ["rollback fast", "rollback fast"],
            10: ["rollback fast"],
        },
    )
    assert said[2] == "'fast': least = 0.25, from output 2 of 'atoms', the first after step 10\n"
    assert said[8].startswith("version 4 of 'fast' (as version 1 was) holds from output 8")
    assert stored(job, "fast") == [0, 1, 2, 3, 4, 5, 8, 9, 10, 11]
    for n, version, least in [(1, 1, 1), (2, 1, 0.25), (3, 1, 0.25), (9, 4, 0.25), (10, 4, 1)]:
        file = job.step("fast", 10 * n)
        assert_fields(file, fast(10 * n, least))
        assert file["ds/operators/fast/params/least"][()] == least
        assert (file["ds"].attrs["version"], file["ds"].attrs["placement"]) == (
            version,
            place.encode(),
        )
    assert_fields(job.step("fast", 50), in_box(whole_step(50)))


def test_a_push_keeps_what_was_set(job):
    job.configure(SERVICE, fast=FAST, other=FAST)
    drive(job, {2: ["set fast least=2 --every 2 place=stager"], 4: ["push fast other.ds"]})
    assert stored(job, "fast") == [0, 1, 2, 4, 6, 8, 10]
    assert_fields(job.step("fast", 100), fast(100, 2))
    assert job.step("fast", 100)["ds"].attrs["placement"] == b"stager"


LIMITS = {
    2: ["pause fast"],
    4: ["resume fast --outputs 1"],
    6: ["set fast --ranks 0,2 least=0", "resume fast"],
    8: ["set fast --steps 0-80,110-"],
}


@pytest.mark.parametrize("stagers, kill_stager_at", [(1, None), (2, None), (1, 8)])
def test_pauses_and_limits(job, stagers, kill_stager_at):
    job.configure(f"staging.stagers = {stagers}\n{SERVICE}", fast=FAST)
    drive(job, LIMITS, ranks=3, kill_stager_at=kill_stager_at)
    assert stored(job, "fast") == [0, 1, 4, 6, 7, 8, 11]
    assert_fields(job.step("fast", 40), fast(40, 1, range(3)))
    for step in 60, 70, 80, 110:
        assert_fields(job.step("fast", step), fast(step, 0, (0, 2)))
        assert list(job.step("fast", step)["ds/blocks"]["rank"]) == [0, 2]
    job.command("ds", "verify", "out")


@pytest.mark.parametrize("method", ["staging", "log"])
def test_configured_limits(job, method):
    limits = "ranks = 1\nevery = 3\nsteps = '10-'\n"
    job.configure(f"tap.method = '{method}'\n{BOX}{SERVICE}{limits}", fast=FAST)
    drive(job, {})
    assert (stored(job, "fast"), stored(job, "box")) == ([3, 6, 9], list(range(OUTPUTS)))
    assert_fields(job.step("fast", 60), fast(60, ranks=[1]))
    job.command("ds", "verify", "out")


COUNTER = """
param double count = 0; param double stride = 1; feature moments m;
record { observe(m, 1); }
specialize { count += stride; }
"""


@pytest.mark.parametrize(
    "lag, kill_stager_at", [(lag, kill) for lag in (1, 3) for kill in (None, 4)]
)
def test_lag_is_reproducible_through_sets_and_pauses(job, lag, kill_stager_at):
    job.configure(f"[service.c]\ninput = 'atoms'\noperators = ['c.ds']\nlag = {lag}", c=COUNTER)
    commands = {2: ["set c stride=10"], 4: ["set c count=1000 --every 2"]}
    drive(job, commands, kill_stager_at=kill_stager_at)
    outputs = [0, 1, 2, 3, 4, 6, 8, 10]
    assert stored(job, "c") == outputs
    for n in outputs:
        count, stride = 0, 1
        for earlier in range(n + 1):
            stride = 10 if earlier == 2 else stride
            count = 1000 if earlier == 4 else count
            count += stride * (earlier + lag <= n and earlier in outputs)
        params = job.step("c", 10 * n)["ds/operators/c/params"]
        assert (params["count"][()], params["stride"][()]) == (count, stride), n


def stop_once_stored(tap):
    for n in range(OUTPUTS):
        if n and n % 2 == 0:
            wait_until(Path(f"out/c/step-{10 * n - 10:08}.h5").exists, "a step")
            tap.meet(f"before{n}")
        tap.write(10 * n, atoms(tap.rank, 10 * n))


def test_pushes_and_rollbacks_go_by_what_specialize_has_set(job):
    service = "[service.c]\ninput = 'atoms'\noperators = ['c.ds']\nlag = 1"
    job.configure(service, c=COUNTER, fast=FAST)
    commands = {2: ["set c count=100"], 4: ["rollback c"], 6: ["push c c.ds fast.ds"]}
    drive(job, {**commands, 8: ["rollback c"]}, function=stop_once_stored)
    counts = [job.step("c", 10 * n)["ds/operators/c/params/count"][()] for n in range(OUTPUTS)]
    assert counts == [0, 1, 100, 101, 2, 3, 4, 5, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "case",
    [
        ({2: ["push fast fast.ds"], 4: ["signal stop"], 6: ["rollback fast"]}, range(4)),
        ({2: ["pause fast"], 4: ["rollback fast"]}, [0, 1, *range(3, OUTPUTS)]),
        ({2: ["resume fast --outputs 9"], 4: ["resume fast --outputs 1"]}, range(5)),
    ],
)
def test_what_runs_after_several_commands(job, case):
    event = "[event.stop]\nstop = 'fast'"
    job.configure(f"{SERVICE}history = 1\npaused = false\n{event}", fast=FAST)
    drive(job, case[0])
    assert stored(job, "fast") == list(case[1])


def test_a_new_service_with_history_starts_paused(job):
    job.configure(BOX, fast=FAST)
    said = drive(job, {2: ["push fast fast.ds --history 4 --every 2"], 8: ["resume fast"]})
    assert "started with 2 held outputs" in said[8]
    assert stored(job, "fast") == [4, 6, 8, 10]


def test_a_push_can_keep_every_field_again(job):
    job.configure(f"{SERVICE}keep = ['id']", fast=FAST)
    drive(job, {2: ["push fast fast.ds"], 4: ["push fast fast.ds --keep-all"]})
    assert_fields(job.step("fast", 30), {"id": fast(30)["id"]})
    assert_fields(job.step("fast", 40), fast(40))


def test_the_schedule_changes_under_way(job):
    job.configure(f"staging.stagers = 2\n{SERVICE}", fast=FAST, own="schedule { return true; }")
    commands = {2: ["set --schedule phase,concurrency=1"], 4: ["set schedule=['own.ds']"]}
    said = drive(job, commands)
    assert said[2] == "schedule = phase, concurrency=1, from the next pull\n"
    assert_fields(job.step("fast", 110), fast(110))


def test_a_new_schedule_is_the_one_that_is_asked(job):
    job.configure(SERVICE, fast=FAST, own="schedule { return 1 / (request.step < 0); }")
    drive(job, {2: ["set --schedule own.ds"]})
    assert re.search(r"own.ds:1:\d+: error: .*division by zero", job.output())


def test_a_bad_command_changes_nothing(job):
    job.configure(f"{SERVICE}[event.crack]", fast=FAST, typo="schedule { return 1 }")
    job.start(stop_at_every_other)
    job.await_ranks("before2")
    for line, status, message in [
        ("set fats least=2", 1, "did you mean 'fast'"),
        ("set fast least=2 lest=1", 1, "did you mean 'least'"),
        ("set fast least=[1,2]", 1, "takes one value"),
        ("set fast least=two", 1, "in 'least=two'"),
        ("set fast least=2 --place stagr", 1, "did you mean 'stager'"),
        ("set fast least=2 --place split:fast", 1, "its last operator"),
        ("set fast least=2 --ranks 7", 1, "none of the ranks 7 is among the 2"),
        ("set fast --steps 9-3", 1, "rising ranges"),
        ("set fast --overhead 1", 1, 'such as "1%"'),
        ("set fast --every 0", 2, "--every"),
        ("set fast", 2, "needs something to set"),
        ("set fast least=2 --schedule phase", 2, "a command of its own"),
        ("set --schedule phse", 1, "did you mean 'phase'"),
        ("set --schedule typo.ds", 1, "typo.ds:1:"),
        ("rollback fast", 1, "no command has changed 'fast'"),
        ("pause other", 1, "the services are fast"),
        ("signal crak", 0, "did you mean 'crack'"),
    ]:
        verb, *rest = line.split()
        said = job.command("ds", verb, "out", *rest, status=status)
        assert message in said, (line, said)
    for n in range(2, OUTPUTS, 2):
        job.release(f"before{n}")
    job.finish()
    for n in range(OUTPUTS):
        assert_fields(job.step("fast", 10 * n), fast(10 * n))


def read_while_racing(tap):
    """The ranks drift up to 20 steps apart, and stop when they read a `least` of 9."""
    read = []
    while (least := tap.stream.param("fast", "least")[0]) != 9:
        tap.write(len(read), atoms(tap.rank, len(read), 50))
        tap.flush()
        wait_until(Path(f"out/fast/step-{max(len(read) - 20, 0):08}.h5").exists, "a step")
        read.append(least)
    np.save(f"read.{tap.rank}", read)


@pytest.mark.parametrize("stagers", [1, 2])
def test_every_rank_reads_a_param_at_the_same_step(job, stagers):
    job.configure(f"sync = false\nstaging.stagers = {stagers}\n{SERVICE}", fast=FAST)
    job.start(read_while_racing, 3)
    first = 0
    for least in range(2, 10):
        job.await_step("fast", first)
        said = job.command("ds", "set", "out", "fast", f"least={least}")
        first = int(re.search(r"from output (\d+)", said)[1])
    job.finish()
    read = [np.load(job.folder / f"read.{rank}.npy").tolist() for rank in range(3)]
    assert read[0] == read[1] == read[2] and len(read[0]) == first + 2
    for step, least in enumerate(read[0][2:]):
        assert job.step("fast", step)["ds/operators/fast/params/least"][()] == least


def misread(tap):
    values = (ctypes.c_double * 3)()
    for (*names, count), message in [
        ((b"slow", b"least", 1), "no service 'slow' reads 'atoms'"),
        ((b"fast", b"lest", 1), "did you mean 'least'"),
        ((b"fast", b"least", 3), "has 1 value, not 3"),
        ((None, b"least", 1), "'service' is null"),
    ]:
        try:
            call("ds_get_param", tap.stream, *names, values, ctypes.c_size_t(count))
        except ds.Error as error:
            assert message in str(error), error
        else:
            raise AssertionError(names)
    Path("done").touch()


def test_reading_what_is_not_there(job):
    job.configure(SERVICE, fast=FAST)
    job.run(misread, 1)
    assert (job.folder / "done").exists()
