# The C++ header, and the example of each language, against NumPy.

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import assert_fields, assert_springs
from stages import build

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "command", [["springs-cpp"], [sys.executable, EXAMPLES / "python/springs.py"]]
)
def test_example(job, command):
    assert_springs(job, *command)


def test_cpp_ranges_groups_and_attributes(job):
    job.configure(
        """[service.atoms]\ninput = "atoms"\n[service.plasma]\ninput = "plasma"
        [service.hot]\ninput = "plasma"\ngroup = "electrons"\noperators = ["hot.ds"]""",
        hot="input { double heat; } record { if (!(input.heat < 2)) emit(); }",
    )
    lib = os.environ["DS_TEST_BUILD"] + "/lib"
    options = ["-std=c++20", "-Wall", "-Werror", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lds-tap"]
    job.command("ds", "run", "--", build(job, "spans", "spans.cpp", "c++", *options))
    tiny = np.array([-1, -2], "i1")
    file = job.step("atoms", 3)
    expected = {
        "tag": np.array([1, 2], "i2"),
        "x": np.arange(1.0, 7).reshape(2, 3),
        "pairs": np.array([[1, 2], [3, 4]], "f4"),
        "flat": np.arange(1, 7, dtype="u8").reshape(2, 3),
        "flags": np.array([1, 0], "u1"),
        "tiny": tiny,
        "T": np.array([[5, 6], [7, 8]], "i4"),
        "list": np.array([1, 2, 3], "u8"),
    }
    assert_fields(file, expected)
    assert (file.attrs["time"], file.attrs["title"]) == (1.5, b"spans")
    assert file.attrs["cell"].tolist() == [3, 4]
    assert_fields(job.step("atoms", 4), {"tiny": tiny})

    heat = np.array([2, -1, 6], "i2")
    for step in 0, 1:
        assert_fields(
            job.step("plasma", step), {"electrons/heat": heat, "ions/mass": np.ones(1) * 4}
        )
        file = job.step("hot", step)
        assert_fields(file, {"electrons/heat": heat[1:]})
        stored = dict(file["electrons/heat"].attrs)
        assert stored.items() >= {"_FillValue": -1, "scale_factor": 0.5, "units": b"eV"}.items()
