# examples/warpx, against what the same run of WarpX writes by itself.

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import Job
from other_readers import (
    WITH_OTHER_TOOLS,
    Series,
    close,
    convert,
    equal,
    mesh_places,
    points_of,
    read_vtk,
    vtk_array,
    vtk_blocks,
    vtk_grid,
    vtk_points,
)

pytestmark = [*WITH_OTHER_TOOLS, pytest.mark.needs("adios2", "warpx")]

EXAMPLE = Path(__file__).parents[2] / "examples/warpx"
WARPX = Path(os.environ["DS_TEST_BUILD"]) / "warpx/bin/warpx.3d"
STEPS = [0, 100, 200]
PLUGIN = {
    "adios2_engine.type": "plugin",
    "adios2_engine.parameters.PluginName": "DataServices",
    "adios2_engine.parameters.PluginLibrary": "ds-adios2",
}
# Beside the example's own, which is file-based. WarpX has no groups in BP5.
DIAGNOSTICS = {
    "own": {"openpmd_backend": "h5"},
    "filtered": {
        "openpmd_backend": "h5",
        "species": "electrons",
        "electrons.plot_filter_function(t,x,y,z,ux,uy,uz)": "uz>0.1",
    },
    # Its stream is named after its file.
    "variables": {"openpmd_backend": "bp5", "openpmd_encoding": "v", **PLUGIN},
    "groups": {
        "openpmd_backend": "bp4",
        "openpmd_encoding": "g",
        "adios2_engine.parameters.Stream": "groups",
        **PLUGIN,
    },
}
MORE_SERVICES = """
[service.files]
input = "warpx"
[service.variables]
input = "openpmd"
[service.groups]
input = "groups"
"""


@pytest.fixture(scope="module")
def job(shared_folder):
    job = Job(Path(shutil.copytree(EXAMPLE, shared_folder / "a run")), __file__)
    job.configure((EXAMPLE / "ds.toml").read_text() + MORE_SERVICES)
    inputs = [f"max_step={STEPS[-1]}", f"diagnostics.diags_names=diag {' '.join(DIAGNOSTICS)}"]
    inputs.append("amr.n_cell=8 16 192")
    usual = {"diag_type": "Full", "intervals": 100, "format": "openpmd"}
    usual["fields_to_plot"] = "Ex Ey Ez By rho"
    for name, keys in DIAGNOSTICS.items():
        inputs += (f"{name}.{key}={value}" for key, value in (usual | keys).items())
    settings = "OPENPMD_ADIOS2_PRETEND_ENGINE=bp5", "OMP_NUM_THREADS=1"
    said = job.command("ds", "run", "--", "env", *settings, WARPX, "wakefield.in", *inputs)
    assert "warning:" not in said + convert(job, "openpmd")
    return job


def own_series(job, name):
    return Series(job.folder / "diags" / name / "openpmd_%T.h5")


