# `ds convert --series` and the xarray backend, as xarray, VTK, MDAnalysis and OVITO read them.

import pickle

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, atoms, whole_step
from other_readers import (
    WITH_OTHER_TOOLS,
    close,
    convert,
    equal,
    points_of,
    read_vtk,
    vtk_array,
    vtk_blocks,
    vtk_points,
    with_trajectory_tools,
)

pytestmark = WITH_OTHER_TOOLS

STEPS = [0, 10, 30]
DEPTH = np.array([0.0, 1, 5, 20])


def temperature(step):
    packed = np.random.default_rng(step).integers(0, 1000, (4, 3, 6)).astype("i2")
    packed[1, 2, 3] = -1
    return packed


def unpacked(step):
    return np.where(temperature(step) < 0, np.nan, temperature(step) * 0.5 + 270)


def write_steps(tap):
    for step in STEPS:
        fields = {f"ions/{name}": values for name, values in atoms(tap.rank, step).items()}
        own = np.s_[:, :, 3 * tap.rank : 3 * tap.rank + 3]
        fields["T"] = Patch(temperature(step), own)
        fields["depth"] = Patch(DEPTH)
        fields["rising"] = Patch(DEPTH * (1 + step))
        fields["swell"] = Patch(unpacked(step), own)
        fields["image"] = Patch(unpacked(step), own)
        attributes = {
            "time": step / 10,
            "time/units": "days since 2000-01-01",
            "heat": step + 0.5,
            "title": "sea",
            "origin": [0.0, 10, 100],
            "spacing": [1.0, 2, 4],
            "T/dimensions": "depth y x",
            "swell/dimensions": "rising y x",
            "T/units": "K",
            "T/_FillValue": np.int16(-1),
            "T/scale_factor": 0.5,
            "T/add_offset": 270.0,
            "depth/units": "m",
        }
        tap.write(step, fields, attributes)


SERVICES = {
    "all": "",
    "sea": "keep = ['T', 'depth']",
    "swell": "keep = ['swell', 'rising']",
    "image": "keep = ['image']",
    "plane": "keep = ['image']\nslice = ':, 1, 1::2'",
    "ions": "group = 'ions'",
    "zonal": "keep = ['image']\ncoarsen = [1, 1, 'all']",
}


@pytest.fixture
def stored(job):
    job.configure(
        "".join(f"[service.{name}]\ninput = 'atoms'\n{keys}\n" for name, keys in SERVICES.items())
    )
    job.run(write_steps)
    return job


@pytest.mark.parametrize("way", ["netcdf", "backend"])
def test_xarray(stored, way):
    import xarray

    def open_service(name, **options):
        if way == "backend":
            return xarray.open_dataset(stored.out / name, engine="dataservices", **options)
        return xarray.open_dataset(stored.out / f"netcdf/{name}.nc", **options)

    if way == "netcdf":
        convert(stored, "netcdf", "--series")
    data = open_service("all")
    assert data["T"].dims == ("time", "depth", "y", "x") and data.attrs["title"] == "sea"
    assert (data["T"].attrs["units"], data.depth.attrs["units"]) == ("K", "m")
    equal(data.time, np.array(["2000-01-01", "2000-01-02", "2000-01-04"], "M8[ns]"))
    equal(data.step, STEPS)
    equal(data.heat, np.add(STEPS, 0.5))
    equal(data.depth, DEPTH)
    equal(data.x, 100 + 4 * np.arange(6))
    equal(data.swell.rising, np.outer(np.add(STEPS, 1), DEPTH))
    expected = np.stack([unpacked(step) for step in STEPS])
    for index in np.s_[1, 2, 0, 5], np.s_[::-2, 1:, 2, 1::3], np.s_[[2, 0], :0], np.s_[...]:
        np.testing.assert_array_equal(data["T"][index], expected[index])
    close(data["T"].sel(depth=5).sum("time"), expected[:, 2].sum(0))

    plane = open_service("plane").image
    np.testing.assert_array_equal(plane, expected[:, :, 1, 1::2])
    assert plane.dims == ("time", "z", "x")
    equal(plane.x, [104, 112, 120])

    zonal = open_service("zonal").image
    assert zonal.dims == ("time", "z", "y")
    equal(zonal.time, data.time)
    equal(zonal.y, [10, 12, 14])

    ions = open_service("all", group="ions")
    for row, step in enumerate(STEPS):
        fields = whole_step(step)
        count = len(fields["id"])
        assert ions.record_count[row] == count
        for name, values in fields.items():
            equal(ions[name][row, :count], values)
            assert ions[name][row, count:].isnull().all()
    equal(ions.v[0, :5, 1], whole_step(0)["v"][:5, 1])


