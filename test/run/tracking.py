# `track` and first(), against NumPy, as records move between ranks and launches.

import signal
from pathlib import Path

import dataservices as ds
import h5py
import numpy as np
import pytest
from faults import kill_job, send
from harness import speed, wait_until, where

COUNT = 3000
IDS = np.random.default_rng(0).permutation(COUNT) * (2**40 + 1) - 2**50
STEPS = range(1, 9)
FAST = """
input { double v[3]; }
output { double push; }
record {
  output.push = 2 * input.v[0];
  if (input.v[0] > 2) emit();
}
"""
MOVED = """
input { double x[3]; double push; }
output { double moved[3]; double first_push; }
feature moments m;
record {
  for (int d = 0; d < 3; d++) output.moved[d] = input.x[d] - first(input.x[d]);
  output.first_push = first(input.push);
  observe(m, output.moved[0]);
  emit();
}
"""


def particles(step, launch=0):
    """Each step has them in another order, and lacks a few."""
    random = np.random.default_rng([step, launch])
    ids = random.permutation(IDS)[: COUNT - 100]
    return {"id": ids, "x": random.random((len(ids), 3)), "v": random.normal(size=(len(ids), 3))}


def write(tap, step, launch=0):
    share = np.array_split(np.arange(COUNT - 100), tap.ranks)[tap.rank]
    tap.write(step, where(particles(step, launch), share))


def write_all(tap):
    for step in STEPS:
        write(tap, step)


def follow(steps, selects=lambda step: True):
    """What FAST and MOVED keep of each step's fields."""
    first = {}
    for step, fields in steps:
        push = 2 * fields["v"][:, 0]
        for i in np.flatnonzero((push > 4) & selects(step)):
            first.setdefault(fields["id"][i], (fields["x"][i], push[i]))
        kept = where(fields | {"push": push}, np.isin(fields["id"], list(first)))
        began = [first[each] for each in kept["id"]]
        kept["moved"] = kept["x"] - np.reshape([x for x, _ in began], (-1, 3))
        kept["first_push"] = np.array([push for _, push in began])
        yield step, kept


def assert_followed(job, service, steps, selects=lambda step: True):
    for step, expected in follow(steps, selects):
        file = job.step(service, step)
        assert set(file) - {"ds"} == set(expected)
        for name, values in expected.items():
            assert np.array_equal(file[name], values), (service, step, name)
        assert file["ds/operators/moved/features/m/count"][()] == len(expected["id"])
    assert len(expected["id"]) > 100


def numbered(steps):
    return [(step, particles(step)) for step in steps]


CHAIN = "operators = ['fast.ds', 'moved.ds']"
FOLLOWED = f"[service.followed]\ninput = 'atoms'\n{CHAIN}\ntrack = 'id'\n"
SERVICES = f"""
{FOLLOWED}
[service.staged]\ninput = 'atoms'\n{CHAIN}\ntrack = 'id'\nplace = 'stager'
[service.some]\ninput = 'atoms'\n{CHAIN}\ntrack = {{ id = 'id', steps = '2-3,6' }}
[service.sparse]\ninput = 'atoms'\n{CHAIN}\ntrack = 'id'\nevery = 3
[service.all]\ninput = 'atoms'
[service.later]\ninput = 'all'\n{CHAIN}\ntrack = 'id'
"""


@pytest.mark.parametrize(
    "setting",
    [pytest.param("", marks=pytest.mark.quick), "staging.stagers = 2", "tap.method = 'log'"],
)
def test_every_route(job, setting):
    job.configure(setting + SERVICES, fast=FAST, moved=MOVED)
    job.run(write_all, 3)
    for service in "followed", "staged", "later":
        assert_followed(job, service, numbered(STEPS))
    assert_followed(job, "some", numbered(STEPS), lambda step: step in (2, 3, 6))
    assert_followed(job, "sparse", numbered(STEPS[::3]))
    job.command("ds", "verify", "out")


