# Other programs' files as inputs, made by those programs' own libraries.

import gzip
import shutil

import h5py
import numpy as np
import pytest
from harness import assert_fields, peak_memory, save
from other_readers import WITH_OTHER_TOOLS, close, equal, with_trajectory_tools

pytestmark = WITH_OTHER_TOOLS

RANDOM = np.random.default_rng(5)


def store(job, *inputs, out="out", status=0):
    """Makes the service `all` of them, with no operator."""
    job.configure("[service.all]\ninput = 'data'")
    return job.command(
        "ds", "apply", "-c", "ds.toml", "--service", "all", *inputs, "-o", out, status=status
    )


def steps_of(job, service="all"):
    return [int(path.stem[5:]) for path in sorted(job.out.glob(f"{service}/step-*.h5"))]


def assert_init_works(job, data):
    new = job.another("new")
    new.command("ds", "init", job.folder / data)
    new.command("ds", "apply", "-c", "ds.toml", "--service", "first", job.folder / data)
    assert steps_of(new, "first") == steps_of(job)


MOMENTA = {step: RANDOM.normal(size=(3, count)) for step, count in ((9, 40), (10, 0), (200, 7))}
MESH = RANDOM.random((4, 6))


def write_openpmd(path):
    import openpmd_api as io

    series = io.Series(str(path), io.Access.create)
    for step, momenta in MOMENTA.items():
        iteration = series.iterations[step]
        iteration.time = step / 2
        field = iteration.meshes["E"]
        field.axis_labels, field.grid_spacing = ["z", "x"], [0.5, 2]
        field.grid_global_offset, field.grid_unit_SI = [1, 3], 10.0
        field["x"].reset_dataset(io.Dataset(MESH.dtype, MESH.shape))
        field["x"].position = [0.5, 0]
        field["x"].store_chunk(MESH * step)
        electrons = iteration.particles["electrons"]
        shape = io.Dataset(momenta.dtype, momenta.shape[1:])
        for axis, values in zip("xyz", momenta):
            for record in "momentum", "position":
                electrons[record][axis].reset_dataset(shape)
                electrons[record][axis].unit_SI = 4.0
                if len(values):
                    electrons[record][axis].store_chunk(values.copy())
            electrons["positionOffset"][axis].reset_dataset(shape)
            electrons["positionOffset"][axis].make_constant(100.0)
        iteration.close()
    series.close()


@pytest.mark.parametrize(
    "name, given", [("one.h5", "one.h5"), ("s_%T.h5", "s_%T.h5"), ("s_%06T.h5", "")]
)
def test_openpmd(job, name, given):
    write_openpmd(job.folder / "series" / name)
    data = f"series/{given}"
    store(job, data)
    assert steps_of(job) == list(MOMENTA)
    options = "--group", "electrons", "--bind", "v=position", "-o", "out"
    job.command("ds", "apply", "std:magnitude", data, *options)
    for step, momenta in MOMENTA.items():
        file = job.step("all", step)
        assert file.attrs["time"] == step / 2
        equal(file["E/x"][...], MESH * step)
        equal(file["E/x"].attrs["origin"], [12.5, 30])
        equal(file["E/x"].attrs["spacing"], [5, 20])
        equal(file["electrons/momentum/y"][...], momenta[1])
        lengths = job.step("magnitude", step)["electrons/magnitude"][...]
        close(lengths, np.linalg.norm(4 * momenta + 100, axis=0))
    assert_init_works(job, data)
    job.command("dsc", "std:magnitude", "--against", data, *options[:4])


def test_a_vector_in_a_plain_file_and_its_groups(job):
    import xarray

    v = RANDOM.random((2, 10))
    save(job, "beam.h5", {"run/1/momentum/x": v[0], "run/1/momentum/y": v[1]})
    with h5py.File(job.folder / "beam.h5", "a") as file:
        file.create_group("run/1/momentum/z").attrs["value"] = 2.0
    command = "ds", "apply", "std:magnitude", "beam.h5", "--bind", "v=momentum", "-o", "out"
    assert "'/run/1/momentum' has 'x' (10), 'y' (10)" in job.command(*command, status=1)
    job.command(*command, "--group", "/run/1")
    data = xarray.open_dataset(job.out / "magnitude", engine="dataservices")
    close(data.magnitude[0], np.sqrt((v * v).sum(0) + 4))
    assert data.magnitude.dims == data.momentum_x.dims