def test_the_backend_reads_only_what_is_asked_for(stored):
    import xarray

    data = xarray.open_dataset(stored.out / "image", engine="dataservices")
    stored.path("image", 10).unlink()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)).image[2], unpacked(30))
    with pytest.raises(ds.Error, match="10"):
        data.image.load()
    raw = xarray.open_dataset(stored.out / "sea", engine="dataservices", mask_and_scale=False)
    assert raw["T"].dtype == "i2" and raw["T"].attrs["scale_factor"] == 0.5
    with pytest.raises(ds.Error, match="name a service"):
        xarray.open_dataset(stored.out, engine="dataservices")


def test_vtk(stored):
    convert(stored, "vtkhdf", "--series")
    x, y = 100 + 4 * np.arange(6), 10 + 2 * np.arange(3)
    for step in STEPS:

        def at_step(service, time=step / 10):
            return read_vtk(stored.out / f"vtkhdf/{service}.vtkhdf", time, [0, 1, 3])

        for service, name, z in (
            ("image", "image", np.arange(4)),
            ("sea", "T", DEPTH),
            ("swell", "swell", DEPTH * (1 + step)),
        ):
            data = at_step(service)
            equal(vtk_points(data), points_of(x, y, z))
            np.testing.assert_array_equal(vtk_array(data, name), unpacked(step).ravel())
        plane = at_step("plane")
        equal(vtk_points(plane), points_of(x[1::2], y[1:2], np.arange(4)))
        np.testing.assert_array_equal(vtk_array(plane, "image"), unpacked(step)[:, 1, 1::2].ravel())
        fields = whole_step(step)
        for ions in at_step("ions"), vtk_blocks(at_step("all"))["ions"]:
            equal(vtk_points(ions), fields["x"])
            equal(vtk_array(ions, "v"), fields["v"])
            last = len(fields["id"]) - 1
            assert ions.GetNumberOfVerts() == last + 1 and ions.GetCell(last).GetPointId(0) == last


LO, HI, TILT = np.array([-1.0, 2, 0]), np.array([9.0, 10, 7]), np.array([-2, 1, 0.5])


def crystal(step, count=50):
    random = np.random.default_rng(step)
    return {
        "id": random.permutation(count).astype("i4") + 1,
        "type": random.integers(1, 3, count).astype("i4"),
        "x": 3 + random.random((count, 3)),
        "v": random.normal(size=(count, 3)),
        "c_pe": random.random(count).astype("f4"),
    }


def by_id(fields):
    return {name: values[np.argsort(fields["id"])] for name, values in fields.items()}


def write_crystal(tap, counts=(50, 50, 50)):
    for step, count in zip(STEPS, counts):
        own = {name: values[tap.rank :: 2] for name, values in crystal(step, count).items()}
        cell = {"cell_lo": LO, "cell_hi": HI + step, "cell_tilt": TILT, "cell_periodic": [1, 1, 0]}
        tap.write(step, own, cell | {"time": 2.0 * step, "units": "real"})


READ_TRAJECTORIES = """
import MDAnalysis, numpy as np, ovito.io
found = {}
dump = "out/lammps-dump/atoms.dump"
for way, path, form in ("dump", dump, "LAMMPSDUMP"), ("h5md", "out/h5md/atoms.h5md", "H5MD"):
    universe = MDAnalysis.Universe(dump, path, topology_format="LAMMPSDUMP", format=form)
    for name in "positions", "velocities", "triclinic_dimensions", "time":
        found[f"{way} {name}"] = [np.copy(getattr(ts, name)) for ts in universe.trajectory]
frames = list(ovito.io.import_file(dump).frames)
for name in "Position", "Velocity", "Particle Identifier", "Particle Type", "c_pe":
    found[name] = [np.copy(frame.particles[name]) for frame in frames]
found["cell"] = [np.copy(frame.cell) for frame in frames]
found["pbc"] = [frame.cell.pbc for frame in frames]
found["step"] = [frame.attributes["Timestep"] for frame in frames]
np.savez("found.npz", **found)
"""


