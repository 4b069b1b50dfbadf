# What commands say of a folder, and what they make from it, is so.

import csv
import io
import os
import re
import subprocess

import h5py
import numpy as np
import pytest
from harness import BOX, atoms, save, write_steps

WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"


def lose_a_rank(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.flush()
    if tap.rank == 0:
        os._exit(0)
    tap.write(1, atoms(tap.rank, 1))


def test_what_is_made_from_an_incomplete_step_is_marked_so(job):
    job.configure(WHOLE + "vtkhdf = true")
    job.run(lose_a_rank, status=1)
    for form in "netcdf", "openpmd", "vtkhdf":
        assert "step 1 is incomplete" in job.command("ds", "convert", "out", "--to", form)
    said = job.command("ds", "query", "out", "id >= 0", "--records", "-o", "found")
    assert "step 1 of 'atoms' is incomplete" in said and "step 0" not in said
    for step, complete in enumerate([1, 0]):
        netcdf, openpmd, vtk, found = (
            h5py.File(next(job.folder.glob(f"{folder}/atoms/*0000000{step}.*")))
            for folder in ("out/netcdf", "out/openpmd", "out/vtkhdf", "found")
        )
        marks = [netcdf.attrs["complete"], netcdf["complete"][()], found.attrs["complete"]]
        marks.append(openpmd[f"data/{step}"].attrs["complete"])
        marks += (
            f["VTKHDF/FieldData/complete"][0] for f in (vtk, job.step("atoms", step, complete))
        )
        assert marks == [complete] * 6
    assert (list(found["ds/missing_ranks"]), list(found["ds/blocks"]["rank"])) == ([0], [1])


def test_names_stay_text_in_csv(job):
    names = ["=1+1", "+1", "-x", "@SUM(1,2)", ' =A1&"b"', "a=b", "a;b"]
    file = save(job, "odd.h5", {name: np.array([-1.5]) for name in names})
    job.command("ds", "apply", "std:every_nth", file, "-o", "out", "--service", "=cmd()")
    printed = subprocess.check_output(["ds", "query", job.out, "1", "--records"], text=True)
    header, row = csv.reader(io.StringIO(printed))
    assert header[2:] == [name if name[0] == "a" else "'" + name for name in sorted(names)]
    assert row == ["'=cmd()", "0", *["-1.5"] * len(names)]


def write_little(tap):
    for step in range(20):
        tap.write(step, atoms(tap.rank, step, 5))


@pytest.mark.parametrize(
    "setting",
    [
        "",
        "staging.stagers = 2",
        "staging = { stagers = 2, files = 'per-stager' }",
        "tap.method = 'log'",
    ],
)
def test_the_summary_says_what_is_on_disk(job, setting):
    services = {
        "all": "input = 'atoms'",
        "features": "input = 'atoms'\noperators = ['count.ds']\nkeep = []",
        "last": "input = 'atoms'\nkeep_last = 2",
        "staged": "input = 'all'\nkeep = ['x']",
        "staged_last": "input = 'all'\nkeep = ['x']\nkeep_last = 1",
        "sorted": "input = 'all'\nsort = 'id'",
    }
    tables = "".join(f"\n[service.{name}]\n{text}" for name, text in services.items())
    job.configure(
        f"sync = false\n{setting}{tables}",
        count="input { double x[3]; } feature moments m; record { observe(m, input.x[0]); }",
    )
    said = job.run(write_little)
    for name in services:
        size = sum(path.stat().st_size for path in (job.out / name).rglob("*.h5"))
        assert re.search(rf"^  {name} [ 0-9]* {size / 1000:.1f} kB ", said, re.M), (name, size)


def write_own_attributes(tap):
    for step in range(3):
        attributes = {"time": step, "energy": 10.0 + (tap.rank == 3), f"of_{tap.rank}": 1}
        tap.write(step, atoms(tap.rank, step, 5), attributes)


@pytest.mark.parametrize(
    "setting", ["", "staging.stagers = 2", "staging.stagers = 4", "tap.method = 'log'"]
)
def test_ranks_that_differ_in_an_attribute_get_one_warning(job, setting):
    job.configure(setting + WHOLE + BOX)
    (warning,) = re.findall("warning: .*", job.run(write_own_attributes, 4))
    assert "ranks put different values for the attribute 'energy'" in warning
    assert job.step("atoms", 2).attrs["energy"] == 10


@pytest.mark.parametrize("setting", ["", "tap.method = 'log'"])
def test_ls_lists_no_service_that_is_not_there(job, setting):
    job.configure(setting + BOX + "place = 'stager'")
    job.run(lose_a_rank, status=1)
    job.command("ds", "recover", "out", status=1)
    assert job.logs()
    listed = re.findall(r"^\S.*", job.command("ds", "ls", "out"), re.M)
    assert len(listed) == 1 and re.fullmatch("box: 2 steps, .*; incomplete: 1", listed[0]), listed


def test_ls_calls_a_stream_in_logs_a_stream(job):
    job.configure(BOX + "bind = { x = 'absent' }")
    job.run(write_steps, status=1)
    assert "atoms (a stream, not yet filtered): 6 steps" in job.command("ds", "ls", "out")
