# `store = "series"`: one file that grows, whatever happens to the job.

import csv
import json
import os
import shutil

import dataservices as ds
import h5py
import numpy as np
import pytest
from faults import CHANGES, Fault, kill_job, kill_points
from harness import BOX, Patch, atoms, mpi, speed, wait_until, whole_step, write_steps
from harness import STEPS as ATOM_STEPS

SERIES = "\n[service.probes]\ninput = 'atoms'\nstore = 'series'\n"
LOG = "tap.method = 'log'\n"


def values(step, run=0, length=10):
    return np.sin(np.arange(length) + step) + 100 * run


def write(tap):
    """The steps of $STEPS. It pauses before $PAUSE, and from $GROWS on the grid is longer."""
    setting = {name: int(os.environ.get(name, -1)) for name in ("PAUSE", "GROWS")}
    for step in range(*map(int, os.environ["STEPS"].split())):
        if step == setting["PAUSE"]:
            tap.flush()
            tap.meet("pause")
        whole = values(step, int(os.environ["RUN"]), 12 if 0 <= setting["GROWS"] <= step else 10)
        own = slice(*(len(whole) * (tap.rank + n) // tap.ranks for n in (0, 1)))
        tap.write(step, {"T": Patch(whole, own)}, {"time": step / 4, "T/units": "K", "dt": 0.25})


def application(job, steps, run=0, ranks=2, **more):
    variables = {"STEPS": f"{steps.start} {steps.stop}", "RUN": run} | more
    return ["env", *(f"{k}={v}" for k, v in variables.items()), *job.application(write, ranks)]


def assert_series(folder, runs, alone=True):
    """`runs` says which wrote each step."""
    if alone:
        assert [path.name for path in (folder / "probes").iterdir()] == ["series.h5"]
    with h5py.File(folder / "probes/series.h5") as file:
        assert file["step"][...].tolist() == sorted(runs)
        assert file["time"][...].tolist() == [step / 4 for step in sorted(runs)]
        assert np.array_equal(file["T"], [values(step, runs[step]) for step in sorted(runs)])
        assert (file["T"].attrs["units"], file.attrs["dt"]) == (b"K", 0.25)


@pytest.mark.parametrize("setting", ["", "staging = { stagers = 2, files = 'per-stager' }"])
def test_it_is_read_during_the_run_and_by_every_command(job, setting):
    job.configure(setting + SERIES)
    job.spawn("ds", "run", "--", *application(job, range(120), PAUSE=5))
    job.await_ranks("pause")
    reader = ds.Reader(job.out, "probes")
    wait_until(lambda: 4 in reader and len(os.listdir(job.out / "probes")) == 1, "five steps")
    assert_series(job.out, dict.fromkeys(range(5), 0))
    with h5py.File(job.out / "probes/series.h5") as held:
        job.release("pause")
        for number, step in enumerate(reader.follow()):
            assert step.number == number and np.array_equal(step["T"], values(number))
        assert np.array_equal(held["T"][4], values(4))
    assert "probes/series.h5" in job.finish()
    assert_series(job.out, dict.fromkeys(range(120), 0))

    step = reader[7]
    assert (step.kind("T"), step.attrs["time"], step.attrs["T/units"]) == ("grid", 1.75, "K")
    assert step.path == job.out / "probes/series.h5" and reader.newest().number == 119
    assert np.array_equal(reader.series()["T"], [values(n) for n in range(120)])
    listed = json.loads(job.command("ds", "ls", "out", "--json"))["steps"]
    assert [each["fields"]["T"]["max"] for each in listed] == [values(n).max() for n in range(120)]
    assert job.command("ds", "query", "out", "time == 2") == "out/probes/series.h5:8\n"
    assert "120 steps in series, 0 step files" in job.command("ds", "verify", "out")
    assert "is not replaced" in job.command(
        "ds", "run", "--", *application(job, range(3, 4), 1), status=1
    )
    assert_series(job.out, dict.fromkeys(range(120), 0))


def test_it_stays_small(job):
    """Two of its sizes, since the room that it keeps depends on where it stops."""
    job.configure("sync = false" + SERIES)
    for steps in range(700), range(700, 1000):
        job.command("ds", "run", "--", *application(job, steps, ranks=1))
        assert (job.out / "probes/series.h5").stat().st_size < 2 * 80 * steps.stop
    assert_series(job.out, dict.fromkeys(range(1000), 0))


def test_a_restart_drops_what_it_redoes(job):
    job.configure(SERIES)
    job.command("ds", "run", "--", *application(job, range(9)))
    said = job.command("ds", "run", "--restart", "--", *application(job, range(4, 7), 1))
    assert "5 earlier steps set aside" in said
    assert_series(job.out, dict.fromkeys(range(4), 0) | dict.fromkeys(range(4, 7), 1))
    (aside,) = job.out.glob(".superseded/*")
    assert_series(aside, dict.fromkeys(range(4, 9), 0))
    job.command("ds", "run", "--restart", "--", *application(job, range(2), 2))
    assert_series(job.out, {0: 2, 1: 2})


def test_a_kill_at_any_point_loses_nothing(job):
    job.configure(SERIES)
    job.command("ds", "run", "--", *application(job, range(4)))
    job.configure("restart = true\n" + LOG + SERIES)
    job.command(*application(job, range(2, 6), 1))
    shutil.copytree(job.out, job.folder / "before")
    count = Fault(job, CHANGES, "stall", path=job.out / "probes", after=10**6)
    job.command(*count.env, "ds", "recover", job.out)
    assert count.calls() > 30
    for point in kill_points(count.calls(), 8):
        shutil.rmtree(job.out)
        shutil.copytree(job.folder / "before", job.out)
        fault = Fault(job, CHANGES, "stall", path=job.out / "probes", after=point)
        job.spawn(*fault.env, "ds", "recover", job.out)
        fault.await_hit()
        kill_job(job)
        with h5py.File(job.out / "probes/series.h5") as file:
            runs = (file["T"][:, 0] > 50).tolist()
            assert_series(job.out, dict(zip(file["step"], runs)), alone=False)
        assert ds.Reader(job.out, "probes").steps[:3] == [0, 1, 2], point
        job.command("ds", "recover", "out")
        assert_series(job.out, {0: 0, 1: 0} | dict.fromkeys(range(2, 6), 1))


def test_steps_that_come_late_take_their_places(job):
    job.configure(SERIES)
    job.command("ds", "run", "--", *application(job, range(6, 9)))
    job.configure(LOG + SERIES)
    job.command(*application(job, range(6), 1))
    job.command(*mpi(2), "ds", "recover", "out")
    assert_series(job.out, dict.fromkeys(range(6), 1) | dict.fromkeys(range(6, 9), 0))


def test_a_step_of_another_shape_is_an_error_and_is_kept(job):
    job.configure(SERIES)
    said = job.command("ds", "run", "--", *application(job, range(5), GROWS=3), status=1)
    assert "its field 'T' is double of shape (12), and in the earlier steps double of" in said
    assert "lacks 2 steps, each of which is in a file of its own: 3, 4" in said
    assert_series(job.out, dict.fromkeys(range(3), 0), alone=False)
    assert np.array_equal(job.step("probes", 4)["T"], values(4, length=12))
    assert ds.Reader(job.out, "probes").steps == [0, 1, 2, 3, 4]


def test_damage_is_found_and_another_programs_copy_goes_on(job):
    job.configure(SERIES)
    job.command("ds", "run", "--", *application(job, range(4)))
    path, copy = job.out / "probes/series.h5", job.folder / "copy.h5"
    with h5py.File(path) as old, h5py.File(copy, "w", libver="latest") as new:
        for name in old:
            old.copy(name, new)
        new.attrs.update(old.attrs)
    copy.replace(path)
    job.command("ds", "run", "--", *application(job, range(4, 6)))
    assert_series(job.out, dict.fromkeys(range(6), 0))

    with h5py.File(path, "r+") as file:
        file["T"][2, 3] = 0
    assert "step 2 does not match its checksum" in job.command("ds", "verify", "out", status=1)
    reader = ds.Reader(job.out, "probes")
    with pytest.raises(ds.Error, match="does not match its checksum"):
        reader[2]
    assert np.array_equal(reader[3]["T"], values(3))


def test_stages_and_apply_store_series(job):
    job.configure(
        BOX + "[service.top]\ninput = 'box'\nstore = 'series'\ntop = { field = 'id', count = 3 }\n"
        "[service.atoms]\ninput = 'atoms'\n"
        "[service.speeds]\ninput = 'atoms'\nstore = 'series'\npaused = true\n"
        "operators = ['std:magnitude', 'std:histogram']\nbind.value = 'magnitude'\n"
        "params = { hi = 4 }"
    )
    job.run(write_steps)
    with h5py.File(job.out / "top/series.h5") as file:
        ids = [job.step("box", step)["id"][...] for step in ATOM_STEPS]
        assert np.array_equal(file["id"], [np.sort(each)[:-4:-1] for each in ids])

    apply = ["ds", "apply", "-c", "ds.toml", "--service", "speeds", "out/atoms"]
    job.command(*mpi(2), *apply)
    assert "6 steps had already been done" in job.command(*apply)
    assert os.listdir(job.out / "speeds") == ["series.h5"]
    with h5py.File(job.out / "speeds/series.h5") as file:
        counts = file["ds/operators/histogram/features/distribution/counts"]
        exact = [np.histogram(speed(whole_step(n)), 64, (0, 4))[0] for n in ATOM_STEPS]
        assert np.array_equal(counts, exact) and file["x"].shape == (6, 0, 3)
    job.command("ds", "apply", "std:every_nth", "out/top/series.h5", "-o", "out", "-D", "n=2")
    assert job.step("every_nth", 5)["id"][...].tolist() == np.sort(ids[1])[[-1, -3]].tolist()


@pytest.mark.parametrize(
    "keys, message",
    [
        ("keep_last = 2", "'keep_last' needs a file for each step"),
        ("compression = 'zstd'", "'compression' needs a file for each step"),
        ("[service.more]\ninput = 'probes'", "another service reads 'probes'"),
        ("[service.other]\ninput = 'atoms'\nstore = 'serial'", 'false, "series" or "memory"'),
    ],
)
def test_what_cannot_work_is_refused_before_the_job(job, keys, message):
    job.configure(SERIES + keys)
    assert message in job.command("ds", "run", "--", "true", status=1)


BEAM = """
input { double x[3]; double v[3]; long id; }
param double scale = 1;
feature moments velocity[3];
feature moments height;
record {
  observe(velocity, input.v);
  observe(height, input.x[2] * scale, 1, input.x);
}
specialize { if (velocity[0].covariance[1] > 1e9 || height.argmax[2] > 1) scale = 0; }
"""


def write_with_attributes(tap):
    for step in ATOM_STEPS:
        attrs = {"time": step, "note": "=calm" if step < 20 else 'a "storm", and a long one'}
        tap.write(step, atoms(tap.rank, step), attrs | ({"late": 7} if step >= 10 else {}))


@pytest.mark.parametrize("store", ["true", "'series'"])
def test_the_table_of_any_service(job, store):
    service = f"[service.beam]\ninput = 'atoms'\noperators = ['beam.ds']\nstore = {store}"
    job.configure(service, beam=BEAM)
    job.run(write_with_attributes)
    steps = [whole_step(step) for step in ATOM_STEPS]
    reader = ds.Reader(job.out, "beam")
    table = reader.series()
    assert table["step"].tolist() == table["time"].tolist() == ATOM_STEPS
    assert table["scale"].tolist() == [1] * 6
    assert table["note"][[0, -1]].tolist() == ["=calm", 'a "storm", and a long one']
    assert np.array_equal(table["late"], [np.nan, np.nan, 7, 7, 7, 7], equal_nan=True)
    assert table["height.count"].tolist() == [len(fields["id"]) for fields in steps]
    covariances = [np.cov(fields["v"].T, bias=True) for fields in steps]
    assert np.allclose(table["velocity.covariance"], covariances, rtol=1e-10, atol=0)
    for name, find in ("argmin", np.argmin), ("argmax", np.argmax):
        places = [fields["x"][find(fields["x"][:, 2])] for fields in steps]
        assert np.array_equal(table[f"height.{name}"], places)
    assert np.allclose(reader[10].features["velocity"]["mean"], steps[2]["v"].mean(axis=0))

    printed = json.loads(job.command("ds", "series", "out", "beam", "--json"))
    assert printed["velocity.covariance"] == table["velocity.covariance"].tolist()
    assert printed["late"][1:3] == [None, 7]
    rows = list(csv.DictReader(job.command("ds", "series", "out", "beam").splitlines()))
    assert [rows[n]["note"] for n in (0, -1)] == ["'=calm", table["note"][-1]]
    found = [float(row["velocity.covariance[2][1]"]) for row in rows]
    assert found == table["velocity.covariance"][:, 2, 1].tolist()
    assert "did you mean 'beam'" in job.command("ds", "series", "out", "bean", status=1)

    wanted = [n for n, fields in zip(ATOM_STEPS, steps) if fields["v"][:, 1].var() > 5]
    for condition in "velocity.variance[1] > 5", "beam.velocity.covariance[4] > 5":
        matches = json.loads(job.command("ds", "query", "out", condition, "--json"))["steps"]
        assert [each["step"] for each in matches] == wanted == [20, 21, 100]
    said = job.command("ds", "query", "out", "height.maen > 0", status=1)
    assert "did you mean 'height.mean'" in said


def write_atoms_and_a_grid(tap):
    for step in range(1, 9):
        grid = Patch(values(step), slice(5 * tap.rank, 5 * tap.rank + 5))
        tap.write(step, atoms(tap.rank, step) | {"T": grid}, {"time": step / 4})


@pytest.mark.parametrize("stagers", [1, 2])
def test_reductions_make_series(job, stagers):
    job.configure(
        f"staging.stagers = {stagers}"
        + SERIES
        + "probe = [[1.5], [4.25]]\nkeep = ['T']"
        + SERIES.replace("probes", "profile")
        + "binning.by = [{ field = 'x[0]', bins = 8, lo = 0, hi = 1 }]\nwindow.steps = 2"
    )
    job.run(write_atoms_and_a_grid)
    probed = [np.interp([1.5, 4.25], range(10), values(step)) for step in range(1, 9)]
    assert np.allclose(ds.Reader(job.out, "probes").series()["T"], probed, rtol=1e-12)
    counts = np.array([np.histogram(whole_step(n)["x"][:, 0], 8, (0, 1))[0] for n in range(1, 9)])
    assert os.listdir(job.out / "profile") == ["series.h5"]
    with h5py.File(job.out / "profile/series.h5") as file:
        assert file["step"][...].tolist() == [2, 4, 6, 8]
        assert np.array_equal(file["count"], counts[::2] + counts[1::2])
