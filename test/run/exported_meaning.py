# Groups, units, missing values and geometry, as VTK, openPMD and xarray read them.

import numpy as np
import pytest
from dataservices import Array
from harness import Job, Patch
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

pytestmark = WITH_OTHER_TOOLS

RANDOM = np.random.default_rng(17)
SHAPE = 4, 5, 6
DEPTH, LAT, LON = np.array([0, 1, 3, 9.0]), 40 - 2.5 * np.arange(5), 10 + np.arange(6, dtype="f4")
PACKED = RANDOM.integers(-3, 9, SHAPE).astype("i2")
KELVIN = np.where(PACKED == -3, np.nan, PACKED * 0.5 + 270)
SALT = np.where(PACKED[0] > 6, 1e20, PACKED[0]).astype("f4")
SALT_MEANT = np.where(PACKED[0] > 6, np.nan, PACKED[0])
WIND = RANDOM.random((3, *SHAPE))
FACES = {"x": RANDOM.random((4, 5, 7)), "y": RANDOM.random((4, 6, 6))}
ELECTRONS, IONS = RANDOM.random((4, 10)), RANDOM.random((6, 3))
CELLS = RANDOM.integers(9, size=10).astype("i4")
ELECTRON_PLACES = np.stack([ELECTRONS[0] / 4 + CELLS / 2, np.zeros(10), ELECTRONS[1] / 4 + 3], 1)
# The places along z, y and x of the grids that have no coordinates.
Z, Y, X = 5 + 10.0 * np.arange(4), -30 + 2.0 * np.arange(5), 100 + 2.0 * np.arange(6)

ATTRIBUTES = {
    "origin": [5.0, -30, 100],
    "spacing": [10.0, 2, 2],
    "ocean/T/dimensions": b"depth lat lon",
    "ocean/T/units": b"K",
    "ocean/T/long_name": b"temperature",
    "ocean/T/scale_factor": 0.5,
    "ocean/T/add_offset": 270.0,
    "ocean/T/_FillValue": -3,
    "ocean/salt/dimensions": b"lat lon",
    "ocean/salt/missing_value": 1e20,
    "ocean/model": b"toy",
    "depth/units": b"m",
    "wind/dimensions": b"component z y x",
    "wind/units": b"m s-1",
    "flux/units": b"kg/m^2/s",
    "flux/x/origin": [5.0, -30, 99],
    "flux/y/origin": [5.0, -31, 100],
    "edge/x/origin": [5.0, -30, 101],
    "edge/y/origin": [5.0, -29, 100],
    "electrons/position/x/unitSI": 0.25,
    "electrons/position/z/unitSI": 0.25,
    "electrons/positionOffset/x/unitSI": 0.5,
    "electrons/positionOffset/z/value": 3.0,
    "electrons/momentum/units": b"kg m/s",
    "electrons/momentum/z/value": 7.0,
    "electrons/mass/value": 2.0,
    "electrons/pusher": b"Boris",
}
SERVICES = """
[service.all]
input = "atoms"
vtkhdf = true
[service.section]
input = "atoms"
keep = ["ocean", "depth", "lat", "lon"]
slice = "1:, 2, ::2"
vtkhdf = true
[service.warm]
input = "atoms"
operators = ["warm.ds"]
bind = { T = "ocean/T" }
keep = ["ocean/T", "depth", "lat", "lon"]
"""


def write_everything(tap):
    half = np.s_[2 * tap.rank : 2 * tap.rank + 2]
    own = np.s_[7:] if tap.rank else np.s_[:7]
    mine = np.s_[: 9 * tap.rank]
    fields = {
        "ocean/T": Patch(PACKED, half),
        "ocean/salt": Patch(SALT, mine),
        "depth": Patch(DEPTH, half),
        "lat": Patch(LAT),
        "lon": Array(LON[mine]),
        "plain": Patch(WIND[0], half),
        "surface": Patch(WIND[0, 0], mine),
        "wall": Patch(WIND[0, :, 0], half),
        "wind": Patch(WIND, np.s_[:, half]),
        "current": Patch(np.moveaxis(WIND, 0, -1), half),
        **{f"flux/{axis}": Patch(values, half) for axis, values in FACES.items()},
        "edge/x": Patch(WIND[0], half),
        "edge/y": Patch(WIND[1], half),
        "electrons/position/x": ELECTRONS[0, own],
        "electrons/position/z": ELECTRONS[1, own],
        "electrons/positionOffset/x": CELLS[own],
        "electrons/momentum/x": ELECTRONS[2, own],
        "electrons/momentum/y": ELECTRONS[3, own],
        "ions/x": IONS[mine],
        # As many as the axis x has cells, but these are particles.
        "x": IONS[mine, 0],
        "id": np.arange(6)[mine],
    }
    tap.write(0, fields, ATTRIBUTES)


