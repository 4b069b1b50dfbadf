# `ds convert` and `vtkhdf = true`, as VTK, openPMD and xarray read them.

import os
import shutil

import h5py
import numpy as np
import pytest
from dataservices import Array
from harness import Patch, atoms, divide, in_box, whole_step
from other_readers import WITH_OTHER_TOOLS, convert, equal, read_vtk, vtk_array, vtk_points

pytestmark = WITH_OTHER_TOOLS

SHAPE = (6, 9, 14)
BOXES = divide(SHAPE, 3, 2)
T = np.random.default_rng(4).random(SHAPE)
ORIGIN, SPACING = np.array([-1, 10, 0.5]), np.array([0.25, 2, 3])
# Each cell's place, as (z, y, x).
PLACES = ORIGIN + SPACING * np.moveaxis(np.indices(SHAPE), 0, -1)
ATTRIBUTES = {"origin": ORIGIN, "spacing": SPACING, "time": 1.5, "title": b"trial"}
HALF = T.astype("f2")

SLICES = {
    "volume": "1::2, 2:8, ::3",
    "xy": "4, :, 1:",
    "xz": "::2, 5, 3::4",
    "yz": ":, 1::2, -1",
    "slab": "2:3, :, :",
    "line": "1, 1::3, 7",
    "point": "1, 2, 3",
    "nothing": "3:3, :, :",
}
OTHERS = {
    "all": "compression = 'deflate'",
    "box": "operators = ['std:box']\nparams = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }\n"
    "keep = ['x', 'id', 'v']",
    "hot": "operators = ['hot.ds']\nkeep = ['T']",
    "speeds": "keep = ['v']",
}


def index_of(service):
    """Dropped dimensions stay, with length 1."""
    index = eval(f"np.s_[{SLICES[service]}]")
    return tuple(i if isinstance(i, slice) else slice(i, i + 1 or None) for i in index)


def write_steps(tap):
    """A step with everything, one with no records or hot cells, and one with no fields."""
    for step, count, sign in (5, None, 1), (6, 0, -1):
        fields = {
            **atoms(tap.rank, step, count),
            "T": [Patch(sign * T, box) for box in BOXES[tap.rank]],
            "half": [Patch(HALF, box) for box in BOXES[tap.rank]],
            "state": Array(np.arange(3, dtype="u2") + 3 * tap.rank),
        }
        tap.write(step, fields, ATTRIBUTES)
    tap.write(7, {})


def produce(job, option=""):
    cut = "operators = ['pair.ds']\nkeep = ['T', 'pair']\nslice = '{}'"
    services = {name: cut.format(text) for name, text in SLICES.items()} | OTHERS
    job.configure(
        "".join(f"[service.{n}]\ninput = 'atoms'\n{option}\n{s}\n" for n, s in services.items()),
        pair="input { double T; } output { double pair[2]; }"
        "record { output.pair[0] = input.T; output.pair[1] = -input.T; emit(); }",
        hot="input { double T; } record { if (input.T > 0.9) emit(); }",
    )
    return job.run(write_steps)


def assert_hot_cells(points, values):
    order, hot = np.argsort(values), np.argsort(T[T > 0.9])
    equal(values[order], T[T > 0.9][hot])
    equal(points[order], PLACES[T > 0.9][hot, ::-1])


@pytest.mark.parametrize("way", ["converted", "shared"])
def test_vtk(job, way):
    if way == "shared":
        said = produce(job, "vtkhdf = true")
        job.command("ds", "verify", "out")
        with job.step("all", 5) as file:
            assert file["VTKHDF/grid/PointData/T"] == file["T"]
            assert file["VTKHDF/records/Points"] == file["x"]
        with job.step("xz", 5) as file:
            assert file["VTKHDF/PointData/pair"] == file["pair"]
    else:
        produce(job)
        said = convert(job, "vtkhdf")
    assert said.count("in 'speeds', no field gives the records' positions") == 1

    def read(service, step=5):
        converted = job.out / f"vtkhdf/{service}/step-{step:08}.vtkhdf"
        return read_vtk(job.path(service, step) if way == "shared" else converted)

    for service in SLICES:
        image, index = read(service), index_of(service)
        equal(vtk_points(image), PLACES[index].reshape(-1, 3)[:, ::-1])
        if service != "nothing":
            equal(vtk_array(image, "T"), T[index].ravel())
            equal(vtk_array(image, "pair"), np.outer(T[index], [1, -1]))

    points, kept = read("box"), in_box(whole_step(5))
    equal(vtk_points(points), kept["x"])
    for name in kept:
        equal(vtk_array(points, name), kept[name])
    vertices = [points.GetCell(i).GetPointId(0) for i in range(points.GetNumberOfVerts())]
    equal(vertices, np.arange(len(kept["x"])))
    assert points.GetFieldData().GetAbstractArray("title").GetValue(0) == "trial"
    equal(vtk_array(points, "time"), [1.5])
    assert_hot_cells(vtk_points(read("hot")), vtk_array(read("hot"), "T"))
    equal(vtk_array(read("speeds"), "v"), whole_step(5)["v"])

    for step in 5, 6:
        both = read("all", step)
        grid, records = both.GetBlock(0), both.GetBlock(1)
        if not grid.IsA("vtkImageData"):
            grid, records = records, grid
        equal(vtk_array(grid, "half"), HALF.ravel())
        equal(vtk_points(records), whole_step(5)["x"][: None if step == 5 else 0])
        equal(vtk_array(both, "state"), np.arange(6))
    for service, step in ("box", 6), ("hot", 6), ("box", 7), ("xz", 7), ("all", 7):
        assert read(service, step).GetNumberOfPoints() == 0


