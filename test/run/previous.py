# `specialize` reads earlier steps' features, with the same bits wherever it runs.

import os
import re
import signal

import numpy as np
import pytest
from harness import assert_fields, atoms, mpi, save, where, whole_step

STEPS = [0, 5, 10, 20, 21, 100, 101]
WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"
TREND = "\n[service.trend]\ninput = 'atoms'\noperators = ['pass.ds', 'trend.ds']\nlag = 2\n"
# Its feature has the name of one of the next operator's.
PASS = """input { double x[3]; } param double high = 0; feature moments m;
record { observe(m, input.x[0]); emit(); }
specialize { if (previous(m).count > 0) high = previous(m).max; }"""
SOURCE = """
input { double v[3]; }
param double cut = 0, seen[4], lowest[3], bins[4], median = -1;
param int unknown = 0;
feature moments m, axes[3];
feature quantiles q;
feature histogram h(4, -2, 2);

double growth(void) { return m.variance - previous(m).variance; }

record {
  observe(m, input.v[0]);
  observe(q, fabs(input.v[0]));
  observe(h, input.v[0]);
  for (int d = 0; d < 3; d++) observe(axes[d], input.v[d]);
  if (input.v[0] > cut) emit();
}

specialize {
  if (step == 10) return;
  seen[0] = previous(m).count;
  seen[1] = previous(m, 3).count;
  seen[2] = previous(axes, 2)[1].sum;
  seen[3] = previous(h).over;
  for (int b = 0; b < 4; b++) bins[b] = previous(h, 2).counts[b];
  unknown = isnan(previous(m, 3).mean) + isnan(previous(h, 3).edges[0]) +
            isnan(quantile(previous(q, 3), 0.5));
  if (previous(m).count == 0) return;
  for (int d = 0; d < 3; d++) lowest[d] = previous(axes[d]).min;
  median = quantile(previous(q), 0.5);
  cut = growth();
}
"""


def write(tap):
    for step in STEPS:
        if step == 20 and os.environ.get("PAUSE"):
            tap.flush()
            tap.meet("midway")
        tap.write(step, atoms(tap.rank, step))


def expected_after(n):
    """What NumPy says that `specialize` sets after output n."""
    if STEPS[n] == 10:
        return expected_after(n - 1)
    now, one, two, three = (
        whole_step(STEPS[n - back])["v"] if back <= n else np.empty((0, 3)) for back in range(4)
    )
    return {
        "seen": [len(one), len(three), two[:, 1].sum(), (one[:, 0] >= 2).sum()],
        "bins": np.histogram(two[:, 0], 4, (-2, 2))[0],
        "unknown": 0 if len(three) else 3,
        "lowest": one.min(axis=0) if n else [0, 0, 0],
        "median": np.quantile(abs(one[:, 0]), 0.5, method="inverted_cdf") if n else -1,
        "cut": now[:, 0].var() - one[:, 0].var() if n else 0,
    }


def assert_trend(job, lag=2):
    for n, step in enumerate(STEPS):
        file, fields = job.step("trend", step), whole_step(step)
        operator = file["ds/operators/trend"]
        expected = expected_after(n)
        assert set(operator["params"]) == set(operator["next_params"]) == set(expected)
        for name, value in expected.items():
            tolerance = 0.008 if name == "median" else 1e-10
            assert np.allclose(operator["next_params"][name], value, tolerance, 0), (step, name)
        cut = operator["params/cut"][()]
        assert np.isclose(cut, expected_after(n - lag)["cut"] if n >= lag else 0, 1e-10, 0)
        assert_fields(file, where(fields, fields["v"][:, 0] > cut))
        high = whole_step(STEPS[n - 1])["x"][:, 0].max() if n else 0
        assert file["ds/operators/pass/next_params/high"][()] == high


def bits(job):
    return [
        (step, group, name, dataset[...].tobytes())
        for step in STEPS
        for group in ("next_params", "history")
        for name, dataset in job.step("trend", step)["ds/operators/trend"][group].items()
    ]