def ocean():
    import xarray

    sst = 280 + RANDOM.random((4, 3, 5)) * 20
    sst[:, 1, 2] = np.nan
    return xarray.Dataset(
        {
            "sst": (("time", "lat", "lon"), sst, {"units": "K"}),
            "late": (("lat", "time"), RANDOM.random((3, 4))),
            "area": (("lat", "lon"), RANDOM.random((3, 5))),
            "energy": ("time", [1.0, 2, 3, 4]),
        },
        {
            "time": ("time", [0.5, 1.5, 2.5, 3.5], {"units": "days since 2000-01-01"}),
            "lat": ("lat", [-60.0, 0, 10], {"units": "degrees_north"}),
            "lon": np.arange(5) * 72.0,
        },
    )


PACKED = {"sst": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 290.0, "_FillValue": -999}}


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_netcdf(job, form):
    import xarray

    ocean().to_netcdf(job.folder / "sea.nc", format=form, encoding=PACKED)
    expected = xarray.load_dataset(job.folder / "sea.nc", decode_times=False)
    store(job, "sea.nc")
    zonal = "--coarsen", "[1, 'all']", "--keep", "sst", "--service", "zonal"
    job.command("ds", "apply", "sea.nc", *zonal, "-o", "out")
    assert steps_of(job) == [0, 1, 2, 3]
    for step in range(4):
        file, frame = job.step("all", step), expected.isel(time=step)
        assert (file.attrs["time"], file.attrs["energy"]) == (frame.time, frame.energy)
        assert file.attrs["time/units"] == b"days since 2000-01-01"
        assert (file["sst"].dtype, file["sst"].attrs["dimensions"]) == ("i2", b"lat lon")
        for name in "lat", "area", "late":
            equal(file[name][...], frame[name])
        # xarray unpacks to single precision.
        assert np.allclose(job.step("zonal", step)["sst"], frame.sst.mean("lon"), 2e-7)
    assert_init_works(job, "sea.nc")

    whole = (job.folder / "sea.nc").read_bytes()
    (job.folder / "cut.nc").write_bytes(whole[:-4])
    assert ("cut off" if "3" in form else "not a whole") in store(job, "cut.nc", status=1)


def test_netcdf_files_follow_one_another_and_stations_are_records(job):
    import xarray

    heights = RANDOM.random((12, 2, 7))
    (job.folder / "years").mkdir()
    for year, both in enumerate(heights):
        data = xarray.Dataset({"height": (("time", "station"), both)})
        data.to_netcdf(job.folder / f"years/year {year}.nc")
    store(job, "years")
    for step, row in enumerate(heights.reshape(-1, 7)):
        assert_fields(job.step("all", step), {"height": row})
    assert "grids" not in job.step("all", 0)["ds"]


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_files_that_count_from_different_dates(job, calendar):
    import cftime
    import xarray

    units = "days since 2000-02-01", "hours since 1500-3-1 06:30:00", "seconds since 2101-12-30T00Z"
    for number, own in enumerate(units):
        time = "time", [1.0, 48], {"units": own, "calendar": calendar}
        data = xarray.Dataset({"T": (("time", "y", "x"), np.ones((2, 2, 2)))}, {"time": time})
        data.to_netcdf(job.folder / f"{number}.nc")
    job.command("ds", "apply", "0.nc", "1.nc", "2.nc", "--coarsen", "[2, 2]", "-o", "out")
    found = xarray.open_dataset(job.out / "coarsen", engine="dataservices", decode_times=False).time
    assert (found.units, found.calendar) == (units[0], calendar)
    dates = [cftime.num2date([1, 48], own.replace("00Z", "00:00"), calendar) for own in units]
    close(found, cftime.date2num(np.concatenate(dates), units[0], calendar))

    data.time.attrs["units"] = "months since 2000-01-01"
    data.to_netcdf(job.folder / "2.nc")
    assert "cannot be converted" in store(job, "0.nc", "2.nc", status=1)


