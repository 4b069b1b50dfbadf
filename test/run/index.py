# `ds ls`, `ds query` and `ds verify`, against NumPy.

import json
import os
import shutil

import h5py
import numpy as np
import pytest
from harness import BOX, STEPS, atoms, in_box, joined, whole_step, write_steps


def mixed(rank, step):
    random = np.random.default_rng([rank, step])
    count = 0 if step == 3 else 333
    fields = {
        "T": random.normal(1000 + 100 * step, 50, count),
        "v": random.normal([0, 10, -10], 1, (count, 3)).astype("f4"),
        "half life": random.random(count).astype("f2"),
        "wide": random.integers(-100, 100, (count, 20)).astype("i1"),
    }
    fields["id"] = np.full(count, 2**63 + step + rank, "u8")
    if step == 2:
        fields["T"][::3] = np.nan
        fields["v"][:, 2] = np.nan
        fields["half life"][5] = np.inf
    return fields


def write_mixed(tap):
    for step in range(6):
        tap.write(step, mixed(tap.rank, step), {"time": step / 4, "cell": [1, 2 + step]})


def expected_range(values):
    numbers = values[values == values]

    def plain(reduce):
        value = reduce(numbers).item() if numbers.size else None
        return "inf" if value == np.inf else value

    return {"min": plain(np.min), "max": plain(np.max), "nans": values.size - numbers.size}


def listing(job):
    return json.loads(job.command("ds", "ls", "out", "--json"))["steps"]


def test_ranges_match_numpy_from_the_index_and_without_it(job):
    job.run(write_mixed)
    steps = listing(job)
    assert [entry["step"] for entry in steps] == list(range(6))
    for entry in steps:
        fields = joined([mixed(rank, entry["step"]) for rank in range(2)])
        assert entry["attributes"] == {"time": entry["step"] / 4, "cell": [1, 2 + entry["step"]]}
        assert entry["fields"].keys() == fields.keys()
        for name, values in fields.items():
            known = entry["fields"][name]
            assert known["shape"] == list(values.shape)
            assert {key: known[key] for key in ("min", "max", "nans")} == expected_range(values)
        assert entry["fields"]["v"]["components"] == [expected_range(v) for v in fields["v"].T]

    text = job.command("ds", "ls", "out").splitlines()
    assert text[0].startswith("atoms: 6 steps, from 0 to 5, ")
    assert text[-1].split() == ["wide", "int8_t", "(0..666,", "20)", "-100", "99", "0"]

    shutil.rmtree(job.out / ".ds")
    assert "out of date for 6 files" in job.command("ds", "ls", "out")
    job.command("ds", "recover", "out")
    assert listing(job) == steps


@pytest.mark.quick
def test_queries(job):
    job.run(write_mixed)
    # With the files' contents gone, only the index can answer.
    for path in job.out.glob("atoms/*"):
        before = path.stat()
        path.write_bytes(bytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    full = [0, 1, 2, 4, 5]
    hot = [s for s in full if np.nanmax(joined([mixed(0, s), mixed(1, s)])["T"]) > 1500]
    assert 0 < len(hot) < len(full)
    for condition, steps in {
        "max(T) > 1500": hot,
        "not max(T) > 1500": [step for step in full if step not in hot],
        "max(T) > 1500 || records == 0": sorted([*hot, 3]),
        "nans(T) > 0": [2],
        "nans(v[2]) == count(v) and count(v)": [2],
        "max(v[2]) < 0 && min(v[1]) > 0": [0, 1, 4, 5],
        "max(id) == 9223372036854775810": [1],
        "max('half life') > 1e300": [2],
        "time >= .75 and step != 4 and complete": [3, 5],
        "cell[1] - 2 * -2 == 8 - 4 / 2 + 1": [1],
        "!(step < 5)": [5],
    }.items():
        said = job.command("ds", "query", "out", condition)
        assert said.splitlines() == [f"out/atoms/step-{step:08}.h5" for step in steps], condition
    assert json.loads(job.command("ds", "query", "out", "step > 9", "--json"))["steps"] == []

    for condition, message in {
        "max(t) > 1": "no step has the field 't'; did you mean 'T'?\n  max(t) > 1\n      ^",
        "T > 1": "'T' is a field: ask for its min",
        "mean(T) > 1": "the functions are min, max, count and nans",
        "max(v[3]) > 1": "3 separate components",
        "cell > 1": "write cell[0]",
        "step = 1": "write == to compare",
        "1 < step < 3": "comparisons do not chain",
        "(step > 1": "expected ')'",
        "step >": "expected a number or a name",
        "max('T) > 1": "not closed",
        "(" * 1999: "expected a number or a name",
    }.items():
        assert message in job.command("ds", "query", "out", condition, status=1), condition
    assert "did you mean 'atoms'" in job.command("ds", "ls", "out", "--service", "atom", status=1)
    assert "not an output folder" in job.command("ds", "ls", "absent", status=1)


def test_the_listing_follows_the_files(job):
    job.configure(BOX)
    job.run(write_steps)
    job.path("box", 0).unlink()
    shutil.copy(job.path("box", 100), job.path("box", 5))
    os.utime(job.path("box", 5), (0, 0))
    records = {entry["step"]: entry["records"] for entry in listing(job)}
    assert list(records) == STEPS[1:]
    assert records[5] == len(in_box(whole_step(100))["id"]) != len(in_box(whole_step(5))["id"])


def flip(path, values):
    contents = bytearray(path.read_bytes())
    contents[contents.index(values.tobytes())] ^= 1
    path.write_bytes(contents)


def test_the_index_finds_a_flipped_bit_in_a_file_with_no_checksums(job):
    job.run(write_steps)
    with h5py.File(job.path("atoms", 10), "r+") as file:
        del file["ds/checksums"]
    assert "6 step files, and 0 blocks in 0 logs: 0 problems" in job.command("ds", "verify", "out")
    flip(job.path("atoms", 10), atoms(1, 10)["v"][7])
    os.utime(job.path("atoms", 10), (0, 0))
    os.truncate(job.path("atoms", 20), 5000)
    job.command("ds", "recover", "out")
    said = job.command("ds", "verify", "out", status=1)
    assert "the field 'v' in 'out/atoms/step-00000010.h5' is not as it was written" in said
    assert "step-00000020.h5': it is not a whole HDF5 file" in said and "2 problems" in said


def write_unevenly(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.write(1, {"x": np.zeros(1, "f4" if tap.rank == 2 else "f8")})
    if tap.rank != 1:
        tap.write(2, atoms(tap.rank, 2))


@pytest.mark.parametrize("damaged", [False, True])
def test_verify_compares_the_ranks_logs(job, damaged):
    job.configure("tap.method = 'log'")
    job.command(*job.application(write_unevenly, ranks=3))
    if damaged:
        flip(job.logs()[0], atoms(0, 0)["x"][3])
    said = job.command("ds", "verify", "out", status=1)
    assert "rank 2 has float x, but rank 0 has double x" in said
    assert "step 2 of 'atoms' is in the logs without rank 1" in said
    assert ("step 0, does not match its checksum" in said) == damaged
    assert f"{4 if damaged else 2} problems" in said