@pytest.mark.parametrize(
    "setting", ["staging.stagers = 1", "staging.stagers = 2", "tap.method = 'log'"]
)
def test_a_job_and_ds_apply_agree_with_numpy_and_each_other(job, setting):
    job.configure(setting + WHOLE + TREND, trend=SOURCE, **{"pass": PASS})
    assert "warning" not in job.run(write)
    assert_trend(job)
    live = bits(job)
    job.command(*mpi(2), "ds", "apply", "pass.ds", "trend.ds", "out/atoms", "-o", "again")
    job.out = job.folder / "again"
    assert_trend(job, lag=1)
    assert bits(job) == live


def test_recovery_goes_on_from_what_a_killed_stager_knew(job):
    job.configure(TREND, trend=SOURCE, **{"pass": PASS})
    job.spawn("env", "PAUSE=1", "ds", "run", "--", *job.application(write))
    job.await_ranks("midway")
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("midway")
    assert "recovered" in job.finish()
    assert_trend(job)


def test_ds_apply_resumes_with_the_history(job):
    job.configure("", trend=SOURCE, **{"pass": PASS})
    names = [save(job, f"{step}.h5", whole_step(step), step=step) for step in STEPS]
    apply = ["ds", "apply", "pass.ds", "trend.ds", "-o", "out"]
    job.command(*apply, *names[:4])
    assert "4 steps had already been done" in job.command(*apply, *names)
    assert_trend(job, lag=1)
    means = job.step("trend", 101)["ds/operators/trend/history/m.mean"]
    assert np.allclose(means, [whole_step(step)["v"][:, 0].mean() for step in (101, 100, 21)])
    said = job.command(*apply, names[0], "-D", "m.mean=1", status=1)
    assert "no operator has a param 'm.mean'" in said
    said = job.command(*apply, names[0], "-D", "nonsense=1", status=1)
    assert said.endswith("the params are high, cut, seen, lowest, bins, median, unknown\n"), said


RATIO = """input { double v[3]; } param long each = -1, last = -1; feature moments m;
record { observe(m, input.v[0]); }
specialize { last = step; each = 1000000 / (long)previous(m).count; }"""


def test_a_step_on_which_specialize_faults_is_remembered(job):
    job.configure("", ratio=RATIO)
    names = [save(job, f"{step}.h5", atoms(0, step, 100 * (step + 1))) for step in range(3)]
    said = job.command("ds", "apply", "ratio.ds", *names, "-o", "out")
    assert re.findall(r"error: (.*)", said) == ["integer division by zero (step 0)"], said
    found = [job.step("ratio", step)["ds/operators/ratio/next_params"] for step in range(3)]
    assert [(p["last"][()], p["each"][()]) for p in found] == [(-1, -1), (1, 10000), (2, 5000)]


WATCH = """input { double v[3]; } param double limit = 1e9; feature moments m;
record { observe(m, input.v[0]); if (input.v[0] < limit) emit(); }
specialize { if (m.count > previous(m).count && !isnan(previous(m).mean)) signal("grew"); }"""


def count_at(step):
    return 20 + (step == 150)


def write_many(tap):
    for step in range(300):
        tap.write(step, atoms(0, step, count_at(step)))
        tap.flush()


@pytest.mark.parametrize("lag", ["", "lag = 1"])
def test_a_history_that_changes_remakes_no_kernel(job, lag):
    service = "[service.watch]\ninput = 'atoms'\noperators = ['watch.ds']\n"
    job.configure(f"sync = false\n{service}{lag}", watch=WATCH)
    said = job.run(write_many, ranks=1, flags=["--verbose"])
    assert re.findall(r"signals 'grew' at step (\d+)", said) == ["150"], said
    assert int(re.search(r"(\d+) re-specialized", said)[1]) <= 1, said