def contents(path):
    """Each attribute and dataset. An empty dataset is as openPMD-api writes one: a constant."""
    found = {}

    def add(name, item):
        found.update({f"{name}@{key}": np.asarray(value) for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset) and item.size:
            found[name] = item[...]
        elif isinstance(item, h5py.Dataset):
            found[f"{name}@value"] = np.zeros((), item.dtype)
            found[f"{name}@shape"] = np.array(item.shape, "u8")

    with h5py.File(path) as file:
        add("", file)
        file.visititems(add)
    return found


def assert_same_series(job, service, diagnostic, *, only="", added=()):
    files = sorted(job.out.glob(f"openpmd/{service}/*"))
    assert [file.name for file in files] == [f"openpmd_{step:08}.h5" for step in STEPS]
    for step, file in zip(STEPS, files):
        ours = contents(file)
        own = contents(job.folder / f"diags/{diagnostic}/openpmd_{step:06}.h5")
        own = {name: value for name, value in own.items() if only in name or name[0] == "@"}
        extra = {name for name in set(ours) - set(own) if not any(w in name for w in added)}
        assert extra <= {"@ds_source", f"data/{step}@complete"}
        for name in set(own) - {"@date", "@iterationFormat", "data@snapshot"}:
            if only and name == "@meshesPath":
                continue
            assert ours[name].dtype.kind == "S" or ours[name].dtype == own[name].dtype, name
            if "/momentum/" in name and "@" not in name:
                # Each of WarpX's outputs converts these to SI and back, which rounds them.
                np.testing.assert_allclose(ours[name], own[name], rtol=1e-14)
            else:
                assert np.array_equal(ours[name], own[name]), name


@pytest.mark.parametrize("encoding", ["files", "variables", "groups"])
def test_each_encoding_gives_back_the_series(job, encoding):
    assert_same_series(job, encoding, "own")
    assert list(Series.of(job, encoding).iterations) == STEPS
    assert job.step(encoding, 0)["ions/position/x"].shape == (0,)
    assert job.step(encoding, 200)["ions/position/x"].size > 5000


def test_the_operator_keeps_what_warpx_filter_keeps(job):
    added = "/energy", "@time", "@dt"
    assert_same_series(job, "beam", "filtered", only="particles/electrons", added=added)
    series = Series.of(job, "beam")
    beam = series.iterations[200].particles["electrons"]
    mass, c = series.load(beam["mass"]), 299792458
    momentum = np.linalg.norm([series.load(beam["momentum"][axis]) for axis in "xyz"], axis=0)
    assert 50 < len(mass) < job.step("files", 200)["electrons/id"].size / 4
    close(series.load(beam["energy"]), np.hypot(momentum * c, mass * c * c) - mass * c * c)


def test_sliced_fields_and_particles_lie_where_warpx_has_them(job):
    import xarray

    convert(job, "netcdf", "--service", "wake")
    convert(job, "vtkhdf", "--service", "files")
    own, sliced = own_series(job, "own"), Series.of(job, "wake")
    step = own.iterations[200]
    field = step.meshes["E"]
    z, y, x = mesh_places(field, field["y"])
    values = np.stack([own.load(field[axis]) for axis in "xyz"], -1)

    mesh = sliced.iterations[200].meshes["E"]
    assert (mesh.axis_labels, mesh.unit_dimension) == (field.axis_labels, field.unit_dimension)
    data = xarray.load_dataset(job.out / "netcdf/wake/step-00000200.nc")["E_y"]
    for found, places in (
        (sliced.load(mesh["y"])[:, 0], mesh_places(mesh, mesh["y"])),
        (data, (data["z"], [data["y"]], data["x"])),
    ):
        equal(found, values[::2, 8, :, 1])
        for axis, expected in zip(places, (z[::2], y[8:9], x), strict=True):
            close(axis, expected)

    everything = read_vtk(job.out / "vtkhdf/files/step-00000200.vtkhdf")
    points, vectors = vtk_grid(everything, "E")
    close(points, points_of(x, y, z))
    equal(vectors, values.reshape(-1, 3))
    for name, species in step.particles.items():
        block = vtk_blocks(everything)[name]
        equal(vtk_points(block), own.positions(species))
        close(vtk_array(block, "momentum")[:, 2], own.load(species["momentum"]["z"]))
        equal(vtk_array(everything, f"{name}_mass"), own.load(species["mass"])[:1])


def test_a_computed_mesh_lies_where_its_input_did(job):
    """One comes through the engine, and one from `ds apply` on WarpX's own file."""
    import xarray

    own = own_series(job, "own")
    rho = own.iterations[200].meshes["rho"]
    (job.folder / "twice.ds").write_text(
        "input { double rho; } output { double twice; }"
        "record { output.twice = 2 * input.rho; emit(); }"
    )
    from_file = "diags/own/openpmd_000200.h5", "--group", "/data/200/fields"
    for name, source in ("a", [job.path("files", 200)]), ("b", from_file):
        job.command("ds", "apply", "twice.ds", *source, "-o", name)
        for form in "netcdf", "openpmd":
            job.command("ds", "convert", name, "--to", form)
        data = xarray.load_dataset(next(job.folder.glob(f"{name}/netcdf/*/*.nc")))["twice"]
        series = Series(job.folder / name / "openpmd/twice/openpmd_%T.h5")
        ((_, step),) = series.iterations.items()
        mesh = step.meshes["twice"]
        equal(series.load(mesh), 2 * own.load(rho))
        for axis, found, expected in zip("zyx", mesh_places(mesh, mesh), mesh_places(rho, rho)):
            close(found, expected)
            close(data[axis], expected)
