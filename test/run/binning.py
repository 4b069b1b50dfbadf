# `binning`, against NumPy: in every placement, through logs, in stages, offline and in Python.

import dataservices as ds
import h5py
import numpy as np
import pytest
from harness import field_names, joined

STEPS = [0, 3, 10]
ENERGY = """
input { double momentum[3]; }
output { double energy; }
param double top = 2;
record {
  output.energy = input.momentum[0] * input.momentum[0] + input.momentum[2] * input.momentum[2];
  if (input.momentum[1] < top) emit();
}"""


def particles(rank, step):
    random = np.random.default_rng([rank, step])
    count = 0 if (rank, step) == (1, 3) else int(random.integers(2000, 3000))
    z = random.uniform(-0.1, 1.1, count)
    z[::97] = np.nan
    heat = random.normal(1e9, 1, count)
    heat[::7] = np.nan
    return {
        "e/position/x": random.random(count).astype("f4"),
        "e/position/z": z,
        **{f"e/momentum/{axis}": random.normal(size=count) for axis in "xyz"},
        "e/weighting": random.random(count) * (random.random(count) > 0.1),
        "e/heat": heat,
        "e/mol": random.integers(-40, 40, count).astype("i4") * 1000,
        "ions/mol": np.arange(5),
    }


def write_particles(tap):
    for step in STEPS:
        tap.write(step, particles(tap.rank, step), {"time": step / 2, "e/heat/units": "K"})


def electrons(step, ranks):
    whole = joined([particles(rank, step) for rank in range(ranks)])
    fields = {name[2:]: array for name, array in whole.items() if name.startswith("e/")}
    fields["energy"] = fields["momentum/x"] ** 2 + fields["momentum/z"] ** 2
    return {name: array[fields["momentum/y"] < 2] for name, array in fields.items()}


def statistics(cells, size, values, weights):
    """Of each cell's values, one cell at a time."""
    found = {name: np.full(size, np.nan) for name in ("mean", "min", "max", "variance")}
    found["sum"] = np.zeros(size)
    for cell in np.unique(cells[cells >= 0]):
        own = (cells == cell) & ~np.isnan(values) & (weights != 0)
        if own.any():
            v, w = values[own].astype(np.longdouble), weights[own]
            mean = np.average(v, weights=w)
            found["mean"][cell], found["sum"][cell] = mean, (v * w).sum()
            found["min"][cell], found["max"][cell] = v.min(), v.max()
            found["variance"][cell] = np.average((v - mean) ** 2, weights=w)
    return found


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found[...], expected, rtol=1e-9, atol=1e-12)


PHASE = """
group = "e"
operators = ["energy.ds"]
binning.by = [{ field = "position/z", bins = 6, lo = 0, hi = 1 },
              { field = "energy", bins = 4, lo = 1e-3, hi = 10, scale = "log" }]
binning.weight = "weighting"
binning.mean = ["heat", "momentum"]
binning.sum = "heat"
binning.min = ["heat"]
binning.max = ["heat"]
binning.variance = ["heat"]
"""


def assert_phase(file, fields):
    z, energy, weights = fields["position/z"], fields["energy"], fields["weighting"]
    edges = np.linspace(0, 1, 7), np.logspace(-3, 1, 5)
    known = ~np.isnan(z)
    count = np.histogram2d(z[known], energy[known], edges, weights=weights[known])[0]
    assert_close(file["count"], count)
    assert np.isclose(file.attrs["missing"], weights[~known].sum())
    assert np.isclose(file.attrs["outside"], weights[known].sum() - count.sum())
    i, j = np.digitize(z, edges[0]) - 1, np.digitize(energy, edges[1]) - 1
    cells = np.where((i >= 0) & (i < 6) & (j >= 0) & (j < 4), i * 4 + j, -1)
    for name, expected in statistics(cells, 24, fields["heat"], weights).items():
        assert_close(file[f"heat_{name}"], expected.reshape(6, 4))
    means = [statistics(cells, 24, fields[f"momentum/{a}"], weights)["mean"] for a in "xyz"]
    assert_close(file["momentum_mean"], np.stack(means, 1).reshape(6, 4, 3))
    assert_close(file["position_z"], (np.arange(6) + 0.5) / 6)
    assert_close(file["energy"], np.sqrt(edges[1][1:] * edges[1][:-1]))
    assert file["count"].attrs["dimensions"] == b"position_z energy"
    assert file["heat_mean"].attrs["units"] == b"K"
    assert "units" not in file["heat_variance"].attrs


def contents(file):
    return {name: file[name][...].tobytes() for name in field_names(file)}