def test_apply_and_python(job):
    job.configure("", fast=FAST, moved=MOVED)
    job.run(write_all)
    offline = job.another("offline")
    apply = "ds", "apply", "fast.ds", "moved.ds", "--track", "id", "-o", "offline/out"
    inputs = [str(job.path("atoms", step)) for step in STEPS]
    job.command(*apply, *inputs)
    assert_followed(offline, "moved", numbered(STEPS))
    offline.path("moved", 6).unlink()
    job.command(*apply, *inputs)
    assert_followed(offline, "moved", numbered(STEPS))
    said = job.command("ds", "apply", "--like", "offline/out/moved", *inputs, "-o", "o", status=1)
    assert "depends on other steps" in said

    chain = ds.compile(FAST, MOVED, track="id")
    for step, expected in follow(numbered(STEPS)):
        assert np.array_equal(chain(particles(step))["moved"], expected["moved"])


@pytest.mark.parametrize("setting", ["", "staging.stagers = 2", "tap.method = 'log'"])
def test_an_adaptive_operator_selects_with_real_params(job, setting):
    keys = "input = 'atoms'\noperators = ['std:tails']\nparams.fraction = 0.01\n"
    job.configure(
        f"""{setting}
        [service.always]\n{keys}track = 'id'
        [service.once]\n{keys}track = {{ id = 'id', steps = 4 }}
        [service.late]\n{keys}track = 'id'\nsteps = '3-'"""
    )
    job.run(write_all)
    for service, steps in ("always", STEPS), ("once", STEPS), ("late", STEPS[2:]):
        tracked = set()
        for step in steps:
            fields, file = particles(step), job.step(service, step)
            cut = file["ds/operators/tails/params/cut"][()]
            is_fast = speed(fields) >= cut
            assert 0 < is_fast.mean() < 0.05
            if service != "once" or step == 4:
                tracked |= set(fields["id"][is_fast])
            assert list(file["id"]) == [each for each in fields["id"] if each in tracked]


def write_and_pause(tap):
    for step in STEPS:
        write(tap, step)
        if step in (1, 5):
            tap.meet(f"at{step}")


def test_the_death_of_a_stager_loses_nothing(job):
    job.configure(FOLLOWED, fast=FAST, moved=MOVED)
    job.start(write_and_pause)
    for name in "at1", "at5":
        job.await_ranks(name)
        job.await_stagers()
        send(job.descendants("ds-stager"), signal.SIGKILL)
        job.release(name)
    job.finish()
    assert_followed(job, "followed", numbered(STEPS))


def simulate(tap):
    """Its numbers differ from launch to launch. It has a checkpoint at step 4."""
    launch = int(Path("launch").read_text())
    checkpoint = tap.open("checkpoint")
    for step in STEPS[4:] if launch else STEPS[:7]:
        write(tap, step, launch)
        if step == 4:
            checkpoint.write(step, {"state": np.zeros(1)})
    if launch == 0:
        tap.meet("end")


def test_a_restart_goes_on_with_what_was_tracked_at_its_checkpoint(job):
    checkpoint = "[service.checkpoint]\ninput = 'checkpoint'\nkeep_last = 1\n"
    job.configure(checkpoint + FOLLOWED, fast=FAST, moved=MOVED)
    (job.folder / "launch").write_text("0")
    job.start(simulate, 2, ["--restart"])
    job.await_ranks("end")
    job.await_step("checkpoint", 4)
    job.await_step("followed", 7)
    kill_job(job)
    (job.folder / "launch").write_text("1")
    job.run(simulate, 3, flags=["--restart"])
    assert_followed(job, "followed", [(step, particles(step, int(step > 4))) for step in STEPS])


def test_a_missing_id_is_never_tracked():
    chain = ds.compile(FAST, track="id")
    for ids, pushes, kept in ([-1, 5, 6], [3, 3, 0], [5]), ([-1, -1, 5], [0, 3, 0], [5]):
        fields = {"id": np.array(ids, "i2"), "v": np.outer(pushes, [1.0, 0, 0])}
        assert list(chain(fields, {"id/_FillValue": np.int16(-1)})["id"]) == kept


