# Files as each format version first wrote them, and folders as each release did. They must open,
# whole, for good, so a fixture is never rewritten: a release adds its own, with formats/freeze.py.

import json
import os
import re
import shutil
import struct
from pathlib import Path

import dataservices
import h5py
import numpy as np
import pytest
import xxhash
from frozen import GRID, records, whole, write_step
from harness import assert_fields, where

FIXTURES = Path(__file__).parent / "Inputs/formats"


def write_fixture(tap):
    for step in 0, 7:
        write_step(tap, step)


def assert_steps(job, steps=(0, 7)):
    for step in steps:
        file = job.step("atoms", step)
        assert_fields(file, whole(step))
        assert (file.attrs["time"], file.attrs["code"]) == (step / 4, b"fixture")
        assert_fields(job.step("plane", step), {"T": (GRID + step)[::2, 4]})
    for before, step in zip(steps, steps[1:]):
        fast = job.step("tails", step)
        cut, v = fast["ds/operators/tails/params/cut"][()], whole(step)["v"]
        assert abs(cut / np.median(np.linalg.norm(whole(before)["v"], axis=1)) - 1) < 0.01
        assert np.array_equal(fast["v"], v[np.linalg.norm(v, axis=1) >= cut])


def assert_read(folder, service, expected):
    """Our own reader finds just these steps."""
    found = {step.number: dict(step) for step in dataservices.Reader(folder, service)}
    np.testing.assert_equal(found, expected)


def assert_sound(job):
    assert not job.logs()
    said = job.command("ds", "verify", "out")
    assert "0 problems" in said and "warning" not in said, said


def unpack(job, name):
    """An archive keeps the times and modes. A plain folder has `state` for its dot folder."""
    if not (FIXTURES / name).is_dir():
        return shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", job.out)
    shutil.copytree(FIXTURES / name, job.out)
    (job.out / "state").rename(job.out / ".ds").chmod(0o700)


@pytest.mark.parametrize("name", ["log-1", "0.1.0/logs_of_a_run", "0.1.0/logs_of_no_run"])
def test_logs_are_recovered(job, name):
    unpack(job, name)
    assert "4 blocks in 2 logs: 0 problems" in job.command("ds", "verify", "out")
    assert "holds for 1 step in logs" in job.command("ds", "query", "out", "max(T) == 30")
    job.command("ds", "recover", "out")
    assert_steps(job)
    assert_sound(job)


@pytest.mark.parametrize(
    "name, files",
    [("step-1", 6), pytest.param("0.1.0/steps", 12, marks=pytest.mark.quick), ("0.1.0/parts", 6)],
)
def test_step_files_are_read(job, name, files):
    unpack(job, name)
    assert_steps(job)
    assert_read(job.out, "atoms", {step: whole(step) for step in (0, 7)})
    assert job.command("ds", "verify", "out").startswith(f"{files} step files, and 0 blocks")
    listed = job.command("ds", "ls", "out", "--service", "atoms", "--json").splitlines()
    assert json.loads(listed[2])["fields"]["T"]["max"] == 30
    job.command("ds", "apply", "std:every_nth", "out/atoms", "-o", "out", "-D", "n=1")
    assert_fields(job.step("every_nth", 7), whole(7))


def test_ds_apply_knows_its_work_by_the_same_stamp(job):
    """Or it would refuse to resume what 0.1.0, which gave this stamp, had begun."""
    shutil.copy(FIXTURES / "step-1/atoms/step-00000007.h5", job.folder / "in.h5")
    os.utime(job.folder / "in.h5", (10**9, 10**9))
    (job.folder / "some.ds").write_text("input { long id; } record { if (input.id > 1) emit(); }\n")
    job.command("ds", "apply", "some.ds", "in.h5", "-o", "out")
    assert job.step("some", 7)["ds"].attrs["run"] == b"apply-3684249939006763124"


def test_compression_vtkhdf_and_bitmaps(job):
    unpack(job, "0.1.0/steps")
    for service in "zstd", "vtk", "indexed":
        assert_read(job.out, service, {step: whole(step) for step in (0, 7)})
    assert "VTKHDF" in job.step("vtk", 7)
    query = ["ds", "query", "out", "v[0] > 60", "--records", "--service", "indexed", "-o", "found"]
    assert "read 1 of 14 records" in job.command(*query)
    ids, v = whole(7)["id"], whole(7)["v"]
    assert_read(job.folder / "found", "indexed", {7: where({"id": ids, "v": v}, v[:, 0] > 60)})
    job.command("ds", "convert", "out", "--to", "netcdf", "--service", "zstd")
    with h5py.File(job.out / "netcdf/zstd/step-00000007.nc") as file:
        assert np.array_equal(file["T"], GRID + 7)


def test_damage_to_an_old_file_is_found(job):
    unpack(job, "0.1.0/steps")
    path, values = job.path("atoms", 7), whole(7)["v"].tobytes()
    times = path.stat()
    path.write_bytes(path.read_bytes().replace(values, bytes(len(values))))
    os.utime(path, (times.st_atime, times.st_mtime))
    assert path.name in job.command("ds", "verify", "out", status=1)


