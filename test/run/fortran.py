# The Fortran module, against NumPy.

import os

import numpy as np
import pytest
from harness import BOX, assert_fields, assert_springs, joined, mpi
from stages import ALL, build

pytestmark = pytest.mark.needs("fortran")

BUILD = os.environ["DS_TEST_BUILD"]
OPTIONS = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
OPTIONS += ["-lds-fortran", "-lds-tap"]


def test_example(job):
    assert_springs(job, "springs-fortran")


def block(rank):
    """Indices are the other way round from Fortran's."""
    table = 100.0 * rank + np.arange(1, 41).reshape(10, 4)
    late = table.copy()
    late[0, 0], late[0, 3], late[5, 2] = -1, -4, -3
    inner = (100.0 * rank + np.arange(1, 21).reshape(4, 5))[1:3, 1:4]
    i = np.arange(1, 6)
    return {
        "x": late[:5, :3],
        "row": late[::2, 3],
        "gaps": table[:5, ::2],
        "backwards": table[4::-1, 0],
        "cube": np.arange(1.0, 31).reshape(5, 6),
        "tag": i.astype("i2"),
        "xs": 1.0 * i,
        "y": 2.0 * i,
        "z": 3.0 * i,
        "allocated": np.array([-5.0, 1, 1, 1, 1]),
        "picked": table[4::-1, 1],
        "wide": (i > 2).astype("i8"),
        "tiny": np.array([9, -2, -3, -4, -5], "i1"),
        "padded": 2**40 + i,
        "wave": np.stack([i, -i], 1).astype("f4"),
        "flags": (i > 2).astype("i4"),
        "twice": 2 * table[:5, 1],
        "thrice": 3 * table[:5, 1],
        "early": table[:5, 0],
        "passed": late[5:, 2],
        "list": table[: 2 + rank, 0],
        "none": np.zeros(0, "f4"),
        "T": np.where(inner == inner[0, 0], -6, inner),
        "inner": inner,
    }


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_types_and_sections(job, level):
    job.configure(ALL + BOX)
    program = build(job, f"sections{level}", "sections.f90", "mpif90", level, *OPTIONS)
    job.command("ds", "run", "--", *mpi(2), program)
    file = job.step("all", 2**33)
    i = np.arange(1, 11, dtype="f4").reshape(2, 5)
    grids = {"spectrum": np.stack([i, -i], 2), "ys": np.arange(2.0, 12, 2)}
    assert_fields(file, joined([block(0), block(1)]) | grids)
    assert (file.attrs["zs"].tolist(), file.attrs["units"]) == ([3, 6, 9, 12, 15], b"metal")
    assert (file.attrs["time"], file.attrs["title"]) == (1.5, b"padded")
    assert file.attrs["corner"].tolist() == [1, 5, 9]


def test_with_no_ierr_a_failure_stops_the_program_and_mpi_is_not_needed(job):
    (job.folder / "alone.f90").write_text(
        "use dataservices\ntype(ds_tap) :: tap\ntype(ds_stream) :: s\ncall ds_init(0, 1, tap)\n"
        "call ds_open(tap, 'atoms', s)\ncall ds_end(s)\nprint *, 'went on'\nend\n"
    )
    job.command("gfortran", "alone.f90", *OPTIONS)
    said = job.command("./a.out", status=1)
    assert "ds_end: no step of 'atoms' is open" in said and "went on" not in said