def write_late(tap):
    for step in STEPS:
        if (tap.rank, step) == (1, 2):
            wait_until(Path("ahead").exists, "the other ranks to end")
        write(tap, step)
    if tap.rank == 0:
        Path("ahead").touch()


def test_what_a_late_rank_selects_is_tracked_on_all(job):
    settings = "staging.rank_timeout = '1s'\ntap.timeout = '3s'\n"
    job.configure(settings + FOLLOWED, fast=FAST, moved=MOVED)
    assert "wait for a late rank" in job.run(write_late)
    assert_followed(job, "followed", numbered(STEPS))


MANY = 2_200_000
SHIFT = """
input { double x[3]; }
feature moments m;
record { observe(m, input.x[2] - first(input.x[2])); emit(); }
"""


def write_many(tap):
    for step in range(3):
        ids = np.roll(np.arange(MANY, dtype="u4"), 1000 * step)
        tap.write(step, {"id": ids, "x": np.outer(ids, [0, 0, step + 1.0])})


@pytest.mark.parametrize("buffer, in_tap", [("600MB", "2/3"), ("200MB", "0/3")])
def test_more_records_than_an_offer_or_the_buffer_holds(job, buffer, in_tap):
    keys = "operators = ['shift.ds']\nkeep = []\ntrack = 'id'\nplace = 'tap'"
    job.configure(
        f"tap.buffer = '{buffer}'\n[service.shift]\ninput = 'atoms'\n{keys}",
        shift=SHIFT,
    )
    assert in_tap in job.run(write_many, 1)
    table = ds.Reader(job.out, "shift").series()
    assert list(table["m.count"]) == [MANY] * 3
    assert list(table["m.mean"]) == [step * (MANY - 1) / 2 for step in range(3)]


def test_a_damaged_list_of_ids_is_named(job):
    job.configure("", fast=FAST)
    job.run(write_all)
    apply = "ds", "apply", "fast.ds", "--track", "id", "out/atoms", "-o", "kept"
    job.command(*apply)
    (job.folder / "kept/fast/step-00000008.h5").unlink()
    link = next(job.folder.glob("kept/.ds/tracks/*"))
    link.write_bytes(link.read_bytes()[:-8])
    assert f"{link.name}' is damaged" in job.command(*apply, status=1)
    again = job.folder / "kept/fast/step-00000008.h5"
    assert not again.exists() or not h5py.File(again).attrs["complete"]


ONLY_IF_KEPT = "input { double v[3]; } output { double e; } record { %s }"
REFUSED = {
    ("track = 'id'\nlag = 2", FAST): "'lag' is 1",
    ("track = 'id'\nbinning.by = 'id'", FAST): "cannot have both",
    ("track = 'id'\nwindow.steps = 2", FAST): "cannot have both",
    ("track = { steps = 1 }", FAST): "'id'",
    ("track = 'id'\nplace = 'split:op'", FAST): "it tracks records",
    ("", SHIFT): "first() needs a service that has 'track'",
    ("track = 'id'", "record { double a = first(1.0); }"): "first() takes a field of 'input'",
    ("track = 'id'", "block { emit(0); }"): "needs a 'record' body",
    ("track = 'id'", ONLY_IF_KEPT % "if (input.v[0] > 0) { output.e = 1; emit(); }"): "then be 0",
    ("track = 'id'", ONLY_IF_KEPT % "if (input.v[0] > 0) return; output.e = 1; emit();"): "be 0",
}


def test_mistakes(job):
    for (keys, source), message in REFUSED.items():
        job.configure(f"[service.s]\ninput = 'atoms'\noperators = ['op.ds']\n{keys}", op=source)
        assert message in job.command("ds", "run", "--", "true", status=1)
    for key, message in {"ids": "did you mean 'id'", "x": "one integer", "push": "output"}.items():
        with pytest.raises(ds.Error, match=message):
            ds.compile(FAST, track=key)(particles(0))