def test_openpmd(job):
    import openpmd_api
    from openpmd_validator.check_h5 import check_file

    produce(job)
    convert(job, "openpmd")
    files = sorted(job.out.glob("openpmd/*/*.h5"))
    assert len(files) == 3 * (len(SLICES) + len(OTHERS))
    for file in files:
        errors, _ = check_file(str(file))
        assert errors == 0, file
    opened = []

    def read(service, step=5):
        pattern = job.out / "openpmd" / service / "openpmd_%T.h5"
        opened.append(openpmd_api.Series(str(pattern), openpmd_api.Access.read_only))
        assert list(opened[-1].iterations) == [5, 6, 7]
        return opened[-1].iterations[step]

    def load(record, component=openpmd_api.Record_Component.SCALAR):
        values = record[component].load_chunk()
        opened[-1].flush()
        return values

    def vectors(record):
        return np.stack([load(record, axis) for axis in "xyz"], 1)

    for service in set(SLICES) - {"nothing"}:
        meshes, index = read(service).meshes, index_of(service)
        equal(load(meshes["T"]), T[index])
        equal(load(meshes["pair"], "y"), -T[index])
        cells = np.moveaxis(np.indices(T[index].shape), 0, -1)
        equal(meshes["T"].grid_global_offset + cells * meshes["T"].grid_spacing, PLACES[index])
        assert meshes["T"].axis_labels == ["z", "y", "x"]
    assert 0 in read("nothing").meshes["T"].shape

    step, expected = read("all"), whole_step(5)
    assert (step.time, step.get_attribute("title")) == (1.5, "trial")
    species = step.particles["all"]
    equal(vectors(species["position"]) + vectors(species["positionOffset"]), expected["x"])
    equal(vectors(species["v"]), expected["v"])
    equal(load(species["id"]), expected["id"])
    equal(load(step.meshes["half"]), HALF)
    equal(load(step.meshes["state"]), np.arange(6))
    hot = read("hot").particles["hot"]
    assert_hot_cells(vectors(hot["position"]), load(hot["T"]))
    equal(load(read("speeds").meshes["v"], "z"), expected["v"][:, 2])
    assert read("box", 6).particles["box"]["position"]["x"].shape == [0]
    assert len(read("xz", 7).meshes) == 0

    convert(job, "openpmd", "--service", "speeds", "--position", "v", "-o", "out/openpmd/named")
    equal(vectors(read("named/speeds").particles["speeds"]["position"]), expected["v"])


def test_netcdf(job):
    import xarray

    produce(job)
    convert(job, "netcdf")

    def read(service, step=5):
        path = job.out / f"netcdf/{service}/step-{step:08}.nc"
        return xarray.load_dataset(path, engine="netcdf4")

    for service, text in SLICES.items():
        data, index = read(service), index_of(service)
        equal(data["T"], np.atleast_1d(eval(f"T[{text}]")))
        equal(data["pair"][..., 1], -data["T"])
        for d, axis in enumerate("zyx"):
            places = ORIGIN[d] + SPACING[d] * np.arange(SHAPE[d])[index[d]]
            equal(np.atleast_1d(data["T"][axis]), places)
    assert read("xz")["T"].dims == ("z", "x")
    series = xarray.concat([read("xz", 5), read("xz", 6)], "step")
    equal(series["T"].sel(step=6, z=-0.5, x=21.5), -T[2, 5, 7])

    data = read("all")
    for name, array in whole_step(5).items():
        assert (data[name].dims[0], data[name].dtype) == ("record", array.dtype)
        equal(data[name], array)
    equal(data["half"], HALF)
    equal(data["state"], np.arange(6))
    # The field x has the first right to its name.
    assert data["T"].dims == ("z", "y", "x_2")
    assert (data["time"], data.attrs["title"]) == (1.5, "trial")
    assert read("box", 6)["x"].shape == (0, 3)
    assert read("xz", 7)["step"] == 7


BIG = np.random.default_rng(0).random((70, 80, 90))


def write_large_and_partial(tap):
    columns = atoms(tap.rank, 0, 150_000)["x"].T
    fields = {"T": Patch(BIG, np.s_[: 20 * tap.rank, 10:]), "x": columns[0], "y": columns[1]}
    tap.write(0, fields | {"spectra": Patch(BIG.reshape(7, 10, 80, 90), np.s_[: tap.rank])})
    if tap.rank == 0:
        tap.write(1, fields)