@pytest.mark.quick
def test_the_same_bits_by_every_route(job):
    places = {"tap": "tap", "stager": "stager", "split": "split:energy"}
    services = "".join(
        f"[service.{name}]\ninput = 'atoms'\nplace = '{place}'{PHASE}"
        for name, place in places.items()
    )
    services += f"[service.workers]\ninput = 'atoms'\nworkers = 2{PHASE}"
    services += f"[service.all]\ninput = 'atoms'\n[service.stage]\ninput = 'all'{PHASE}"
    job.configure(services, energy=ENERGY)
    job.run(write_particles, ranks=5)
    job.command("ds", "verify", "out")
    job.command("ds", "apply", "--like", "out/tap", "out/all", "-o", "out", "--service", "like")
    job.command("ds", "convert", "out", "--to", "netcdf", "--service", "tap")

    others = [job.another(name) for name in ("logged", "several")]
    for other, setting in zip(others, ("tap.method = 'log'", "staging.stagers = 3")):
        other.configure(f"{setting}\n[service.tap]\ninput = 'atoms'{PHASE}", energy=ENERGY)
        other.run(write_particles, ranks=5)
    for step in STEPS:
        file = job.step("tap", step)
        assert_phase(file, electrons(step, 5))
        assert file.attrs["time"] == step / 2
        for service in "stager", "split", "workers", "stage", "like":
            assert contents(job.step(service, step)) == contents(file), service
        for other in others:
            assert contents(other.step("tap", step)) == contents(file)


def test_by_key(job):
    job.configure(
        """
        [service.molecules]
        input = "atoms"
        operators = ["energy.ds"]
        binning = { by = "mol", mean = ["energy"], max = ["position[1]"] }
        [service.profiles]
        input = "atoms"
        operators = ["energy.ds"]
        binning.by = [{ field = "position/x", bins = 3, lo = 0, hi = 0.75 }, "mol",
                      { field = "momentum[1]", bins = 2, lo = -2, hi = "top" }]
        """,
        energy=ENERGY,
    )
    job.run(write_particles, ranks=3)
    for step in STEPS:
        fields, file = electrons(step, 3), job.step("molecules", step)
        keys, cells, counts = np.unique(fields["mol"], return_inverse=True, return_counts=True)
        assert set(field_names(file)) == {"mol", "count", "energy_mean", "position_1_max"}
        assert file["mol"].dtype == "i4" and file["count"].dtype == "i8"
        assert np.array_equal(file["mol"], keys) and np.array_equal(file["count"], counts)
        for name, source in ("energy_mean", "energy"), ("position_1_max", "position/z"):
            expected = statistics(cells, len(keys), fields[source], np.ones(len(cells)))
            assert_close(file[name], expected[name.rpartition("_")[2]])

        file = job.step("profiles", step)
        sample = fields["position/x"], cells, fields["momentum/y"]
        ranges = (0, 0.75), (0, len(keys)), (-2, 2)
        assert np.array_equal(file["mol"], keys)
        assert np.array_equal(file["count"], np.histogramdd(sample, (3, len(keys), 2), ranges)[0])


def test_a_binning_is_changed_while_the_job_runs(job):
    job.configure(f"[service.phase]\ninput = 'atoms'{PHASE}", energy=ENERGY)
    job.start(write_and_wait)
    job.await_ranks("half")
    by = {"field": "energy", "bins": 5, "lo": 0, "hi": "top"}
    ds.Job(job.out).push("phase", binning={"by": by})
    job.release("half")
    job.finish()
    assert_phase(job.step("phase", 0), electrons(0, 2))
    expected = np.histogram(electrons(1, 2)["energy"], 5, (0, 2))[0]
    assert np.array_equal(job.step("phase", 1)["count"], expected)


def write_and_wait(tap):
    tap.write(0, particles(tap.rank, 0), {"e/heat/units": "K"})
    tap.flush()
    tap.meet("half")
    tap.write(1, particles(tap.rank, 1))


def test_edges_missing_and_packed_values():
    packed = np.array([0, 10, 20, 30, -1, 40, 29], "i2")
    attributes = {"x/scale_factor": 0.5, "x/add_offset": 1.0, "x/_FillValue": np.int16(-1)}
    result = ds.compile(binning={"by": {"field": "x", "bins": 3, "lo": 1, "hi": 16}})(
        {"x": packed}, attributes
    )
    assert result["count"].tolist() == [1, 1, 2]
    assert (result.attrs["outside"], result.attrs["missing"]) == (2, 1)
    assert result.attrs["count/origin"] == 3.5 and result.attrs["count/spacing"] == 5

    decades = {"field": "x", "bins": 6, "lo": 1e-3, "hi": 1e3, "scale": "log"}
    x = np.array([1e-3, 1e-2, 0.1, 1, 10, 100, 1e3, 0, -1, np.inf, np.nextafter(1e3, 0)])
    result = ds.compile(binning={"by": decades})({"x": x})
    assert result["count"].tolist() == [1, 1, 1, 1, 1, 2] and result.attrs["outside"] == 4

    keys = np.array([2**64 - 1, 3, 2**63, 3, 7], "u8")
    result = ds.compile(binning={"by": "id"})({"id": keys}, {"id/_FillValue": np.uint64(7)})
    assert result["id"].tolist() == [3, 2**63, 2**64 - 1] and result["count"].tolist() == [2, 1, 1]