@pytest.fixture(scope="module")
def done(shared_folder):
    job = Job(shared_folder / "a run", __file__)
    job.folder.mkdir()
    job.configure(SERVICES, warm="input { double T; } record { if (input.T > 273) emit(); }")
    job.run(write_everything)
    return job


def test_netcdf(done):
    import xarray

    convert(done, "netcdf")

    def read(service, group=None):
        return xarray.load_dataset(done.out / f"netcdf/{service}/step-00000000.nc", group=group)

    ocean, root, electrons = (read("all", group) for group in ("ocean", None, "electrons"))
    close(ocean["T"], KELVIN)
    close(ocean["salt"], SALT_MEANT)
    assert ocean["T"].encoding["dtype"] == "i2" and ocean.attrs == {"model": "toy"}
    assert ocean["T"].attrs == {"units": "K", "long_name": "temperature"}
    assert (ocean["T"].dims, ocean["salt"].dims) == (("depth", "lat", "lon"), ("lat", "lon"))
    for name, places in ("depth", DEPTH), ("lat", LAT), ("lon", LON):
        equal(ocean[name], places)
    assert ocean["depth"].units == "m"

    for name, values, places in (
        ("surface", WIND[0, 0], (Y, X)),
        ("wall", WIND[0, :, 0], (Z, X)),
        ("wind", WIND, (range(3), Z, Y, X)),
        ("current", np.moveaxis(WIND, 0, -1), (Z, Y, X, range(3))),
        ("flux_x", FACES["x"], (Z, Y, 99 + 2 * np.arange(7))),
    ):
        equal(root[name], values)
        for axis, expected in zip(root[name].dims, places, strict=True):
            equal(root[axis], expected)
    assert root["flux_y"].units == "kg/m^2/s"

    close(np.stack([electrons["position_x"], electrons["position_z"]], 1), ELECTRON_PLACES[:, ::2])
    assert (electrons["mass"], electrons["momentum_z"]) == (2, 7)
    assert electrons["momentum_y"].dims == ("record",) and "positionOffset_x" not in electrons
    equal(read("all", "ions")["x"], IONS)

    section = read("section", "ocean")
    close(section["T"], KELVIN[1:, 2, ::2])
    close(section["salt"], SALT_MEANT[2, ::2])
    equal(section["T"]["depth"], DEPTH[1:])
    equal(section["T"]["lon"], LON[::2])
    assert section["T"]["lat"] == LAT[2]