def test_tiles_holes_and_repeats(job):
    job.configure("[service.atoms]\ninput = 'atoms'\ncompression = 'zstd'")
    job.run(write_large_and_partial, status=1)
    said = convert(job, "vtkhdf")
    assert "step 1 is incomplete" in said and "'spectra' is left out" in said
    made = job.out / "vtkhdf/atoms/step-00000000.vtkhdf"
    both = read_vtk(made)
    expected = np.full_like(BIG, np.nan)
    expected[:20, 10:] = BIG[:20, 10:]
    assert np.array_equal(vtk_array(both.GetBlock(0), "T"), expected.ravel(), equal_nan=True)
    places = np.concatenate([atoms(rank, 0, 150_000)["x"] for rank in (0, 1)]) * [1, 1, 0]
    equal(vtk_points(both.GetBlock(1)), places)

    before = made.read_bytes()
    assert "converted 1 step into 'out/vtkhdf'; 1 had already been done" in convert(job, "vtkhdf")
    assert "is not replaced" in convert(job, "vtkhdf", "--position", "y,x", status=1)
    assert made.read_bytes() == before
    assert "no record field 'q'" in convert(job, "vtkhdf", "--position", "q", "-o", "q", status=1)
    assert not os.listdir(job.folder / "q/atoms")
    assert "did you mean 'atoms'" in convert(job, "netcdf", "--service", "atom", status=1)
    assert "Not a directory" in convert(job, "netcdf", "-o", "ds.toml/x", status=1)
    assert "vtkhdf,openpmd,netcdf" in convert(job, "silo", status=2)

    os.truncate(job.path("atoms", 1), 1000)
    said = convert(job, "netcdf", status=1)
    assert "step-00000001.h5" in said and "converted 1 step" in said
    with h5py.File(job.out / "netcdf/atoms/step-00000000.nc") as file:
        equal(file["spectra"][0], BIG[:10])
    shutil.rmtree(job.out)
    assert "not an output folder" in convert(job, "netcdf", status=1)

    job.configure("[service.atoms]\ninput = 'atoms'\ncompression = 'zstd'\nvtkhdf = true")
    assert "VTK cannot read Zstandard" in job.command("ds", "run", "--", "true", status=1)


ODD = {
    "VTKHDF": np.arange(4.0),
    "position": np.arange(12, dtype="f2").reshape(4, 3),
    "mass-ratio": np.arange(4, dtype="u8"),
    "mass ratio": np.arange(20, dtype="i1").reshape(4, 5),
    "time": np.frombuffer(b"abcd", "S1"),
}


def write_odd_fields(tap):
    tap.write(0, ODD, {"time": np.float16(2), "none": np.zeros(0), "empty": b"", "dt": b"auto"})


def test_odd_names_and_types_from_ds_apply(job):
    import openpmd_api
    import xarray

    job.configure("[service.atoms]\ninput = 'atoms'\nvtkhdf = true")
    assert "a field named 'VTKHDF'" in job.run(write_odd_fields, ranks=1)
    job.out.rename(job.folder / "first")
    job.command("ds", "apply", "std:every_nth", "-D", "n=1", "first", "-o", "out")
    assert "'none' is left out" in convert(job, "openpmd")
    convert(job, "vtkhdf")
    convert(job, "netcdf")
    points = read_vtk(job.out / "vtkhdf/every_nth/step-00000000.vtkhdf")
    data = xarray.load_dataset(job.out / "netcdf/every_nth/step-00000000.nc", engine="netcdf4")
    for name, array in (ODD | {"time": ODD["time"].view("i1")}).items():
        equal(data[name], array)
        if name != "time":
            equal(vtk_array(points, name), array)
    equal(vtk_points(points), ODD["position"])
    pattern = str(job.out / "openpmd/every_nth/openpmd_%T.h5")
    series = openpmd_api.Series(pattern, openpmd_api.Access.read_only)
    step = series.iterations[0]
    assert (step.time, step.dt, step.get_attribute("dt_2")) == (2, 1, "auto")
    names = {"VTKHDF", "position", "positionOffset", "mass_ratio", "mass_ratio_2", "time"}
    assert set(step.particles["every_nth"]) == names


def write_128_megabytes(tap):
    tap.write(0, {"x": np.ones((2**22, 2)), "T": Patch(np.ones((128, 256, 256)))})


def test_a_step_larger_than_memory(job):
    job.configure("sync = false")
    job.run(write_128_megabytes, ranks=1)
    # A sanitizer's shadow memory counts as data.
    limit = [] if os.environ.get("DS_TEST_SANITIZER") else ["prlimit", f"--data={32 << 20}"]
    for form in "vtkhdf", "openpmd", "netcdf":
        job.command(*limit, "ds", "convert", "out", "--to", form)
        (made,) = job.out.glob(f"{form}/atoms/*")
        assert made.stat().st_size > 2**27
        made.unlink()
    shutil.rmtree(job.out)
