# Params that come from the step that uses them: `lag = 0`, and the first output with no `lag`.

import signal
from pathlib import Path

import dataservices as ds
import numpy as np
import pytest
from faults import send
from harness import (
    BOX,
    STEPS,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    mpi,
    save,
    speed,
    whole_step,
    write_steps,
)

SAME_STEP, NO_LAG = TAILS.replace("lag = 1", "lag = 0"), TAILS.replace("lag = 1", "")


def check_tails(job, lag, steps=STEPS, ranks=2):
    files = [job.step("tails", step) for step in steps]
    assert_tails(files, [whole_step(step, ranks) for step in steps], 0.05, lag)
    assert not job.logs()


@pytest.mark.parametrize(
    "setting", ["", "staging = { stagers = 2, memory = '200KB' }", "tap.method = 'log'"]
)
def test_lag_0_uses_each_steps_own_cut(job, setting):
    staged = "[service.staged]\ninput = 'box'\noperators = ['std:tails']\nparams.fraction = 0.05\n"
    job.configure(setting + BOX + SAME_STEP + staged + "lag = 0")
    job.run(write_steps, ranks=3)
    check_tails(job, 0, ranks=3)
    boxed = [in_box(whole_step(step, 3)) for step in STEPS]
    assert_tails([job.step("staged", step) for step in STEPS], boxed, 0.05, 0)


def write_in_turn(tap):
    """Rank 0 has written and flushed every step before rank 1 begins."""
    if tap.rank == 1:
        tap.meet("late")
    write_steps(tap)
    tap.flush()
    Path(f"done.{tap.rank}").write_text("1")


@pytest.mark.parametrize("text, lag", [(SAME_STEP, 0), (NO_LAG, None)])
def test_no_rank_waits_for_another(job, text, lag):
    job.configure("tap.timeout = '10m'" + text)
    job.start(write_in_turn)
    job.await_ranks("done", 1)
    job.release("late")
    job.finish()
    check_tails(job, lag)


def write_around_a_pause(tap):
    for step in STEPS:
        if step == STEPS[3]:
            tap.flush()
            tap.meet("pause")
        tap.write(step, atoms(tap.rank, step))


def test_lag_0_outlasts_a_stager_and_can_be_pushed(job):
    job.configure(SAME_STEP)
    job.start(write_around_a_pause)
    job.await_ranks("pause")
    job.await_step("tails", STEPS[2])
    job.command("ds", "push", "out", "late", "std:tails", "--lag", "0", "-D", "fraction=0.05")
    assert "lag = 0" in job.command("ds", "set", "out", "late", "--place", "tap", status=1)
    send([job.descendant("ds-stager")], signal.SIGKILL)
    job.release("pause")
    job.finish()
    check_tails(job, 0)
    later = STEPS[3:]
    assert_tails([job.step("late", n) for n in later], list(map(whole_step, later)), 0.05, 0)


def write_a_wild_value(tap):
    for step in range(4):
        value = np.cos(np.arange(1000.0))
        value[step] = 1000 if tap.rank == 1 else 0
        tap.write(step, {"value": value})
        tap.flush()


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'"])
def test_the_first_output_that_a_service_takes_keeps_its_outlier(job, setting):
    service = "input = 'atoms'\noperators = ['std:outliers']\n"
    job.configure(f"{setting}\n[service.all]\n{service}[service.later]\n{service}steps = '2-'")
    job.run(write_a_wild_value)
    for name, steps in ("all", range(4)), ("later", (2, 3)):
        for step in steps:
            assert_fields(job.step(name, step), {"value": np.array([1000.0])})


def write_until_the_tap_filters(tap):
    for step in range(40):
        tap.write(step, atoms(tap.rank, step, 200))
        tap.flush()


def test_specialize_runs_once_a_step_and_the_tap_takes_over(job):
    job.configure(
        "[service.count]\ninput = 'atoms'\noperators = ['count.ds']",
        count="param long n = 0; output { long n; } record { output.n = n; emit(); }"
        "specialize { n += 1; }",
    )
    job.run(write_until_the_tap_filters, ranks=1)
    for step in range(40):
        assert job.step("count", step)["ds/operators/count/next_params/n"][()] == step + 1
        assert 1 <= job.step("count", step)["n"][0] <= max(step, 1)
    assert " 0/40" not in job.output()


def test_apply_and_python_take_a_lag(job):
    steps = [atoms(0, step) for step in (0, 10, 20, 30)]
    names = [save(job, f"{n}.h5", fields) for n, fields in enumerate(steps)]
    apply = ["ds", "apply", "std:tails", *names, "-o", "out", "-D", "fraction=0.05"]
    job.command(*mpi(2), *apply, "--lag", "0")
    assert_tails([job.step("tails", n) for n in range(4)], steps, 0.05, 0)
    exact = [np.quantile(speed(fields), 0.95, method="inverted_cdf") for fields in steps]
    for lag, cuts in (0, exact), (None, exact[:1] + exact[:3]), (2, [0, 0, *exact[:2]]):
        chain = ds.compile("std:tails", params={"fraction": 0.05}, lag=lag)
        for fields, cut in zip(steps, cuts):
            kept = chain(fields)
            assert kept.params["cut"] == pytest.approx(cut, rel=0.01)
            assert len(kept["id"]) == (speed(fields) >= kept.params["cut"]).sum()
    with pytest.raises(ds.Error, match="'lag' must be a whole number from 0 to 1000"):
        ds.compile("std:tails", lag=-1)


def write_a_window(tap):
    for step in 1, 2:
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'"])
def test_a_trial_adds_nothing_to_a_window_of_bins(job, setting):
    reduction = "binning.by = [{ field = 'x[0]', bins = 4, lo = 0, hi = 1 }]\nwindow.steps = 2\n"
    job.configure(setting + SAME_STEP + reduction + NO_LAG.replace("tails]", "first]") + reduction)
    job.run(write_a_window)
    counts = []
    for fields in whole_step(1), whole_step(2):
        cut = ds.compile("std:tails", params={"fraction": 0.05})(fields).params["cut"]
        counts.append(np.histogram(fields["x"][speed(fields) >= cut, 0], 4, (0, 1))[0])
    assert np.array_equal(job.step("tails", 2)["count"], sum(counts))
    assert 0 < job.step("first", 2)["count"][...].sum() < 1.5 * sum(counts).sum()
