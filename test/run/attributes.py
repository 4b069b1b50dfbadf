# What a field's attributes say of it, against NumPy and netCDF4.

import json
import sys

import dataservices as ds
import h5py
import netCDF4
import numpy as np
import pytest
from harness import Patch, assert_fields, joined
from stages import build

FILL = 9.96921e36
READ = "input {{ {} T; }} output {{ double seen; }} record {{ output.seen = input.T; emit(); }}"


def tag(values, attrs):
    result = ds.compile("std:tag", bind={"value": "T"})({"T": values}, attrs)
    (statistics,) = (each for each in result.features.values() if "mean" in each)
    return result, statistics


@pytest.mark.quick
def test_a_fill_value_is_no_data():
    values = np.array([10, 20, FILL], "f4")
    result, statistics = tag(values, {"T/_FillValue": FILL, "T/units": "K"})
    assert (statistics["mean"], statistics["count"]) == (15, 2)
    assert result["T"].tobytes() == values.tobytes()
    assert (result.attrs["T/units"], result.attrs["T/_FillValue"]) == ("K", FILL)


def test_packed_values_are_unpacked_and_pass_through_packed():
    attrs = {"T/scale_factor": 0.01, "T/add_offset": 273.15}
    result, statistics = tag(np.array([100, 200], "i2"), attrs)
    assert statistics["mean"] == pytest.approx(274.65, rel=1e-15)
    assert result["T"].tolist() == [100, 200] and result.attrs == attrs


@pytest.mark.parametrize("stored", "i1 u1 i2 u2 i4 u4 f2 f4 f8".split())  # noqa: SIM905
def test_reals_read_as_netcdf4_does(stored, tmp_path):
    values = np.random.default_rng(1).integers(0, 9, 1003).astype(stored)
    with netCDF4.Dataset(tmp_path / "T.nc", "w") as file:
        file.createDimension("n", len(values))
        variable = file.createVariable("T", stored.replace("f2", "f4"), "n", fill_value=7)
        variable[:] = values
        variable.setncatts({"scale_factor": 0.3, "add_offset": -2.0})
        variable.missing_value = np.array([1, 3], variable.dtype)
        expected = variable[:].astype("f8").filled(np.nan)
    attrs = {"_FillValue": 7, "missing_value": [1, 3], "scale_factor": 0.3, "add_offset": -2.0}
    attrs = {f"T/{name}": value for name, value in attrs.items()}
    seen = ds.compile(READ.format("double"))({"T": values}, attrs)["seen"]
    np.testing.assert_allclose(seen, expected, rtol=1e-6)
    assert np.isnan(seen).sum() == np.isin(values, [1, 3, 7]).sum() > 0


def test_an_integer_input_is_raw_until_it_becomes_a_real():
    source = """input { long T; } output { long raw; } feature moments all;
                record { output.raw = input.T; observe(all, input.T); emit(); }"""
    values = np.array([2, 2**62 + 1, 4, 2**62])
    result = ds.compile(source)({"T": values}, {"T/_FillValue": 2**62 + 1, "T/scale_factor": 9})
    assert result["raw"].tolist() == values.tolist()
    assert (result.features["all"]["count"], result.features["all"]["min"]) == (3, 2)


def test_an_output_keeps_only_what_is_still_true():
    celsius = (
        "input { double T; } output { double T; } record { output.T = input.T - 273; emit(); }"
    )
    geometry = {"T/dimensions": "lat lon", "T/origin": [-30.0, 100.0], "T/spacing": 2.0}
    attrs = geometry | {"T/units": "K", "T/scale_factor": 0.5, "T/_FillValue": -1, "S/units": "1"}
    fields = {"T": np.array([[600, -1]], "i2"), "S": np.ones(3)}
    result = ds.compile(celsius, READ.format("double"), keep=["T", "seen"])(fields, attrs)
    np.testing.assert_array_equal(result["seen"], [[27, np.nan]])
    assert set(result.attrs) == {*geometry, *(name.replace("T/", "seen/") for name in geometry)}


@pytest.mark.parametrize(
    "attrs, words",
    [
        ({"T/_FillValue": -9999}, "'T/_FillValue' is -9999, but 'uint8_t T' cannot have"),
        ({"T/missing_value": "none"}, "is 'none', but 'uint8_t T' needs numbers"),
        ({"T/scale_factor": [1, 2]}, r"is \[1, 2\], but 'uint8_t T' needs one finite number"),
        ({"T/missing_value": range(5)}, "only 4 missing values"),
        ({"T/dimensions": "z y x"}, r"is 'z y x', but the grid 'T' has the 2 dimensions \(2, 3\)"),
    ],
)
def test_a_contradiction_shows_both_sides(attrs, words):
    with pytest.raises(ds.Error, match=words):
        ds.compile(READ.format("double"))({"T": ds.Grid(np.ones((2, 3), "u1"))}, attrs)


def packed(rank, step):
    return {"T": np.random.default_rng([rank, step]).integers(-1, 50, 700).astype("i2")}