def test_cells_that_were_never_written_are_missing(job):
    import netCDF4

    with netCDF4.Dataset(job.folder / "half.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension("x", 3)
        for kind in "f4", "f8", "i2", "i4":
            file.createVariable(kind, kind, ("y", "x"))[0] = 1, 2, 3
    job.command("ds", "apply", "half.nc", "--coarsen", "[2, 3]", "-o", "out")
    for kind in "f4", "f8", "i2", "i4":
        equal(job.step("coarsen", 0)[kind][...], [[2]])


def test_values_outside_the_valid_range_are_missing(job):
    import netCDF4

    limits = {
        "f4": {"valid_range": np.array([0, 3], "f4")},
        "f8": {"valid_min": 1.0},
        "i2": {"valid_range": np.array([1, 3], "i2"), "scale_factor": 0.5},
        "u1": {"valid_max": np.uint8(3)},
    }
    with netCDF4.Dataset(job.folder / "odd.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension("x", 3)
        for kind, attributes in limits.items():
            variable = file.createVariable(kind, kind, ("y", "x"))
            variable[:] = [[1, 2, 3], [0, 7, 100]]
            variable.setncatts(attributes)
    job.command("ds", "apply", "odd.nc", "--coarsen", "[2, 3]", "-o", "out")
    with netCDF4.Dataset(job.folder / "odd.nc") as file:
        for kind in limits:
            assert np.ma.is_masked(file[kind][:])
            assert np.isclose(job.step("coarsen", 0)[kind][0, 0], file[kind][:].mean())


def test_valid_ranges_that_would_ruin_good_values_are_ignored(job):
    import netCDF4

    values = {"lon": np.arange(190.0, 220, 5), "bytes": np.array([0, 5, 127, -128, -56, -1], "i1")}
    limits = {"lon": np.array([-180.0, 180]), "bytes": np.array([0, 255], "i2")}
    with netCDF4.Dataset(job.folder / "odd.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension("x", 3)
        for name, array in values.items():
            variable = file.createVariable(name, array.dtype, ("y", "x"))
            variable[:] = array.reshape(2, 3)
            variable.setncatts({"valid_range": limits[name]})
        file["bytes"].coordinates = "lon"
    job.command("ds", "apply", "odd.nc", "--service", "all", "--keep", "lon,bytes", "-o", "out")
    for name, array in values.items():
        equal(job.step("all", 0)[name][...].ravel(), array)


def test_a_series_that_we_wrote_comes_back_and_invents_no_coordinates(job):
    import xarray

    given = ocean()
    given.to_netcdf(job.folder / "sea.nc")
    job.command("ds", "apply", "sea.nc", "--service", "sst", "--keep", "sst,lon", "-o", "out")
    job.command("ds", "convert", "out", "--to", "netcdf", "--series")
    store(job, "out/netcdf/sst.nc")
    for data in (
        xarray.open_dataset(job.out / "netcdf/sst.nc"),
        xarray.open_dataset(job.out / "all", engine="dataservices"),
    ):
        np.testing.assert_array_equal(data.sst, given.sst)
        equal(data.time, xarray.decode_cf(given).time)
        equal(data.lon, given.lon)
        assert data.sst.dims == given.sst.dims and "lat" not in data.coords


def test_curves_against_time_are_one_step(job):
    ocean()[["energy"]].to_netcdf(job.folder / "buoy.nc")
    job.command("ds", "apply", "buoy.nc", "--coarsen", "[2]", "-o", "out")
    equal(job.step("coarsen", 0)["energy"][...], [1.5, 3.5])


def test_a_large_netcdf_file_is_streamed(job):
    import netCDF4

    with netCDF4.Dataset(job.folder / "large.nc", "w", format="NETCDF3_64BIT_DATA") as file:
        for name, length in ("time", None), ("y", 8192), ("x", 8192):
            file.createDimension(name, length)
        file.createVariable("T", "f8", ("time", "y", "x"))[0] = np.arange(8192.0)
    command = "ds", "apply", "large.nc", "--coarsen", "[4096, 'all']", "-o", "out"
    assert peak_memory(job, *command) < 250e6
    equal(job.step("coarsen", 0)["T"][...], [4095.5, 4095.5])
    (job.folder / "large.nc").unlink()


WRITE_H5MD = """
import MDAnalysis, numpy as np
universe = MDAnalysis.Universe.empty(20, trajectory=True, velocities=True)
units = dict(timeunit="ps", lengthunit="Angstrom", velocityunit="Angstrom/ps",
             convert_units=False)
with MDAnalysis.Writer("atoms.h5md", 20, velocities=True, forces=False, **units) as writer:
    for frame, x in enumerate(np.load("x.npy")):
        universe.atoms.positions, universe.atoms.velocities = x, -x
        universe.dimensions = [10 + frame, 20, 30, 90, 90, 60]
        universe.trajectory.ts.data.update(step=50 * frame, time=frame / 4)
        writer.write(universe)
"""


@pytest.mark.needs("trajectory-tools")
def test_h5md(job):
    frames = RANDOM.random((3, 20, 3)).astype("f4")
    np.save(job.folder / "x.npy", frames)
    with_trajectory_tools(job, WRITE_H5MD)
    store(job, "atoms.h5md")
    assert steps_of(job) == [0, 50, 100]
    for frame, x in enumerate(frames):
        file = job.step("all", 50 * frame)
        assert_fields(file, {"trajectory/position": x, "trajectory/velocity": -x})
        assert file["trajectory/position"].attrs["units"] == b"Angstrom"
        assert file.attrs["time"] == frame / 4
        assert np.allclose(file.attrs["cell_hi"], [10 + frame, 20 * np.sin(np.pi / 3), 30])
        assert np.allclose(file.attrs["cell_tilt"], [10, 0, 0], atol=1e-5)
    assert_init_works(job, "atoms.h5md")


DUMPS = {
    "clean": "id type x y z vx vy vz c_s[1] c_s[2]",
    "shuffled": "vz c_s[2] y type vx x c_s[1] id z vy",
    "scaled": "id type xs ys zs",
    "unwrapped": "id type xu yu zu",
    "both": "id element xsu ysu zsu",
}
MELT = """
lattice fcc 0.8
region box prism -1 3 0 4 -2 2 -0.7 0.4 -0.3
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 5 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neigh_modify every 1 delay 0 check no
fix move all nve
fix boil all evaporate 50 3 box 4711
compute s all property/atom fx fy
variable tilt equal xy
"""


@pytest.fixture
def dumps(job):
    script = MELT
    for name, columns in DUMPS.items():
        script += f"dump {name} all custom 50 {name}.dump {columns}\n"
        script += f"dump_modify {name} format float %.17g time yes units yes\n"
    script += (
        'run 100\nprint "$(xlo) $(ylo) $(zlo) $(xhi) $(yhi) $(zhi) $(xy) $(xz) $(yz)" file cell\n'
    )
    (job.folder / "in.melt").write_text(script)
    job.command("lmp", "-in", "in.melt", "-log", "none")
    frames = (job.folder / "clean.dump").read_text().split("ITEM: TIME\n")[1:]
    return [np.loadtxt(frame.split("c_s[2]\n")[1].splitlines()) for frame in frames]


@pytest.mark.needs("lammps")
@pytest.mark.parametrize("name", DUMPS)
def test_lammps_dumps(job, dumps, name):
    said = store(job, f"{name}.dump")
    assert ("'element' is not numbers" in said) == (name == "both")
    assert steps_of(job) == [0, 50, 100] and len(dumps[0]) > len(dumps[2])
    for step, table in zip(steps_of(job), dumps):
        file = job.step("all", step)
        cell = np.concatenate([file.attrs[f"cell_{part}"] for part in ("lo", "hi", "tilt")])
        close(cell, np.loadtxt(job.folder / "cell"))
        assert file.attrs["units"] == b"lj" and np.isclose(file.attrs["time"], step * 0.005)
        equal(file["id"][...], table[:, 0])
        # At first, atoms lie on the cell's faces.
        if step > 0 or name not in ("unwrapped", "both"):
            close(file["x"][...], table[:, 2:5])
        if "v" in DUMPS[name]:
            equal(np.hstack([file["v"], file["c_s"]]), table[:, 5:])
    assert_init_works(job, f"{name}.dump")


def frame(step, atoms, count=None, box="pp pp ff"):
    return (
        f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{count or len(atoms)}\n"
        f"ITEM: BOX BOUNDS {box}\n0 9\n0 9\n0 9\nITEM: ATOMS id x y z\n"
        + "".join(f"{atom} {atom}.25 2 3e-1\n" for atom in atoms)
    ).encode()


CLEAN = frame(0, [2, 1]) + frame(10, []) + frame(20, [3])
SAVED_AS = {
    "gzip": gzip.compress(CLEAN),
    "appended gzip": gzip.compress(CLEAN[:100]) + gzip.compress(CLEAN[100:]),
    "windows": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "blanks": b"\n" + CLEAN.replace(b" ", b" \t").replace(b"\n", b" \n\n") + b"  ",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_dump_as_it_may_be_saved(job, way):
    (job.folder / "my dump").write_bytes(SAVED_AS[way])
    assert "warning" not in store(job, "my dump")
    for step, ids in (0, [2, 1]), (10, []), (20, [3]):
        x = np.array([[atom + 0.25, 2, 0.3] for atom in ids]).reshape(-1, 3)
        assert_fields(job.step("all", step), {"id": np.array(ids, "i8"), "x": x})
        equal(job.step("all", step).attrs["cell_periodic"], [1, 1, 0])


def test_a_last_frame_that_is_cut_off_anywhere(job):
    last = frame(30, [4, 5])
    for length in [*range(1, len(last), 9), 15, 18, len(last) - 15, len(last) - 1]:
        shutil.rmtree(job.out, ignore_errors=True)
        (job.folder / "dump").write_bytes(CLEAN + last[:length])
        assert "is cut off, and is left out" in store(job, "dump"), length
        assert steps_of(job) == [0, 10, 20]
    (job.folder / "dump.gz").write_bytes(gzip.compress(CLEAN + frame(30, range(999)))[:-99])
    assert "timestep 30, is cut off" in store(job, "dump.gz", out="other")


def test_a_file_for_each_frame_of_which_the_last_is_cut_off(job):
    (job.folder / "frames").mkdir()
    for step, text in (5, frame(5, [1])), (10, frame(10, [2])), (15, frame(15, [3])[:-4]):
        (job.folder / f"frames/dump.{step}").write_bytes(text)
    assert "is cut off" in job.command("ds", "apply", "frames", "--service", "all", "-o", "out")
    assert steps_of(job) == [5, 10]
    assert_init_works(job, "frames")


def test_a_timestep_that_goes_back(job):
    (job.folder / "dump").write_bytes(CLEAN + frame(20, [7]) + frame(5, [8]) + frame(30, [9]))
    assert "becomes step 21" in store(job, "dump")
    assert steps_of(job) == [0, 10, 20, 21, 22, 30]
    assert (job.step("all", 22).attrs["timestep"], job.step("all", 22)["id"][0]) == (5, 8)


@pytest.mark.parametrize(
    "text, message",
    [
        (frame(0, [1], count=2) + CLEAN, "line 11, the frame of timestep 0 ends after 1 of its 2"),
        (frame(0, [1, 2], count=1) + CLEAN, "line 11, there should be an ITEM"),
        (CLEAN.replace(b"1.25", b"1,25"), "line 11, 'x' is '1,25'"),
        (CLEAN.replace(b"1.25 ", b""), "line 11, there are 3 values for 4 columns"),
        (frame(0, [1], box="abc origin pp pp pp"), "general triclinic"),
        (CLEAN.replace(b"ATOMS", b"ENTRIES"), "no item of a dump of atoms"),
        (CLEAN[:50], "last frame, of timestep 0, is cut off"),
    ],
    ids=range(7),
)
def test_a_damaged_dump(job, text, message):
    (job.folder / "dump").write_bytes(text)
    assert message in store(job, "dump", status=1)