@pytest.mark.parametrize("way", ["converted", "shared"])
def test_vtk(done, way):
    convert(done, "vtkhdf")

    def read(service):
        converted = done.out / f"vtkhdf/{service}/step-00000000.vtkhdf"
        return read_vtk(done.path(service, 0) if way == "shared" else converted)

    data, vectors = read("all"), np.moveaxis(WIND, 0, -1).reshape(-1, 3)
    for source, name, values, points in (
        (data, "ocean_T", KELVIN.ravel(), points_of(LON, LAT, DEPTH)),
        (data, "ocean_salt", SALT_MEANT.ravel(), points_of(LON, LAT)),
        (data, "surface", WIND[0, 0].ravel(), points_of(X, Y)),
        (data, "wall", WIND[0, :, 0].ravel(), points_of(X, z=Z)),
        (data, "wind", vectors, points_of(X, Y, Z)),
        (data, "current", vectors, points_of(X, Y, Z)),
        (data, "flux_y", FACES["y"].ravel(), points_of(X, -31 + 2 * np.arange(6), Z)),
        (
            read("section"),
            "ocean_T",
            KELVIN[1:, 2, ::2].ravel(),
            points_of(LON[::2], LAT[2:3], DEPTH[1:]),
        ),
    ):
        found = vtk_grid(source, name)
        close(found[0], points)
        close(found[1], values)
    assert data.GetFieldData().GetAbstractArray("ocean_T_units").GetValue(0) == "K"
    assert not data.GetFieldData().HasArray("ocean_T_scale_factor")

    blocks = vtk_blocks(data)
    close(vtk_points(blocks["electrons"]), ELECTRON_PLACES)
    equal(vtk_array(blocks["electrons"], "momentum"), np.c_[ELECTRONS[2:].T, np.full(10, 7)])
    equal(vtk_array(data, "electrons_mass"), [2])
    equal(vtk_points(blocks["ions"]), IONS)
    equal(vtk_points(blocks["records"]), IONS * [1, 0, 0])
    if way == "converted":
        warm = (KELVIN > 273).ravel()
        close(vtk_points(read("warm")), points_of(LON, LAT, DEPTH)[warm])


def test_openpmd(done):
    assert "openPMD has no uneven axes, so 'ocean/T'" in convert(done, "openpmd")
    series = Series.of(done, "all")
    meshes, particles = series.iterations[0].meshes, series.iterations[0].particles
    close(series.load(meshes["ocean_T"]), KELVIN)
    close(series.load(meshes["ocean_salt"]), SALT_MEANT)
    equal(series.load(meshes["depth"]), DEPTH)
    assert meshes["ocean_T"].geometry_string == "other"
    assert meshes["ocean_T"].get_attribute("long_name") == "temperature"
    assert "scale_factor" not in meshes["ocean_T"].attributes
    assert meshes["ocean_salt"].axis_labels == ["lat", "lon"]

    for name, axis, values, places in (
        ("ocean_salt", None, SALT_MEANT, (LAT, LON)),
        ("surface", None, WIND[0, 0], (Y, X)),
        ("wind", "y", WIND[1], (Z, Y, X)),
        ("current", "z", WIND[2], (Z, Y, X)),
        ("edge", "x", WIND[0], (Z, Y, X + 1)),
        ("edge", "y", WIND[1], (Z, Y + 1, X)),
        ("flux_x", None, FACES["x"], (Z, Y, 99 + 2 * np.arange(7))),
        ("flux_y", None, FACES["y"], (Z, -31 + 2 * np.arange(6), X)),
    ):
        component = meshes[name][axis] if axis else meshes[name]
        close(series.load(component), values)
        for found, expected in zip(mesh_places(meshes[name], component), places, strict=True):
            close(found, expected)

    electrons = particles["electrons"]
    for record, powers in (
        (meshes["ocean_T"], [0, 0, 0, 0, 1]),
        (meshes["wind"], [1, 0, -1, 0, 0]),
        (meshes["flux_y"], [-2, 1, -1, 0, 0]),
        (electrons["momentum"], [1, 1, -1, 0, 0]),
    ):
        assert record.unit_dimension == [*powers, 0, 0]
    close(series.positions(electrons), ELECTRON_PLACES[:, ::2])
    equal(series.load(electrons["momentum"]["z"]), np.full(10, 7))
    equal(series.load(electrons["mass"]), np.full(10, 2))
    assert electrons.get_attribute("pusher") == "Boris"
    equal(series.positions(particles["ions"]), IONS)


def write_a_line_that_fits_two_axes(tap):
    fields = {"T": Patch(np.ones((4, 4, 6))), "profile": Patch(np.ones(4))}
    tap.write(0, fields, {"origin": [1.0, 2, 3]})


def test_an_unclear_origin_is_refused(job):
    job.configure("[service.atoms]\ninput = 'atoms'\nvtkhdf = true")
    why = "it is unclear which are for the grid 'profile' of shape (4"
    assert why in job.run(write_a_line_that_fits_two_axes, ranks=1)
    equal(job.step("atoms", 0)["profile"], np.ones(4))
    assert why in convert(job, "netcdf", status=1)