MANY = {f"T/note{n}": n for n in range(3000)}


def write_packed(tap):
    for step in range(5):
        attrs = {"T/scale_factor": 1 + step // 2, "time": step / 2}
        if step == 0:
            attrs |= MANY | {"T/_FillValue": -1, "T/units": "K", "S/units": "psu"}
        tap.write(step, packed(tap.rank, step), attrs)
        tap.flush()


@pytest.mark.parametrize(
    "config", ["", "[staging]\nstagers = 2\nfiles = 'per-stager'", "[tap]\nmethod = 'log'"]
)
def test_attributes_hold_until_they_are_put_again(job, config):
    job.configure(
        f"{config}\n[service.whole]\ninput = 'atoms'\n"
        "[service.read]\ninput = 'atoms'\noperators = ['read.ds']",
        read=READ.format("float"),
    )
    if "log" in config:
        job.command(*job.application(write_packed))
        job.command("ds", "recover", "out")
    else:
        job.run(write_packed)
    listed = json.loads(job.command("ds", "ls", "out", "--json"))["steps"]
    for step in range(5):
        values, scale = joined([packed(rank, step) for rank in (0, 1)])["T"], 1 + step // 2
        meant = np.where(values < 0, np.nan, values * scale)
        file = job.step("read", step)
        np.testing.assert_array_equal(file["seen"], meant)
        assert not file["seen"].attrs and "S" not in file
        attrs = dict(file["T"].attrs)
        assert attrs.pop("_FillValue").dtype == "i2"
        notes = {name[2:]: value for name, value in MANY.items()}
        assert attrs == notes | {"units": b"K", "scale_factor": scale}
        (entry,) = (e for e in listed if (e["service"], e["step"]) == ("whole", step))
        found = entry["fields"]["T"]
        assert (found["max"], found["nans"]) == (np.nanmax(meant), np.isnan(meant).sum())
        assert entry["attributes"] == {"time": step / 2}
    job.command("ds", "verify", "out")


def disagree(tap):
    tap.write(0, packed(tap.rank, 0), {"T/scale_factor": 2 + tap.rank})
    tap.open("other").write(0, packed(tap.rank, 0), {} if tap.rank else {"T/_FillValue": -1})


@pytest.mark.parametrize("stagers", [1, 2])
def test_ranks_must_agree_on_what_a_field_means(job, stagers):
    job.configure(f"[staging]\nstagers = {stagers}")
    output = job.run(disagree, status=1)
    assert "'T/scale_factor': rank 1 has 3, but rank 0 has 2" in output
    assert "'T/_FillValue': rank 0 has -1, but rank 1 has none" in output
    assert job.logs() and not job.path("atoms", 0).exists()


GRID = np.arange(24, dtype="i2").reshape(4, 6)


def leave_a_hole(tap):
    tap.write(0, {"k": Patch(GRID, np.s_[2 * tap.rank : 2 * tap.rank + 1])}, {"k/_FillValue": 3})


def test_holes_take_the_fill_value_that_was_put(job):
    job.run(leave_a_hole)
    expected = GRID.copy()
    expected[1::2] = 3
    assert_fields(job.step("atoms", 0), {"k": expected})
    assert job.step("atoms", 0)["k"].attrs["_FillValue"] == 3
    job.command("ds", "verify", "out")


def test_another_programs_attributes_are_honoured_and_carried(job):
    with netCDF4.Dataset(job.folder / "in.nc", "w") as file:
        file.createDimension("n", 3)
        file.createVariable("n", "i4", "n")[:] = [0, 1, 2]
        variable = file.createVariable("T", "f4", "n", fill_value=FILL)
        variable[:2], variable.units = [10, 20], "K"
    with h5py.File(job.folder / "in.nc", "r+") as file:
        file["n"].attrs["scale_factor"] = "linear"
    output = job.command("ds", "apply", "std:tag", "--bind", "value=T", "in.nc", "-o", "out")
    assert "'n/scale_factor' is 'linear'" in output and "DIMENSION_LIST" not in output
    file = job.step("tag", 0)
    assert dict(file["T"].attrs) == {
        "_FillValue": np.float32(FILL),
        "units": b"K",
        "dimensions": b"n",
    }
    (feature,) = (each for each in file["ds/operators/tag/features"].values() if "mean" in each)
    assert (feature["mean"][()], feature["count"][()]) == (15, 2)


def test_a_converted_output_keeps_its_units_and_another_loses_its_groups():
    attrs = {"T/units": "K", "T/scale_factor": 0.5, "T/_FillValue": -1}
    result = ds.compile("std:to_float", bind={"value": "T"})({"T": np.array([3], "i2")}, attrs)
    assert (result["T"], result.attrs) == (1.5, {"T/units": "K"})

    scale = "input { double T; } output { double T; } record { output.T = 9 * input.T; emit(); }"
    fields = {"e/v/x": [1.0], "e/v/y": [1.0]}
    result = ds.compile(scale, group="e", bind={"T": "v/x"})(fields, {"e/v/units": "m/s"})
    assert result.attrs == {"e/v/y/units": "m/s"}
    with pytest.raises(ds.Error, match="'e/v/scale_factor' is 2, but 'double e/v/x' needs its own"):
        ds.compile(scale, group="e", bind={"T": "v/x"})(fields, {"e/v/scale_factor": 2})


def test_a_converted_output_loses_what_described_the_stored_numbers():
    to_float = ds.compile("std:to_float", bind={"value": "p"})
    attrs = {"p/units": "Pa", "p/add_offset": 1e5, "p/valid_range": [-9, 9]}
    result = to_float({"p": np.array([3], "i2")}, attrs)
    assert (result["p"], result.attrs) == (100_003, {"p/units": "Pa"})
    result = to_float({"p": [3.0]}, {"p/units": "hPa", "p/unitSI": 100, "p/long_name": "pressure"})
    assert (result["p"], result.attrs) == (300, {"p/long_name": "pressure"})
    result = to_float({"k": [0, 0]}, {"p/value": 3.0, "p/unitSI": 100})
    assert (result["p"].tolist(), result.attrs) == ([300, 300], {})

    fields = {"v/x": [1.0], "v/y": [1.0]}
    to_float = ds.compile("std:to_float", group="v", bind={"value": "x"})
    result = to_float(fields, {"v/units": "km/s", "v/x/unitSI": 1e3})
    assert (result["v/x"], result.attrs) == (1000, {"v/y/units": "km/s"})


def describe_two_fields(tap):
    attrs = {"a/scale_factor": 2, "a/units": "K", "b/units": "K", "b/_FillValue": -1.0}
    fields = {"a": np.arange(6, dtype="i2"), "b": np.arange(6.0), "c": np.arange(6.0)}
    tap.write(0, fields, attrs | {"c/add_offset": 5})


def test_a_plugin_keeps_the_attributes_that_are_sure_to_hold(job):
    path = build(job, "put_back.so", "put_back.c", "cc", "-shared", "-fPIC")
    job.configure(
        "[service.all]\ninput = 'atoms'\n"
        + "".join(
            f"[service.{name}]\ninput = 'all'\nplugin = '{path}'\noptions.field = '{name}'\n"
            for name in "abc"
        )
    )
    assert "'c' was packed" in job.run(describe_two_fields, 1, status=1)
    assert dict(job.step("a", 0)["a"].attrs) == {"scale_factor": 2, "units": b"K"}
    assert dict(job.step("b", 0)["b"].attrs) == {"_FillValue": -1} and not job.path("c", 0).exists()


def test_a_python_stage_keeps_the_attributes_that_are_sure_to_hold(job):
    def stage(name, result):
        script = f"import dataservices as ds; ds.run_stage(lambda step: {result})"
        program = json.dumps([sys.executable, "-c", script])
        return f"[service.{name}]\ninput = 'all'\nprogram = {program}\n"

    job.configure(
        "[service.all]\ninput = 'atoms'\n"
        + stage("half", "{'a': step['a'][::2], 'b': step['b'][::2] - 273}")
        + stage("unclear", "{'c': step['c'] + 5}")
    )
    assert "'c' was packed" in job.run(describe_two_fields, 1, status=1)
    file = job.step("half", 0)
    assert dict(file["a"].attrs) == {"scale_factor": 2, "units": b"K"}
    assert dict(file["b"].attrs) == {"_FillValue": -1} and not job.path("unclear", 0).exists()


def write_a_velocity(tap):
    tap.write(0, {"e/v/x": np.arange(4.0), "e/v/y": np.arange(4, dtype="i2")}, {"e/v/units": "m/s"})


def test_a_groups_units_stay_only_with_the_fields_that_are_sure_to_have_them(job):
    result = "{'e/v/x': 3.6 * step['e/v/x'], 'e/v/y': step['e/v/y']}"
    script = f"import dataservices as ds; ds.run_stage(lambda step: {result})"
    program = json.dumps([sys.executable, "-c", script])
    job.configure(f"[service.kmh]\ninput = 'atoms'\nprogram = {program}")
    job.run(write_a_velocity, 1)
    assert ds.Reader(job.out, "kmh")[0].attrs == {"e/v/y/units": "m/s"}


def write_offset_positions(tap):
    fields = {"e/position/x": [0.9, 0.1], "e/positionOffset/x": np.array([0, 20], "i4") * tap.rank}
    attrs = {"e/position/x/unitSI": 1.0, "e/positionOffset/x/unitSI": 2.0, "e/charge": -1.0}
    tap.write(0, fields, attrs)


def test_queries_know_true_positions_and_a_groups_attributes(job):
    job.run(write_offset_positions)
    for _ in range(2):
        (entry,) = json.loads(job.command("ds", "ls", "out", "--json"))["steps"]
        assert [entry["fields"]["e/position/x"][end] for end in ("min", "max")] == [0.1, 40.1]
        job.command("ds", "verify", "out")
        (job.out / ".ds/index").unlink(missing_ok=True)
    assert "step-" in job.command("ds", "query", "out", "e/charge < 0")
