# `coarsen` and `probe`, against NumPy, however the ranks cut a masked ocean.

import itertools
import warnings

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, divide, field_names

SHAPE = 5, 11, 14
FILL = np.int16(-999)
LAT = np.linspace(-75, 75, SHAPE[1])
ATTRIBUTES = {
    **{f"{name}/dimensions": "depth lat lon" for name in ("T", "S")},
    **{f"{name}/dimensions": "lat lon" for name in ("area", "ice")},
    "S/_FillValue": FILL,
    "S/scale_factor": 0.01,
    "S/add_offset": 30.0,
    "T/units": "K",
    "origin": [10.0, -75, 0],
    "spacing": [20.0, 15, 2],
}
POINTS = [[10, -75, 0], [33, 1, 7.3], [90, 75, 26], [47, -31, 13], [5, 0, 3], [55.5, 20, 25.1]]


def ocean(step):
    random = np.random.default_rng(step)
    land = np.random.default_rng(0).random(SHAPE) < 0.3
    land[:, :4, :4] = True
    return {
        "T": np.where(land, np.nan, random.normal(285, 5, SHAPE)).astype("f4"),
        "S": np.where(land, FILL, random.integers(0, 900, SHAPE)).astype("i2"),
        "area": np.cos(np.radians(LAT))[:, None] * np.linspace(1, 2, SHAPE[2]),
        "ice": random.random(SHAPE[1:]),
    }


def meaning(step):
    fields = ocean(step)
    fields["S"] = np.where(fields["S"] == FILL, np.nan, fields["S"] * 0.01 + 30)
    return {name: array.astype("f8") for name, array in fields.items()}