@pytest.mark.parametrize("other", [3, 2**40])
def test_a_key_whose_weights_cancel_has_a_bin(other):
    fields = {"k": np.array([1, 1, 2, other]), "charge": np.array([1.0, -1, 1, 1])}
    result = ds.compile(binning={"by": "k", "weight": "charge"})(fields)
    assert result["k"].tolist() == [1, 2, other] and result["count"].tolist() == [0, 1, 1]


def test_bounds_from_a_tilted_periodic_cell():
    x = np.random.default_rng(1).uniform(-20, 20, (5000, 3))
    cell = {"cell_lo": [1.0, 1, 1], "cell_hi": [5.0, 7, 3], "cell_tilt": [1.5, 0, 0]}
    by = [{"field": "x[0]", "bins": 4}, {"field": "x[1]", "bins": 3}]
    result = ds.compile(binning={"by": by})({"x": x}, cell)
    x = x - np.floor((x[:, 1:2] - 1) / 6) * [1.5, 6, 0]
    expected = np.histogram2d((x[:, 0] - 1) % 4 + 1, x[:, 1], (4, 3), ((1, 5), (1, 7)))[0]
    assert np.array_equal(result["count"], expected) and result.attrs["outside"] == 0


RANGE = """
input { double x; }
param double lo = 0;
param double hi = 8;
feature moments m;
record { observe(m, input.x); emit(); }
specialize { lo = m.min; hi = m.max; }
"""


def spread(step):
    return 3 + np.arange(-2.0, 3) * (step % 2 * step)


def write_spreads(tap):
    for step in range(4):
        tap.write(step, {"x": spread(step)})
        if step == 1:
            tap.flush()
            tap.meet("at1")


def test_bounds_that_become_empty_stay_as_they_were(job):
    keys = "lag = 0\nbinning.by = { field = 'x', bins = 4, lo = 'lo', hi = 'hi' }"
    job.configure(f"[service.s]\ninput = 'atoms'\noperators = ['range.ds']\n{keys}", range=RANGE)
    job.start(write_spreads, 1)
    job.await_ranks("at1", 1)
    assert "from 6 to 5" in job.command("ds", "set", "out", "s", "lo=6", status=1)
    job.release("at1")
    assert "keeps the bounds" in job.finish()
    for step, (lo, hi) in enumerate([(0, 8), (1, 5), (1, 5), (-3, 9)]):
        x = spread(step)
        assert list(job.step("s", step)["count"]) == list(np.histogram(x[x < hi], 4, (lo, hi))[0])


def test_the_values_along_an_axis():
    wide = {"field": "x", "bins": 2, "lo": 1e-300, "hi": 1e300, "scale": "log"}
    fields = {"x": np.ones(2), "level": np.array([3, 1], "i2")}
    result = ds.compile(binning={"by": [wide, "level"]})(fields, {"level/scale_factor": 0.5})
    assert_close(result["x"], np.array([1e-150, 1e150]))
    assert list(result["level"] * result.attrs["level/scale_factor"]) == [0.5, 1.5]


def test_a_grid_is_binned_by_its_cells_and_a_mask():
    random = np.random.default_rng(2)
    temperature, basin = random.random((4, 5, 6)), random.integers(3, size=(5, 6))
    by = ["basin", {"field": "cell[0]", "bins": 4, "lo": 0, "hi": 4}]
    result = ds.compile(binning={"by": by, "mean": "T"})(
        {"T": ds.Grid(temperature), "basin": ds.Grid(basin)}
    )
    assert_close(result["T_mean"], np.array([temperature[:, basin == b].mean(1) for b in range(3)]))


def test_many_bins_and_keys():
    random = np.random.default_rng(3)
    x, ids = random.random((3000, 3)), random.integers(-(2**62), 2**62, 300_000)
    by = [{"field": f"x[{d}]", "bins": 512, "lo": 0, "hi": 1} for d in range(3)]
    count = ds.compile(binning={"by": by})({"x": x})["count"]
    assert count.shape == (512,) * 3 and (count[tuple((x * 512).astype(int).T)] > 0).all()
    result = ds.compile(binning={"by": "id"})({"id": np.tile(ids, 2)})
    assert np.array_equal(result["id"], np.sort(ids)) and (result["count"] == 2).all()


