# Cells that no rank has are marked, and a step file is whole by itself or fails to read.

import ctypes
import shutil
import sys

import dataservices as ds
import h5py
import numpy as np
import pytest
from dataservices._reading import _GridInfo
from harness import Patch, write_steps
from reader import ARGUMENT, IO, Reader, call, refused
from stages import build, plugin

SHAPE = 8, 6
RAMP = np.arange(48).reshape(SHAPE)
MISSING = np.isin(RAMP // 6, [3, 7])
# Each grid, and the mark that it should get: netCDF's default, unless a cell may have that.
GRIDS = {
    "i1": (RAMP.astype("i1"), -127),
    "i2": (RAMP.astype("i2"), -32767),
    "i4": (RAMP.astype("i4"), -2147483647),
    "i8": (RAMP.astype("i8"), -9223372036854775806),
    "u4": (RAMP.astype("u4"), 4294967295),
    "u8": (RAMP.astype("u8"), 18446744073709551614),
    "bright": ((255 - RAMP).astype("u1"), 0),
    "any": ((RAMP % 2 * 255).astype("u1"), 65535),
    "any_i4": (np.where(RAMP % 2, 2**31 - 1, -(2**31)).astype("i4"), -9223372036854775806),
    "any_u8": ((-(RAMP % 2)).astype("u8"), 0x5D1BC7E394A62F81),
}
WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"


def write_with_holes(tap):
    rows = np.s_[4 * tap.rank : 4 * tap.rank + 3]
    fields = {name: Patch(whole, rows) for name, (whole, _) in GRIDS.items()}
    tap.write(0, fields | {"real": Patch(RAMP * 1.0, rows), "x": np.ones((2, 3))})


def assert_marked(group, knows_fills=True):
    for name, (whole, fill) in GRIDS.items():
        if not knows_fills and whole.max() < 2**53:
            assert np.array_equal(group[name], np.where(MISSING, np.nan, whole), equal_nan=True)
            continue
        assert group[name].attrs.get("_FillValue") == fill, name
        assert group[name][...].tolist() == [
            [fill] * 6 if gone.any() else row.tolist() for row, gone in zip(whole, MISSING)
        ], name
    assert np.array_equal(group["real"], np.where(MISSING, np.nan, RAMP), equal_nan=True)


@pytest.mark.parametrize(
    "setting", ["", "staging.stagers = 2", "staging = { stagers = 2, files = 'shared' }"]
)
def test_missing_integers_are_marked_for_every_reader(job, setting):
    job.configure(setting + WHOLE + plugin(job, "native", "atoms"))
    job.run(write_with_holes)
    job.command("ds", "apply", "std:every_nth", "-D", "n=1", "out/atoms", "-o", "out")
    for service in "atoms", "native", "every_nth":
        assert_marked(job.step(service, 0))
    for form, group in (
        ("netcdf", "/"),
        ("openpmd", "data/0/meshes"),
        ("vtkhdf", "VTKHDF/grid/PointData"),
    ):
        job.command("ds", "convert", "out", "--to", form, "--service", "atoms")
        assert_marked(h5py.File(next(job.out.glob(f"{form}/atoms/*")))[group], form == "netcdf")

    step, in_c = ds.Reader(job.out, "atoms")[0], Reader(job.out).step(0)
    info = _GridInfo()
    for name, (whole, fill) in GRIDS.items():
        expected = np.ma.MaskedArray(whole, MISSING)
        assert step[name].tolist() == expected.tolist()
        assert step.read(name, np.s_[2:5], np.s_[1:3]).tolist() == expected[2:5, 1:3].tolist()
        call("ds_describe_grid", in_c.handle, name, ctypes.byref(info))
        mark = (
            info.fill and np.frombuffer(ctypes.string_at(info.fill, whole.itemsize), whole.dtype)[0]
        )
        is_widened = fill not in range(np.iinfo(whole.dtype).min, np.iinfo(whole.dtype).max + 1)
        assert (info.missing, mark) == (12, None if is_widened else fill)
        assert step[name].dtype == whole.dtype
        if not is_widened:
            cells = in_c.get_grid(name, np.ones_like(whole), Patch(whole).box())
            assert cells[MISSING].tolist() == [fill] * 12


def test_a_hole_is_never_read_as_a_number_that_a_cell_may_have(job):
    path = build(job, "put_back.so", "put_back.c", "cc", "-shared", "-fPIC")
    job.configure(f"{WHOLE}[service.p]\ninput = 'atoms'\nplugin = '{path}'\noptions.field = 'any'")
    assert "leave no value of uint8_t to mark them" in job.run(write_with_holes, status=1)
    step, (whole, _) = Reader(job.out).step(0), GRIDS["any"]
    for ghosts in 0, 1:
        own, across = Patch(whole, np.s_[4:7], ghosts), Patch(whole, np.s_[2:5], ghosts)
        inner = np.s_[ghosts : ghosts + 3, ghosts : ghosts + 6]
        assert (step.get_grid("any", own.data // 2, own.box())[inner] == whole[4:7]).all()
        refused(ARGUMENT, "read them as a wider", step.get_grid, "any", across.data, across.box())
        for dtype, mark in ("u2", 65535), ("i2", -32767), ("i4", -2147483647), ("f4", np.nan):
            cells = step.get_grid("any", np.ones_like(across.data, dtype), across.box())
            np.testing.assert_array_equal(cells[inner], [whole[2], [mark] * 6, whole[4]])


def test_python_passes_holes_on(job):
    stage = "import dataservices as ds; ds.run_stage(lambda step: step)"
    job.configure(
        f"{WHOLE}[service.same]\ninput = 'atoms'\nprogram = [{sys.executable!r}, '-c', '{stage}']"
    )
    job.run(write_with_holes)
    assert_marked(job.step("same", 0))


def test_a_stencil_does_not_take_a_mark_for_a_number(job):
    source = "input { int i4; } record { if (neighbor(input.i4, 1, 0)) emit(); }"
    job.configure("", d=source)
    job.run(write_with_holes)
    said = job.command("ds", "apply", "d.ds", "out/atoms", "-o", "out", status=1)
    assert "the patch [0:3, 0:6] has a ghost width of 0 above it" in said


@pytest.mark.parametrize(
    "function, storage, field",
    [(write_with_holes, "", "i4"), (write_steps, "compression = 'deflate'\nvtkhdf = true", "x")],
)
def test_a_copy_without_its_parts_cannot_be_read(job, function, storage, field):
    job.configure("staging.stagers = 2" + WHOLE + storage)
    job.run(function)
    (job.folder / "copy/atoms").mkdir(parents=True)
    copy = shutil.copy(job.path("atoms", 0), job.folder / "copy/atoms")
    for path in [field, *(["VTKHDF/Points"] if storage else [])]:
        assert job.step("atoms", 0).get(path) is not None and h5py.File(copy).get(path) is None
    refused(IO, "cannot read its part", Reader(job.folder / "copy").step, 0)
    parts = job.path("atoms", 0).with_suffix(".parts")
    for lost in parts.iterdir():
        shutil.copytree(parts, job.folder / "copy/atoms" / parts.name, dirs_exist_ok=True)
        with h5py.File(copy) as whole:
            assert whole.get(field) is not None
        (job.folder / "copy/atoms" / parts.name / lost.name).unlink()
        with h5py.File(copy) as damaged:
            assert damaged.get(field) is None, lost