@pytest.mark.needs("trajectory-tools")
def test_mdanalysis_and_ovito(job):
    job.configure("")
    job.run(write_crystal)
    for form in "h5md", "lammps-dump":
        convert(job, form, "--series")
    with_trajectory_tools(job, READ_TRAJECTORIES)
    found = np.load(job.folder / "found.npz")
    equal(found["step"], STEPS)
    for row, step in enumerate(STEPS):
        fields, (lx, ly, lz) = by_id(crystal(step)), HI + step - LO
        edges = np.array([[lx, 0, 0], [TILT[0], ly, 0], [TILT[1], TILT[2], lz]])
        names = "Particle Identifier", "Particle Type", "Position", "Velocity", "c_pe"
        for name, values in zip(names, fields.values()):
            assert np.allclose(found[name][row], values, 1e-7 if name == "c_pe" else 1e-15, 0)
        close(found["cell"][row], np.vstack([edges, LO]).T)
        equal(found["pbc"][row], [1, 1, 0])
        # MDAnalysis has picoseconds, and moves a dump's corner to 0.
        assert np.allclose(found["h5md positions"][row], fields["x"])
        assert np.allclose(found["h5md velocities"][row], fields["v"] * 1000)
        assert np.isclose(found["h5md time"][row], step / 500)
        assert np.allclose(found["dump positions"][row], fields["x"] - LO, atol=1e-5)
        for way in "dump", "h5md":
            assert np.allclose(found[f"{way} triclinic_dimensions"][row], edges, atol=1e-4)


COUNTS = 3, 0, 700


def write_changing_crystal(tap):
    write_crystal(tap, COUNTS)


def test_trajectories_whose_count_changes_come_back(job):
    job.configure("")
    job.run(write_changing_crystal)
    job.configure("[service.back]\ninput = 'a'")
    for form, file in ("h5md", "atoms.h5md"), ("lammps-dump", "atoms.dump"):
        convert(job, form, "--series")
        job.command(
            "ds", "apply", "-c", "ds.toml", "--service", "back", f"out/{form}/{file}", "-o", form
        )
        for step, count in zip(STEPS, COUNTS):
            back, fields = ds.Reader(job.folder / form, "back")[step], by_id(crystal(step, count))
            ids, x = ("all/id", "all/position") if form == "h5md" else ("id", "x")
            equal(back[ids][:count], fields["id"])
            equal(back[x][:count], fields["x"])
            assert (back[ids][count:] == back.attrs.get(f"{ids}/_FillValue")).all()
            close(back.attrs["cell_hi"], HI + step)
    job.command("ds", "convert", "h5md", "--to", "lammps-dump", "--series")
    lines = (job.folder / "h5md/lammps-dump/back.dump").read_text().splitlines()
    assert tuple(int(lines[i + 1]) for i, line in enumerate(lines) if "NUMBER" in line) == COUNTS
    convert(job, "lammps-dump")
    parts = [path.read_text() for path in sorted(job.out.glob("lammps-dump/atoms/step-*.dump"))]
    assert "".join(parts) == (job.out / "lammps-dump/atoms.dump").read_text()


@pytest.mark.parametrize("form", ["netcdf", "lammps-dump"])
def test_a_series_is_replaced_only_by_one_that_has_all_its_steps(job, form):
    job.configure("")
    job.run(write_crystal)
    last = job.path("atoms", 30).rename(job.folder / "last.h5")
    assert "converted 2 steps" in convert(job, form, "--series")
    last.rename(job.path("atoms", 30))
    assert "converted 3 steps" in convert(job, form, "--series")
    assert "3 had already been done" in convert(job, form, "--series")
    job.path("atoms", 0).unlink()
    assert "is not replaced" in convert(job, form, "--series", status=1)


def write_unlike_steps(tap):
    for step in STEPS:
        fields = {"T": Patch(temperature(step))}
        tap.write(step, fields, {"origin": [0.0, 0, step], "T/scale_factor": 1.0 + step})


def test_what_a_series_cannot_hold_is_refused(job):
    import xarray

    job.configure("")
    job.run(write_unlike_steps, ranks=1)
    for form, message in (
        ("netcdf", "the 'scale_factor' of 'T' has changed"),
        ("vtkhdf", "a grid has moved"),
        ("openpmd", "leave out --series"),
        ("h5md", "no step has records"),
    ):
        assert message in convert(job, form, "--series", status=1)
        assert not list(job.out.glob(f"{form}/*"))
    data = xarray.open_dataset(job.out / "atoms", engine="dataservices")
    equal(data["T"], [temperature(step) * (1.0 + step) for step in STEPS])
    equal(data.x[:, 0], STEPS)
