# The recipes of docs/cookbook.md, against the codes' own diagnostics.

import os
import re
import shutil
from pathlib import Path

import dataservices as ds
import h5py
import numpy as np
import pytest
from harness import Patch, mpi

ROOT = Path(__file__).parents[2]


def configure(job, title):
    text = (ROOT / "docs/cookbook.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    operators = re.findall(r"^```c\n// (\w+)\.ds\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    services = re.findall(r"^```toml\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    job.configure("".join(services), **dict(operators))


COUETTE = """
units         lj
atom_style    molecular
lattice       fcc 0.8442
region        cell prism 0 5 0 5 0 5 0 0 0
create_box    2 cell
create_atoms  1 box
set           type 1 type/fraction 2 0.3 123
mass          1 1
mass          2 3
variable      molecule atom 1+floor((id-1)/4)
set           group all mol v_molecule
pair_style    lj/cut 2.5
pair_coeff    * * 1 1
velocity      all create 1.5 87287 loop geom
velocity      all ramp vx 0 1 y 0 5 sum yes
fix           motion all nvt/sllod temp 1.5 1.5 0.5
fix           shear all deform 1 xy erate 0.2 remap v

compute       layers all chunk/atom bin/1d y lower 0.1 units reduced
fix           profile all ave/chunk 10 5 50 layers vx file profile.txt format " %.17g"
compute       molecules all chunk/atom molecule
compute       centres all com/chunk molecules
fix           centres all ave/time 100 1 100 c_centres[*] mode vector &
              file centres.txt format " %.17g"
fix           velocities all ave/histo 10 5 50 -3 3 12 vx mode vector file velocities.txt
compute       msd all msd
fix           msd all ave/time 10 1 10 c_msd[4] file msd.txt format " %.17g"
run           100
"""


def last_rows(job, name, count):
    return np.loadtxt((job.folder / name).read_text().splitlines()[-count:])


@pytest.mark.needs("lammps")
def test_lammps(job):
    configure(job, "LAMMPS")
    (job.folder / "in.couette").write_text(COUETTE)
    options = "--every", "10", "--values", "id,mol,mass,x,xu,v", "-log", "none", "-screen", "none"
    job.command("ds", "run", "--", *mpi(2), "ds-lammps", "-in", "in.couette", *options)

    _, _, count, velocity = last_rows(job, "profile.txt", 10).T
    file = job.step("profile", 100)
    assert (file.attrs["samples"], file.attrs["partial"]) == (5, 0)
    np.testing.assert_allclose(file["count"][...] / 5, count, rtol=1e-6)
    np.testing.assert_allclose(file["v_0_mean"], velocity, rtol=1e-12)

    centres, file = last_rows(job, "centres.txt", 125), job.step("centres", 100)
    assert np.array_equal(file["mol"], centres[:, 0])
    np.testing.assert_allclose(file["xu_mean"], centres[:, 1:], rtol=1e-12, atol=1e-12)

    _, centres, count, _ = last_rows(job, "velocities.txt", 12).T
    file = job.step("velocities", 100)
    assert np.array_equal(file["count"], count) and np.array_equal(file["v_0"], centres)

    table = ds.Reader(job.out, "msd").series()
    found = np.column_stack([table["step"], table["squares.mean"]])
    np.testing.assert_allclose(found, np.loadtxt(job.folder / "msd.txt"), 1e-12, 1e-20)


REDUCED = {
    "phase": {
        "type": "ParticleHistogram2D",
        "species": "electrons",
        "openpmd_backend": "h5",
        "histogram_function_abs(t,x,y,z,ux,uy,uz,w)": "z",
        "histogram_function_ord(t,x,y,z,ux,uy,uz,w)": "uz*m_e*clight",
        "value_function(t,x,y,z,ux,uy,uz,w)": "w",
        "bin_number_abs": 20,
        "bin_min_abs": 0,
        "bin_max_abs": 20e-6,
        "bin_number_ord": 15,
        "bin_min_ord": -2.7309e-22,
        "bin_max_ord": 2.7309e-22,
    },
    "field": {"type": "FieldProbe", "x_probe": 2e-6, "y_probe": 1e-6, "z_probe": -1.5625e-6},
    "beam": {"type": "BeamRelevant", "species": "electrons"},
}


def last_line(job, name):
    head, *_, last = (job.folder / f"diags/reducedfiles/{name}.txt").read_text().splitlines()
    return dict(zip(re.findall(r"\](\w+)", head), map(float, last.split())))


@pytest.mark.needs("adios2", "warpx")
def test_warpx(job):
    configure(job, "WarpX")
    shutil.copy(ROOT / "examples/warpx/wakefield.in", job.folder)
    inputs = ["max_step=160", "diag.intervals=160", "amr.n_cell=8 16 192"]
    inputs.append(f"warpx.reduced_diags_names={' '.join(REDUCED)}")
    for name, keys in REDUCED.items():
        inputs += (f"{name}.{key}={value}" for key, value in (keys | {"intervals": 160}).items())
    warpx = Path(os.environ["DS_TEST_BUILD"]) / "warpx/bin/warpx.3d"
    settings = "OPENPMD_ADIOS2_PRETEND_ENGINE=bp5", "OMP_NUM_THREADS=1"
    job.command("ds", "run", "--", "env", *settings, warpx, "wakefield.in", *inputs)

    own = h5py.File(max(job.folder.glob("diags/reducedfiles/phase/*.h5")))["data/160/meshes/data"]
    assert np.count_nonzero(own) > 30
    np.testing.assert_allclose(job.step("phase", 160)["count"], own[...].T, rtol=1e-12)

    own = last_line(job, "field")
    for axis in "xyz":
        (found,) = job.step("field", 160)[f"E/{axis}"]
        assert abs(found) > 1e6 and np.isclose(found, own[f"part_E{axis}_lev0"], rtol=1e-9)

    table = ds.Reader(job.out, "beam").series()
    emittance = np.sqrt(np.linalg.det(table["phase.covariance"][-1]))
    assert emittance > 0 and np.isclose(emittance, last_line(job, "beam")["emittance_y"], 1e-8, 0)


SHAPE = 3, 8, 10
HOURS = range(6, 49, 6)
LAND = np.random.default_rng(0).random(SHAPE) < 0.3
AREA = np.cos(np.linspace(-1.3, 1.3, SHAPE[1]))[:, None] * np.ones(SHAPE[2])


def temperature(hour):
    return np.where(LAND, 1e20, np.random.default_rng(hour).normal(285, 5, SHAPE)).astype("f4")


def write_ocean(tap):
    ocean, rows = tap.open("ocean"), slice(5, None) if tap.rank else slice(5)
    for hour in HOURS:
        fields = {"T": Patch(temperature(hour), (slice(None), rows)), "area": Patch(AREA, rows)}
        attributes = {"T/dimensions": "depth lat lon", "area/dimensions": "lat lon"}
        attributes |= {"T/_FillValue": np.float32(1e20), "time": hour * 3600.0}
        ocean.write(hour, fields, attributes)


def test_an_ocean(job):
    import xarray

    configure(job, "An ocean")
    job.run(write_ocean)
    times = np.datetime64("2000-01-01", "ns") + np.array(HOURS, "m8[h]")
    values = np.array([temperature(hour) for hour in HOURS], "f8")
    ocean = xarray.DataArray(values, {"time": times}, ("time", "depth", "lat", "lon"))
    ocean = ocean.where(ocean < 1e19)
    daily = ocean.resample(time="1D", closed="right").mean()
    for hour, expected in zip((24, 48), daily, strict=True):
        np.testing.assert_allclose(job.step("daily", hour)["T_mean"], expected, rtol=1e-13)
    np.testing.assert_allclose(job.step("zonal", 48)["T"], ocean[-1].mean("lon"), rtol=1e-13)
    levels = ocean[-1].weighted(xarray.DataArray(AREA, dims=("lat", "lon"))).mean(("lat", "lon"))
    np.testing.assert_allclose(job.step("levels", 48)["T"], levels, rtol=1e-13)
