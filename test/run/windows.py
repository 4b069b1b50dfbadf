# `window`, against NumPy: in the ranks and elsewhere, through kills and restarts.

import os
import re
import signal
from pathlib import Path

import dataservices as ds
import numpy as np
import pytest
from faults import kill_job, send
from harness import Patch, field_names

SHAPE = 4, 6, 5
WINDOW = "window = { steps = 6, statistics = ['mean', 'variance', 'sum', 'min', 'max'] }"
DAILY = f"[service.daily]\ninput = 'atoms'\n{WINDOW}\n"
BINS = "binning = { by = { field = 'speed', bins = 5, lo = 0, hi = 3 }, mean = 'speed' }"


def temperature(step, launch=0):
    random = np.random.default_rng([step, launch])
    return np.where(random.random(SHAPE) < 0.2, np.nan, random.normal(1e6, 1, SHAPE))


def ice(step, launch=0):
    return np.random.default_rng([step, launch, 1]).random(SHAPE[1:])


def speeds(step):
    return np.random.default_rng([step, 2]).exponential(size=100 + step)


def write(tap, step, launch=0):
    """The ranks trade their layers now and then, and each puts all of `ice`."""
    layers = np.array_split(np.arange(SHAPE[0]), tap.ranks)[(tap.rank + step // 9) % tap.ranks]
    fields = {
        "T": Patch(temperature(step, launch), slice(layers[0], layers[-1] + 1)),
        "ice": ds.Grid(ice(step, launch)),
        "speed": speeds(step)[tap.rank :: tap.ranks].copy(),
    }
    axes = {"T/dimensions": "z y x", "ice/dimensions": "y x", "T/units": "K"}
    tap.write(step, fields, {"time": step * 0.1, **axes})


def write_sixteen(tap):
    for step in range(1, 17):
        write(tap, step)


def assert_statistics(file, name, samples):
    masked = np.ma.masked_invalid(np.array(samples, np.longdouble))
    for statistic in "mean", "var", "sum", "min", "max":
        expected = getattr(masked, statistic)(axis=0).filled(0 if statistic == "sum" else np.nan)
        found = file[f"{name}_{statistic.replace('var', 'variance')}"]
        np.testing.assert_allclose(found, expected.astype("f8"), rtol=1e-8, atol=1e-12)


def assert_window(job, service, last, steps, partial=0, launches=None):
    file = job.step(service, last)
    assert (file.attrs["samples"], file.attrs["partial"]) == (len(steps), partial)
    assert list(file["ds/window"]) == list(steps)
    for name, source in ("T", temperature), ("ice", ice):
        assert_statistics(file, name, list(map(source, steps, launches or [0] * len(steps))))


def files(job, service):
    return sorted(int(path.stem[5:]) for path in job.out.glob(f"{service}/step-*.h5"))


OBSERVE = "input { double speed; } feature moments m; record { observe(m, input.speed); }"
SERVICES = f"""
{DAILY}
[service.staged]\ninput = 'atoms'\nplace = 'stager'\n{WINDOW}
[service.sparse]\ninput = 'atoms'\nevery = 4\nwindow.steps = 7
[service.timed]\ninput = 'atoms'\n{WINDOW.replace("steps = 6", "time = 0.6")}
[service.boxes]\ninput = 'atoms'\nkeep = ['T']\ncoarsen = ['all', 3, 1]\n{WINDOW}
[service.bins]\ninput = 'atoms'\n{BINS}\nwindow.steps = 6
[service.features]\ninput = 'atoms'\noperators = ['observe.ds']\nkeep = []\nwindow.steps = 6
[service.all]\ninput = 'atoms'
"""
WINDOWS = {6: range(1, 7), 12: range(7, 13), 18: range(13, 17)}


@pytest.mark.parametrize(
    "setting",
    [pytest.param("", marks=pytest.mark.quick), "staging.stagers = 2", "tap.method = 'log'"],
)
def test_each_kind(job, setting):
    job.configure(setting + SERVICES, observe=OBSERVE)
    job.run(write_sixteen)
    job.command("ds", "verify", "out")
    job.command("ds", "apply", "-c", "ds.toml", "--service", "daily", "out/all", "-o", "again/out")
    offline = job.another("offline")
    offline.out = job.folder / "again/out"
    for last, steps in WINDOWS.items():
        for service in "daily", "staged":
            assert files(job, service) == list(WINDOWS)
            assert_window(job, service, last, steps, partial=last == 18)
        assert_window(offline, "daily", last, steps, partial=last == 18)
        assert_window(job, "timed", steps[-1], steps, partial=last == 18)
        assert job.step("daily", last)["T_mean"].attrs["units"] == b"K"

        boxes = [np.nanmean(temperature(s).reshape(4, 2, 3, 5), axis=(0, 2)) for s in steps]
        assert_statistics(job.step("boxes", last), "T", boxes)

        values, file = np.concatenate([speeds(step) for step in steps]), job.step("bins", last)
        count = np.histogram(values, 5, (0, 3))[0]
        assert np.array_equal(file["count"], count) and file.attrs["outside"] == sum(values >= 3)
        sums = np.histogram(values, 5, (0, 3), weights=values)[0]
        np.testing.assert_allclose(file["speed_mean"], sums / count, rtol=1e-12)

        moments = job.step("features", last)["ds/operators/observe/features/m"]
        assert moments["count"][()] == len(values)
        assert np.isclose(moments["variance"][()], values.var(), rtol=1e-12)

    assert files(job, "sparse") == [7, 14]
    for last, steps, partial in (7, [1, 5], 0), (14, [9, 13], 1):
        file = job.step("sparse", last)
        assert set(field_names(file)) == {"T_mean", "ice_mean"} and file.attrs["partial"] == partial
        np.testing.assert_allclose(file["ice_mean"], np.mean([ice(s) for s in steps], axis=0))


def test_gaps_that_are_regular_are_still_gaps(job):
    job.configure(DAILY + "steps = '1,5,9,13'")
    job.run(write_sixteen)
    assert_window(job, "daily", 6, [1, 5], partial=1)


def test_an_output_that_the_window_before_lacks_is_no_gap(job):
    job.configure(DAILY + "steps = '1,2,3,4,5,7,8,9,10,11,12'")
    job.run(write_sixteen)
    assert_window(job, "daily", 6, range(1, 6), partial=1)
    assert_window(job, "daily", 12, range(7, 13))


def test_a_series_has_only_whole_windows(job):
    job.configure(DAILY + "store = 'series'\nkeep = ['ice']")
    job.run(write_sixteen)
    assert files(job, "daily") == [18]
    table = ds.Reader(job.out, "daily").series()
    assert (list(table["step"]), list(table["partial"])) == (list(WINDOWS), [0, 0, 1])
    means = [np.mean([ice(step) for step in steps], axis=0) for steps in WINDOWS.values()]
    np.testing.assert_allclose(table["ice_mean"], means)


def write_flat(tap, steps, shape):
    """With a new number of axes, the rank waits for its kernel."""
    for step in steps:
        tap.write(step, {"T": ds.Grid(np.full(shape, float(step)))})


def write_large(tap):
    write_flat(tap, range(1, 41), (64, 1024))


def test_only_one_output_in_a_window_leaves_the_rank(job):
    job.configure("[service.mean]\ninput = 'atoms'\nplace = 'tap'\nwindow.steps = 20")
    said = job.run(write_large, 1)
    # Two windows of 65,536 cells, each with a count and a sum.
    assert "2.1 MB through shared memory" in said
    assert (job.step("mean", 40)["T_mean"][...] == 30.5).all()


@pytest.mark.parametrize("buffer, in_tap", [("1500kB", 38), ("900kB", 0)])
def test_sums_that_do_not_fit_the_buffer_are_left_to_the_stager(job, buffer, in_tap):
    """They take 1 MB, and the last output would need as much again."""
    service = "[service.mean]\ninput = 'atoms'\nplace = 'tap'\nwindow.steps = 20"
    job.configure(f"tap = {{ buffer = '{buffer}', when_full = 'wait' }}\n{service}")
    said = job.run(write_large, 1)
    assert f" {in_tap}/40" in said and "logs" not in said
    assert (job.step("mean", 40)["T_mean"][...] == 30.5).all()


TWICE = "input { double T; } output { double U; } record { output.U = 2 * input.T; emit(); }"
TIGHT = "tap = { buffer = '2400kB', when_full = 'wait' }\n"
MEAN = "input = 'atoms'\nplace = 'tap'\nwindow.steps = 4\noperators = ['twice.ds']\nkeep = ['U']\n"


def write_until_the_late_one_ends(tap):
    write_flat(tap, range(1, 13), (64, 1024))
    write_flat(tap, range(13, 17), 2**16)


def test_a_service_that_has_ended_gives_up_its_room(job):
    """The buffer holds the 2 MB that a window needs, but not the 1 MB of an old one too."""
    services = f"[service.early]\n{MEAN}steps = '1-4'\n[service.late]\n{MEAN}steps = '13-16'"
    job.configure(TIGHT + services, twice=TWICE)
    assert re.search(r"late .* 4/4", job.run(write_until_the_late_one_ends, 1))
    assert (job.step("late", 16)["U_mean"][...] == 29).all()


def write_around_a_push(tap):
    write_flat(tap, range(1, 5), (64, 1024))
    tap.meet("at4")
    write_flat(tap, range(5, 9), (64, 1024))
    tap.flush()
    write_flat(tap, range(9, 13), 2**16)


def test_a_version_that_is_replaced_gives_up_its_room(job):
    job.configure(f"{TIGHT}[service.mean]\n{MEAN}", twice=TWICE, thrice=TWICE.replace("2", "3"))
    job.start(write_around_a_push, 1)
    job.await_ranks("at4", 1)
    job.command("ds", "push", "out", "mean", "thrice.ds")
    job.release("at4")
    # The second window may have been written before its kernel came.
    assert sum(map(int, re.findall(r"^  mean .* (\d+)/\d+$", job.finish(), re.M))) >= 8
    assert (job.step("mean", 12)["U_mean"][...] == 31.5).all()


def write_and_pause(tap):
    for step in range(1, 13):
        write(tap, step)
        if step in (3, 10):
            tap.meet(f"at{step}")


def test_the_death_of_a_stager_loses_nothing(job):
    job.configure(DAILY + f"[service.staged]\ninput = 'atoms'\nplace = 'stager'\n{WINDOW}")
    job.start(write_and_pause)
    for name in "at3", "at10":
        job.await_ranks(name)
        job.await_stagers()
        send(job.descendants("ds-stager"), signal.SIGKILL)
        job.release(name)
    job.finish()
    for service in "daily", "staged":
        for last in 6, 12:
            assert_window(job, service, last, WINDOWS[last])


def simulate(tap):
    """Its numbers differ from launch to launch. It has a checkpoint at step 8."""
    launch, first, last = map(int, Path("plan").read_text().split())
    checkpoint = tap.open("checkpoint")
    for step in range(first, last + 1):
        write(tap, step, launch)
        if step == 8:
            checkpoint.write(step, {"state": np.zeros(1)})
    if launch == 0:
        tap.meet("end")


def launch(job, *plan, ranks=2):
    (job.folder / "plan").write_text(" ".join(map(str, plan)))
    job.start(simulate, ranks, ["--restart"])


CHECKPOINT = "[service.checkpoint]\ninput = 'checkpoint'\nkeep_last = 1\n"


@pytest.mark.parametrize("place, killed_at", [("tap", 10), ("tap", 14), ("stager", 14)])
def test_a_restart_in_mid_window_gets_the_whole_window(job, place, killed_at):
    job.configure(f"{CHECKPOINT}{DAILY}place = '{place}'")
    launch(job, 0, 1, killed_at)
    job.await_ranks("end")
    job.await_step("checkpoint", 8)
    job.await_step("daily", killed_at // 6 * 6)
    kill_job(job)
    launch(job, 1, 9, 18, ranks=3)
    job.finish()
    assert files(job, "daily") == [6, 12, 18]
    assert_window(job, "daily", 6, WINDOWS[6])
    assert_window(job, "daily", 12, WINDOWS[12], launches=[0, 0, 1, 1, 1, 1])
    assert_window(job, "daily", 18, range(13, 19), launches=[1] * 6)
    job.command("ds", "verify", "out")


@pytest.mark.parametrize(
    "first, steps, partial", [(4, [1, 2, 3, 4, 5, 6], 0), (5, [1, 2, 3, 5, 6], 1)]
)
def test_a_later_job_goes_on_from_one_that_ended(job, first, steps, partial):
    job.configure(CHECKPOINT + DAILY)
    launch(job, 1, 1, 3)
    job.finish()
    assert_window(job, "daily", 6, [1, 2, 3], partial=1, launches=[1] * 3)
    launch(job, 1, first, 6)
    job.finish()
    assert_window(job, "daily", 6, steps, partial, launches=[1] * len(steps))


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'\n"])
def test_a_restart_may_repeat_the_step_of_its_checkpoint(job, setting):
    job.configure(f"{setting}{CHECKPOINT}{DAILY}place = 'tap'")
    launch(job, 1, 1, 10)
    job.finish()
    launch(job, 2, 8, 12, ranks=3)
    job.finish()
    assert_window(job, "daily", 12, WINDOWS[12], launches=[1, 2 if setting else 1, 2, 2, 2, 2])


def test_a_restart_makes_a_window_again_whose_neighbour_is_forgotten(job):
    job.configure(CHECKPOINT + DAILY)
    launch(job, 1, 0, 26)
    job.finish()
    launch(job, 2, 9, 12)
    job.finish()
    assert_window(job, "daily", 12, WINDOWS[12], launches=[1, 1, 2, 2, 2, 2])


def write_and_pause_at_eight(tap):
    for step in range(1, 17):
        write(tap, step)
        if step == 8:
            tap.meet("at8")


@pytest.mark.parametrize("by", ["push", "restart"])
@pytest.mark.parametrize(
    "length, later",
    [
        ("steps = 4", {12: (range(9, 13), 0), 16: (range(13, 17), 0)}),
        ("steps = 7", {14: (range(9, 15), 1), 21: ([15, 16], 1)}),
        ("time = 0.6", {12: (range(9, 13), 1), 16: (range(13, 17), 1)}),
    ],
)
def test_a_change_of_length_loses_no_output(job, by, length, later):
    job.configure(CHECKPOINT + DAILY)
    if by == "push":
        job.start(write_and_pause_at_eight)
        job.await_ranks("at8")
        window = WINDOW.removeprefix("window = ").replace("steps = 6", length)
        job.command("ds", "push", "out", "daily", "--window", window)
        job.release("at8")
    else:
        launch(job, 1, 1, 8)
        job.finish()
        job.configure(CHECKPOINT + DAILY.replace("steps = 6", length))
        launch(job, 1, 9, 16)
    job.finish()
    expected = {6: (range(1, 7), 0), 8: ([7, 8], 1), **later}
    assert files(job, "daily") == list(expected)
    for last, (steps, partial) in expected.items():
        assert_window(job, "daily", last, steps, partial, [int(by == "restart")] * len(steps))
    job.command("ds", "verify", "out")


def write_float_times(tap):
    for step in range(1, 13):
        tap.write(step, {"T": ds.Grid(np.full((2, 2), step))}, {"time": np.float32(step / 10)})


def test_a_time_in_single_precision_meets_the_ends(job):
    job.configure("[service.mean]\ninput = 'atoms'\nwindow.time = 0.3")
    job.run(write_float_times, 1)
    assert files(job, "mean") == [3, 6, 9, 12]
    assert [step["T_mean"][0, 0] for step in ds.Reader(job.out, "mean")] == [2, 5, 8, 11]


def write_and_go_back(tap):
    for step, time in enumerate([3, 6, 8, 2]):
        tap.write(step, {"T": ds.Grid(np.ones((2, 2)))}, {"time": time})


def test_a_time_that_goes_back_ends_no_window(job):
    job.configure("[service.mean]\ninput = 'atoms'\nwindow.time = 6")
    job.run(write_and_go_back, 1)
    assert job.step("mean", 2).attrs["partial"] == 1


def die_in_mid_window(tap):
    for step in range(1, 9):
        write(tap, step)
        if step == 7:
            tap.flush()
    os._exit(0)


def test_what_a_dead_rank_held_is_missed(job):
    job.configure(DAILY + "place = 'tap'\nkeep = ['T']")
    job.start(die_in_mid_window, 1)
    job.wait()
    file = job.step("daily", 12)
    assert (file.attrs["samples"], file.attrs["partial"]) == (1, 1)
    np.testing.assert_array_equal(file["T_mean"], temperature(7))


REFUSED = {
    "window = {}": "either 'steps' or 'time'",
    "window.steps = 0": "from 1 to",
    "window.time = -1": "above 0",
    "window = { steps = 2, statistics = ['median'] }": "median",
    f"{BINS}\nwindow = {{ steps = 2, statistics = ['max'] }}": "their own statistics",
    "window.steps = 2\nkeep_last = 1": "cannot have 'keep_last'",
    "window.steps = 2\n[service.later]\ninput = 'mean'": "cannot be read by another service",
}


def write_without_time(tap):
    tap.write(0, {"T": ds.Grid(np.ones((2, 2)))})


def test_mistakes(job):
    for keys, message in REFUSED.items():
        job.configure(f"[service.mean]\ninput = 'atoms'\n{keys}")
        assert message in job.command("ds", "run", "--", "true", status=1)
    job.configure("[service.mean]\ninput = 'atoms'\nwindow.time = 2")
    assert "needs the attribute 'time'" in job.run(write_without_time, 1, status=1)
    assert job.logs()