def test_a_killed_run_is_finished_as_its_journal_says(job):
    unpack(job, "0.1.0/killed")
    job.command("ds", "recover", "out")
    assert_steps(job, (0, 7, 14))
    assert dataservices.Reader(job.out, "pushed").steps == [7, 14]
    for step in 7, 14:
        ids, v = whole(step)["id"], whole(step)["v"]
        assert np.array_equal(job.step("pushed", step)["v"], v[(ids >= 1) & (ids <= 101)])
    assert_sound(job)


def test_a_stage_that_is_owed_is_run(job):
    unpack(job, "0.1.0/owed")
    assert "finished 1 step of 'sorted'" in job.command("ds", "recover", "out")
    assert_read(job.out, "ids", {step: {"id": np.sort(whole(step)["id"])[::-1]} for step in (0, 7)})
    assert not list(job.out.glob("all/*"))
    assert_sound(job)


@pytest.mark.parametrize("name", ["0.1.0/restarted", "0.1.0/restart_killed"])
def test_a_restart_stands(job, name):
    unpack(job, name)
    job.command("ds", "recover", "out")
    assert_read(job.out, "atoms", {0: whole(0), 7: whole(7), 14: whole(114), 15: whole(115)})
    (aside,) = job.out.glob(".superseded/*")
    assert_read(aside, "atoms", {14: whole(14), 21: whole(21)})
    assert_sound(job)


def test_programs_built_with_the_released_headers(job):
    shutil.unpack_archive(FIXTURES / "0.1.0/sources.tar.xz", job.folder)
    lib = os.environ["DS_TEST_BUILD"] + "/lib"
    links = ["-I.", f"-L{lib}", f"-Wl,-rpath,{lib},--no-as-needed", "-lds-read", "-lds-tap"]
    declared = "".join((job.folder / "ds" / name).read_text() for name in ("tap.h", "read.h"))
    calls = re.findall(r"^(?:int |void |const char \*)(ds_\w+)\(", declared, re.M)
    assert len(calls) == 38
    links += [f"-Wl,--require-defined={call}" for call in calls]
    job.command("cc", "-o", "app", FIXTURES / "app.c", *links)
    job.command("cc", "-o", "program", "program.c", *links)
    job.command("cc", "-o", "plugin.so", "plugin.c", "-I.", "-shared", "-fPIC")
    job.configure(
        """
        [service.scaled]
        input = "atoms"
        plugin = "plugin.so"
        options = { factor = 3 }
        [service.next]
        input = "scaled"
        program = ["./program", "{folder}", "{input}", "{step}"]
        """
    )
    job.command("ds", "run", "--", "./app")
    ids, x = records(0, 0).values()
    fields = {"id": ids, "x": x, "T": GRID, "seed": np.arange(2, dtype="u2"), "scaled": 3 * x[:, 0]}
    assert_fields(job.step("scaled", 7), fields)
    assert job.step("scaled", 7).attrs["time"] == 1.75
    assert_fields(job.step("next", 7), {"next": ids + 1})


def walk(data):
    """Reads records as docs/formats.md describes them, with none of our code."""
    at = 0
    while at < len(data):
        header = struct.unpack_from("<8sII6Q", data, at)
        magic, version, kind, offset, head_bytes, data_bytes, head_sum, zero, own_sum = header
        assert (magic, version, offset, zero) == (b"DSLOG\r\n\x1a", 1, at, 0)
        assert own_sum == xxhash.xxh3_64_intdigest(data[at : at + 56])
        assert head_sum == xxhash.xxh3_64_intdigest(data[at + 64 : at + 64 + head_bytes])
        start = at + 64 + -(-head_bytes // 64) * 64
        yield kind, data[at : at + 64], data[start : start + data_bytes]
        at = start + data_bytes


def test_a_new_log_is_as_the_manual_says(job):
    job.configure("tap.method = 'log'")
    job.command(*job.application(write_fixture))
    found = list(walk(job.logs()[0].read_bytes()))
    assert [kind for kind, _, _ in found] == [2, 1, 1, 2, 3]
    columns = [*records(0, 7).values(), (GRID + 7)[:, :3], np.arange(2, dtype="u2")]
    assert found[2][2] == b"".join(a.tobytes() + bytes(-a.nbytes % 64) for a in columns)
    assert found[4][1] == found[4][2]


def test_a_later_format_is_refused_and_left_alone(job):
    unpack(job, "log-1")
    log = job.logs()[0]
    data = bytearray(log.read_bytes()[:-64])
    data[8] = 2
    data[56:64] = struct.pack("<Q", xxhash.xxh3_64_intdigest(bytes(data[:56])))
    log.write_bytes(data)
    assert "log format 2, which needs a newer" in job.command("ds", "recover", "out", status=1)
    assert log.read_bytes() == data

    shutil.copy(FIXTURES / "step-1/atoms/step-00000000.h5", job.folder / "later.h5")
    with h5py.File(job.folder / "later.h5", "r+") as file:
        file["ds"].attrs["format"] = 2
    said = job.command("ds", "apply", "std:tails", "later.h5", "-o", "other", status=1)
    assert "step file format 2, which needs a newer" in said
