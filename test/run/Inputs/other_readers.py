"""Reads what `ds convert` writes, with the libraries that it is written for."""

import os
from pathlib import Path

import numpy as np
import pytest

TOOLS = Path(os.environ["DS_TEST_BUILD"]).glob("test-tools/lib/*/site-packages")
WITH_OTHER_TOOLS = [
    pytest.mark.needs("other-tools"),
    pytest.mark.under("env", "PYTHONPATH=" + os.pathsep.join(map(str, TOOLS))),
]


def convert(job, form, *options, status=0):
    return job.command("ds", "convert", "out", "--to", form, *options, status=status)


def with_trajectory_tools(job, script):
    """Runs Python that has MDAnalysis and OVITO."""
    python = Path(os.environ["DS_TEST_BUILD"]) / "trajectory-tools/bin/python"
    return job.command("env", "-u", "PYTHONPATH", python, "-c", script)


def equal(found, expected):
    assert np.shape(found) == np.shape(expected), (np.shape(found), np.shape(expected))
    assert np.array_equal(found, expected), (found, expected)


def close(found, expected):
    assert np.shape(found) == np.shape(expected), (np.shape(found), np.shape(expected))
    scale = np.nanmax(np.abs(expected), initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * scale)


def read_vtk(path, time=None, all_times=()):
    from vtkmodules import (  # noqa: F401
        vtkCommonCore,
        vtkCommonDataModel,
        vtkCommonExecutionModel,
        vtkIOHDF,
    )

    messages = vtkCommonCore.vtkStringOutputWindow()
    messages.SetInstance(messages)
    reader = vtkIOHDF.vtkHDFReader()
    assert reader.CanReadFile(str(path))
    reader.SetFileName(str(path))
    if time is None:
        reader.Update()
    else:
        reader.UpdateInformation()
        key = reader.GetExecutive().TIME_STEPS()
        equal(reader.GetOutputInformation(0).Get(key), all_times)
        reader.UpdateTimeStep(time)
    assert not messages.GetOutput(), (path, messages.GetOutput())
    return reader.GetOutputDataObject(0)


def vtk_array(data, name):
    from vtkmodules.util.numpy_support import vtk_to_numpy

    holder = data.GetFieldData() if data.GetFieldData().HasArray(name) else data.GetPointData()
    return vtk_to_numpy(holder.GetArray(name))


def vtk_points(data):
    return np.array([data.GetPoint(i) for i in range(data.GetNumberOfPoints())]).reshape(-1, 3)


def vtk_blocks(data):
    """A composite's data sets, by name."""
    places = range(data.GetNumberOfBlocks())
    return {data.GetMetaData(i).Get(data.NAME()): data.GetBlock(i) for i in places}


def vtk_grid(data, name):
    """The points and values of the one grid that has this array."""
    blocks = vtk_blocks(data) if data.IsA("vtkMultiBlockDataSet") else {"grid": data}
    grids = [block for key, block in blocks.items() if key.startswith("grid")]
    (grid,) = (each for each in grids if each.GetPointData().HasArray(name))
    return vtk_points(grid), vtk_array(grid, name)


class Series:
    """Checked by the openPMD validator, and read by openPMD-api."""

    def __init__(self, pattern):
        import openpmd_api
        from openpmd_validator.check_h5 import check_file

        for file in pattern.parent.glob("*.h5"):
            errors, _ = check_file(str(file))
            assert errors == 0, file
        self.series = openpmd_api.Series(str(pattern), openpmd_api.Access.read_only)
        self.iterations = self.series.iterations

    @classmethod
    def of(cls, job, service):
        return cls(job.out / "openpmd" / service / "openpmd_%T.h5")

    def load(self, component):
        """In SI units."""
        values = component.load_chunk()
        self.series.flush()
        return values if component.unit_SI == 1 else values * component.unit_SI

    def positions(self, species):
        both = species["position"], species["positionOffset"]
        return np.stack([sum(self.load(each[axis]) for each in both) for axis in both[0]], 1)


def mesh_places(mesh, component):
    """The coordinates of its cells, along each axis."""
    axes = zip(component.shape, component.position, mesh.grid_spacing, mesh.grid_global_offset)
    return [
        (offset + (np.arange(count) + position) * spacing) * mesh.grid_unit_SI
        for count, position, spacing, offset in axes
    ]


def points_of(x, y=(0,), z=(0,)):
    """A grid's points, with x the fastest."""
    return np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], -1).reshape(-1, 3)
