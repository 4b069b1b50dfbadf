# Fields of more than 2^31 elements. DS_LARGE_BYTES=5e9 makes the block that large, and tries
# every route.

import os

import dataservices as ds
import numpy as np
import pytest

SIZE = int(float(os.environ.get("DS_LARGE_BYTES", 2**31 + 2**20)))
MARKS = [0, 2**31 - 1, 2**31 + 7, SIZE - 1]
IN_MEMORY = "tap.buffer = '32GiB'\n"
ROUTES = [IN_MEMORY]
if "DS_LARGE_BYTES" in os.environ:
    ROUTES += ["", IN_MEMORY + "staging.transport = 'fabric'\n", "tap.method = 'log'\n"]

SERVICES = """
sync = false
[service.whole]
input = "atoms"
compression = "deflate"
[service.marks]
input = "atoms"
operators = ["marks.ds"]
"""


def values():
    """Zeros but for the marks, so that most of it takes no memory."""
    array = np.zeros(SIZE, "u1")
    array[MARKS] = [1, 2, 3, 4]
    return array


def write_records(tap):
    tap.write(0, {"n": values()})


def write_grid(tap):
    tap.write(0, {"n": ds.Grid(values())})


def assert_whole(job):
    stored, found = job.step("whole", 0)["n"], []
    assert stored.shape == (SIZE,)
    for first in range(0, SIZE, 1 << 26):
        piece = stored[first : first + (1 << 26)]
        found += [(first + int(at), piece[at]) for at in np.flatnonzero(piece)]
    assert found == list(zip(MARKS, [1, 2, 3, 4]))


@pytest.mark.parametrize("route", ROUTES)
def test_records(job, route):
    source = (
        "input { int n; } output { long at; }record { output.at = index; if (input.n) emit(); }"
    )
    job.configure(route + SERVICES, marks=source)
    job.run(write_records, ranks=1)
    assert_whole(job)
    assert job.step("marks", 0)["at"][...].tolist() == MARKS
    assert job.step("marks", 0)["ds/blocks"][0].tolist() == (0, SIZE, 4, 0)


def test_a_grid_whose_coordinates_need_64_bits(job):
    service = "[service.marks]\ninput = 'atoms'\noperators = ['marks.ds']\nslice = '7::8'"
    job.configure(IN_MEMORY + service, marks="input { int n; } record { if (input.n) emit(); }")
    job.run(write_grid, ranks=1)
    cells = job.step("marks", 0)["cell"]
    assert (cells.dtype, cells[...].tolist()) == ("i8", [at for at in MARKS if at % 8 == 7])