def write_ocean(tap):
    """The upper and lower ranks of a column both put its two-dimensional fields."""
    columns = divide(SHAPE[1:], 4, tap.ranks // 2)[tap.rank // 2]
    depths = slice(3, None) if tap.rank % 2 else slice(3)
    for step in 0, 1:
        fields = {
            name: [Patch(whole, (depths, *box)[-whole.ndim :], 1) for box in columns]
            for name, whole in ocean(step).items()
        }
        tap.write(step, {**fields, "lat": ds.Grid(LAT)}, ATTRIBUTES)


def boxes(array, by, reduce):
    """`reduce` is given the index of each box."""
    by = [extent if cells == "all" else cells for cells, extent in zip(by, array.shape)]
    spans = [[slice(i, i + n) for i in range(0, extent, n)] for n, extent in zip(by, array.shape)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        values = [reduce(box) for box in itertools.product(*spans)]
    return np.reshape(values, [len(each) for each in spans])


def coarsened(array, by, statistic=np.nanmean, weight=None):
    by = by[-array.ndim :]

    def weighted(box):
        weights = np.broadcast_to(weight, array.shape)[box] * ~np.isnan(array[box])
        return np.nansum(array[box] * weights) / weights.sum()

    found = boxes(array, by, (lambda box: statistic(array[box])) if weight is None else weighted)
    return np.atleast_1d(found[tuple(0 if cells == "all" else slice(None) for cells in by)])


def probed(array, point):
    origin, spacing = (np.array(ATTRIBUTES[name])[-array.ndim :] for name in ("origin", "spacing"))
    index = (np.array(point[-array.ndim :]) - origin) / spacing
    if (index < 0).any() or (index > np.array(array.shape) - 1).any():
        return np.nan
    hats = [np.maximum(1 - abs(np.arange(n) - i), 0) for n, i in zip(array.shape, index)]
    weights = np.prod(np.meshgrid(*hats, indexing="ij"), axis=0) * ~np.isnan(array)
    return np.nansum(array * weights) / weights.sum() if weights.any() else np.nan


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found[...], expected, rtol=1e-11, atol=1e-12)


DENSITY = """
input { double T; double S; double lat; }
output { double rho; double w; }
record { output.rho = input.S - input.T / 5; output.w = cos(input.lat * M_PI / 180); emit(); }
"""
SERVICES = {
    "boxes": "coarsen = [2, 4, 3]",
    "zonal": "coarsen = { by = [1, 1, 'all'], statistics = ['sum', 'min', 'max', 'variance'] }",
    "global": "keep = ['T', 'ice']\ncoarsen = { by = [1, 'all', 'all'], weight = 'area' }",
    "made": "operators = ['density.ds']\nkeep = ['rho', 'T']\n"
    "coarsen = { by = ['all', 5, 'all'], weight = 'w' }",
    "swept": "operators = ['density.ds']\nkeep = ['rho']\n"
    "coarsen = { by = [2, 3, 4], weight = 'area' }",
    "sliced": "keep = ['T']\nslice = '2, 1::2, :'\ncoarsen = [2, 7]",
    "points": f"keep = ['T', 'S', 'ice']\nprobe = {POINTS}",
    "made_points": f"operators = ['density.ds']\nkeep = ['rho']\nprobe = {POINTS}",
}


@pytest.mark.parametrize(
    "ranks, setting",
    [
        pytest.param(2, "", marks=pytest.mark.quick),
        (6, "staging.stagers = 2"),
        (4, "tap.method = 'log'"),
    ],
)
def test_across_ranks(job, ranks, setting):
    services = "".join(f"\n[service.{n}]\ninput = 'atoms'\n{keys}" for n, keys in SERVICES.items())
    job.configure(setting + services, density=DENSITY)
    job.run(write_ocean, ranks)
    job.command("ds", "verify", "out")
    for step in 0, 1:
        fields, file = meaning(step), job.step("boxes", step)
        assert set(field_names(file)) == {*fields, "lat"}
        for name, array in fields.items():
            assert_close(file[name], coarsened(array, [2, 4, 3]))
        assert_close(file["lat"], coarsened(LAT, [4]))
        assert file["T"].attrs["origin"].tolist() == [20, -52.5, 2]
        assert file["ice"].attrs["spacing"].tolist() == [60, 6]
        assert file["T"].attrs["units"] == b"K" and "scale_factor" not in file["S"].attrs

        file = job.step("zonal", step)
        reducers = {"sum": np.nansum, "min": np.nanmin, "max": np.nanmax, "variance": np.nanvar}
        for (name, array), statistic in itertools.product(fields.items(), reducers):
            expected = coarsened(array, [1, 1, "all"], reducers[statistic])
            assert_close(file[f"{name}_{statistic}"], expected)
        assert file["T_sum"].attrs["dimensions"] == b"depth lat"
        assert_close(file["lat"], LAT)

        file = job.step("global", step)
        assert set(field_names(file)) == {"T", "ice"}
        for name in "T", "ice":
            expected = coarsened(fields[name], [1, "all", "all"], weight=fields["area"])
            assert_close(file[name], expected)

        fields["rho"], file = fields["S"] - fields["T"] / 5, job.step("made", step)
        assert set(field_names(file)) == {"T", "rho"}
        for name in "T", "rho":
            weight = np.cos(np.radians(LAT))[:, None]
            assert_close(file[name], coarsened(fields[name], ["all", 5, "all"], weight=weight))
        expected = coarsened(fields["rho"], [2, 3, 4], weight=fields["area"])
        assert_close(job.step("swept", step)["rho"], expected)

        file = job.step("sliced", step)
        assert_close(file["T"], coarsened(fields["T"][2, 1::2], [2, 7]))
        assert file["T"].attrs["origin"].tolist() == [-45, 6]

        for service, name in *(("points", n) for n in ("T", "S", "ice")), ("made_points", "rho"):
            expected = [probed(fields[name], point) for point in POINTS]
            assert np.isfinite(expected).sum() >= 3
            assert_close(job.step(service, step)[name], expected)


def test_staggered_grids_and_vectors():
    random = np.random.default_rng(0)
    u, v = random.random((6, 9)), random.random((3, 6, 8))
    fields = {"u": ds.Grid(u), "v": ds.Grid(v), "id": np.arange(3)}
    attributes = {"v/dimensions": "component y x", "u/origin": [0, -0.5]}
    result = ds.compile(coarsen=[3, 2])(fields, attributes)
    assert set(result) == {"u", "v"}
    assert_close(result["u"], coarsened(u, [3, 2]))
    assert_close(result["v"], coarsened(v, [1, 3, 2]))
    result = ds.compile(probe=[[2, 3], [0.5, 7]])(fields, attributes)
    assert_close(result["u"], [u[2, 3:5].mean(), u[:2, 7:9].mean()])
    assert_close(result["v"], [v[:, 2, 3], v[:, :2, 7].mean(1)])


def test_after_a_block_body():
    body = """input { double T; } output { double total; }
    block { for (long i = 0; i < element_count; i++) { output.total += input.T[i]; emit(i); } }"""
    values = np.arange(1200.0).reshape(30, 40)
    result = ds.compile(body, coarsen=[7, 7])({"T": ds.Grid(values)})
    assert_close(result["total"], coarsened(values.cumsum().reshape(30, 40), [7, 7]))


@pytest.mark.parametrize(
    "operators, keys, message",
    [
        ([], {"coarsen": [0, 1]}, 'must be "all", or a whole number from 1'),
        ([], {"coarsen": [2, 2, 2, 2]}, "takes grids of 4 dimensions, and there is none"),
        ([], {"coarsen": [2, 2, 2]}, "'flat' has the shape (3, 4); name its axes"),
        ([], {"coarsen": {"by": [2, 2], "weight": "flot"}}, "did you mean 'flat'"),
        ([], {"probe": [[0, 1], [2]]}, "'probe' is a list of points"),
        ([], {"probe": [[0, 1]], "coarsen": [1, 1]}, "cannot have both"),
        (
            ["input { double T; } record { if (input.T > 0) emit(); }"],
            {"coarsen": [2, 2, 2]},
            "make its value NAN",
        ),
    ],
)
def test_mistakes(operators, keys, message):
    with pytest.raises(ds.Error) as caught:
        ds.compile(*operators, **keys)(
            {"T": ds.Grid(np.ones((2, 3, 4))), "flat": ds.Grid(np.ones((3, 4)))}
        )
    assert message in str(caught.value)


def test_a_probe_is_on_an_end_that_floats_have_rounded():
    cells = np.arange(12.0).reshape(3, 4)
    places = {"origin": np.float32([0.1, 0.1]), "spacing": np.float32([0.1, 0.2])}
    found = ds.compile(probe=[[0.1, 0.1], [0.3, 0.7], [0.099, 0.1]])({"T": ds.Grid(cells)}, places)
    np.testing.assert_allclose(found["T"], [0, 11, np.nan], atol=1e-5)


def test_a_weight_of_another_shape_is_named():
    fields = {"U": ds.Grid(np.ones((3, 5))), "area": ds.Grid(np.ones((3, 4)))}
    with pytest.raises(ds.Error, match="'area' has no value for each cell of 'U'"):
        ds.compile(coarsen={"by": ["all", 2], "weight": "area"})(fields)
