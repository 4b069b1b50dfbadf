# Files as each format version first wrote them. They must open, whole, for good, so a fixture is
# never rewritten: a new version adds its own, with `write_fixture` below.
# RUN: %python %s %t

import json
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import xxhash
from harness import Array, Patch, assert_fields, cases, joined, main

FIXTURES = Path(__file__).parent / "Inputs/formats"
GRID = np.arange(24, dtype="f4").reshape(4, 6)


def records(rank, step):
    count = 3 + rank
    return {
        "id": np.arange(count, dtype="i8") + 100 * rank,
        "v": np.arange(count * 3.0).reshape(count, 3) * (step + 1) + rank,
    }


def write_fixture(tap):
    for step in 0, 7:
        others = {
            "T": Patch(GRID + step, np.s_[:, 3 * tap.rank : 3 * tap.rank + 3], 1),
            "seed": Array(np.arange(2 + tap.rank, dtype="u2")),
        }
        tap.write(step, records(tap.rank, step) | others, {"time": step / 4, "code": b"fixture"})


def whole(step):
    others = {"T": GRID + step, "seed": np.array([0, 1, 0, 1, 2], "u2")}
    return joined([records(0, step), records(1, step)]) | others


def assert_steps(job):
    for step in 0, 7:
        file = job.step("atoms", step)
        assert_fields(file, whole(step))
        assert (file.attrs["time"], file.attrs["code"]) == (step / 4, b"fixture")
        assert_fields(job.step("plane", step), {"T": (GRID + step)[::2, 4]})
    fast = job.step("tails", 7)
    cut, v = fast["ds/operators/tails/params/cut"][()], whole(7)["v"]
    assert abs(cut / np.median(np.linalg.norm(whole(0)["v"], axis=1)) - 1) < 0.01
    assert np.array_equal(fast["v"], v[np.linalg.norm(v, axis=1) >= cut])


def unpack(job, name):
    """A dot folder would be hidden from archives and listings, so the fixture's is `state`."""
    shutil.copytree(FIXTURES / name, job.out)
    (job.out / "state").rename(job.out / ".ds").chmod(0o700)


@cases("log-1")
def test_logs_are_recovered(job, name):
    unpack(job, name)
    assert "4 blocks in 2 logs: 0 problems" in job.command("ds", "verify", "out")
    assert "holds for 1 step in logs" in job.command("ds", "query", "out", "max(T) == 30")
    job.command("ds", "recover", "out")
    assert_steps(job)


@cases("step-1")
def test_step_files_are_read(job, name):
    unpack(job, name)
    assert_steps(job)
    assert job.command("ds", "verify", "out").startswith("6 step files, and 0 blocks")
    listed = job.command("ds", "ls", "out", "--service", "atoms", "--json").splitlines()
    assert json.loads(listed[2])["fields"]["T"]["max"] == 30
    job.command("ds", "apply", "std:every_nth", "out/atoms", "-o", "out", "-D", "n=1")
    assert_fields(job.step("every_nth", 7), whole(7))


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


main()