AXIS = "field = 'x', bins = 4"
REFUSED = {
    "by = []": "from 1 to 4 axes",
    "by = ['a', 'b']": "only one axis can go by an integer key",
    "mean = ['x']": "'binning' needs 'by'",
    "by = 'a', median = ['x']": "median",
    f"by = {{ {AXIS}, lo = 1, hi = 1 }}": "'hi' must be above 'lo'",
    f"by = {{ {AXIS}, lo = 0, hi = inf }}": "'hi' must be a finite number",
    f"by = {{ {AXIS}, lo = -1e308, hi = 1e308 }}": "must be finite, with lo < hi",
    f"by = {{ {AXIS}, lo = 0 }}": "needs 'hi'",
    f"by = {{ {AXIS}, lo = 0, hi = 1, scale = 'log' }}": "'lo' must be above 0",
    f"by = {{ {AXIS}, lo = 0, hi = 'top' }}": "'top'",
    "by = { field = 'x', bins = 0, lo = 0, hi = 1 }": "from 1 to 134217728",
    "by = [{ field = 'x', bins = 16384 }, { field = 'y', bins = 8193 }]": "at most 134217728",
}


def test_mistakes_stop_the_job_before_it_starts(job):
    for entries, message in REFUSED.items():
        job.configure(f"[service.bins]\ninput = 'atoms'\nbinning = {{ {entries} }}")
        said = job.command("ds", "run", "--", "touch", "started", status=1)
        assert said.startswith("ds.toml:3:") and message in said, said
    assert not (job.folder / "started").exists()


@pytest.mark.parametrize(
    "binning, message",
    [
        ({"by": "mass"}, "'double mass' is no integer"),
        ({"by": "type", "mean": "mas"}, "did you mean 'mass'"),
        ({"by": "type", "weight": "v"}, "name one, as in 'v[0]'"),
        ({"by": {"field": "v[3]", "bins": 2, "lo": 0, "hi": 1}}, "there is no 'v[3]'"),
        ({"by": {"field": "x", "bins": 2}}, "periodic cell, so give 'lo' and 'hi'"),
        ({"by": {"field": "mass", "bins": 2}}, "is not the x, y or z of a position"),
        ({"by": ["type", {"field": "x", "bins": 2, "lo": 0, "hi": 1}]}, "too large to be binned"),
    ],
)
def test_mistakes_that_only_the_data_shows(binning, message):
    fields = {"type": np.array([2**62]), "mass": np.ones(1), "v": np.ones((1, 3)), "x": np.ones(1)}
    with pytest.raises(ds.Error) as caught:
        ds.compile(binning=binning)(fields)
    assert message in str(caught.value)


def test_a_mistake_keeps_the_blocks(job):
    service = "[service.bins]\ninput = 'atoms'\ngroup = 'e'\nbinning.by = "
    job.configure(service + "{ field = 'position/x', bins = 2 }")
    assert "periodic cell" in job.run(write_particles, status=1)
    job.configure(service + "{ field = 'position/x', bins = 2, lo = 0, hi = 1 }")
    job.command("ds", "recover", "out", "-c", "ds.toml")
    x = np.concatenate([particles(rank, 10)["e/position/x"] for rank in range(2)])
    found = h5py.File(job.path("bins", 10))["count"]
    assert np.array_equal(found, np.histogram(x, 2, (0, 1))[0])


@pytest.mark.parametrize("light", [1, 8])
def test_variances_when_the_first_records_are_far_off_and_weigh_nothing(light):
    random = np.random.default_rng(0)
    y = np.r_[np.zeros((light, 2)), 1e9 + random.normal(size=(10_000, 2))]
    fields = {"y": y, "w": np.r_[np.full(light, 1e-25), np.ones(10_000)]}
    expected = np.cov(y.T, aweights=fields["w"], ddof=0)
    source = """input { double y[2]; double w; } output { int k; } feature moments m[2];
        record { observe(m, input.y, input.w); output.k = 0; emit(); }"""
    found = ds.compile(source, binning={"by": "k", "weight": "w", "variance": "y"})(fields)
    np.testing.assert_allclose(found["y_variance"][0], expected.diagonal(), rtol=1e-9)
    np.testing.assert_allclose(found.features["m"]["covariance"], expected, atol=1e-9)


def test_records_cannot_be_binned_with_a_grid():
    chain = ds.compile(binning={"by": {"field": "x", "bins": 2, "lo": 0, "hi": 1}, "mean": "T"})
    with pytest.raises(ds.Error, match="cannot be read together") as refusal:
        chain({"T": ds.Grid(np.ones((3, 4))), "x": np.ones(12)})
    assert "input {" not in str(refusal.value)
