"""The code that a rank is given, and the threads that run it."""

import os

import dataservices as ds
import numpy as np
import pytest
from harness import (
    Patch,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    linked_code,
    wait_until,
    where,
)

MANY = 300_001
SERVICES = """
[service.box]
input = "atoms"
operators = ["std:box"]
params = { hi = [0.5, 0.5, 0.5] }
place = "tap"
[service.tails]
input = "atoms"
operators = ["std:tails"]
params = { fraction = 0.05 }
place = "tap"
lag = 1
"""
ONE_SERVICE = "[service.own]\ninput = 'atoms'\noperators = ['own.ds']\nplace = 'tap'\n"
LOW_HALF = """input { double x[3]; long id; }
record { if (input.x[0] < 0.5 && input.id >= 0) emit(); }"""
GRID = np.random.default_rng(1).random((70, 61, 83))


def write_many(tap):
    for step in range(3):
        tap.write(step, atoms(0, step, MANY))


def test_threads_change_no_bit(job):
    variances = []
    for threads in (1, 3):
        job.configure(f"output = 'out{threads}'\ntap.threads = {threads}" + SERVICES)
        job.out = job.folder / f"out{threads}"
        job.run(write_many, ranks=1)
        steps = [atoms(0, step, MANY) for step in range(3)]
        files = [job.step("tails", step) for step in range(3)]
        assert_tails(files, steps, 0.05)
        for step, fields in enumerate(steps):
            assert_fields(job.step("box", step), in_box(fields))
        variances.append([f["ds/operators/tails/features/speeds/variance"][()] for f in files])
    assert variances[0] == variances[1]


def write_one(tap):
    tap.write(0, atoms(0, 0))


@pytest.mark.parametrize("buffer, in_tap", [("1GB", "0/1"), ("400kB", "1/1")])
def test_only_a_large_block_waits_for_its_first_kernel(job, monkeypatch, buffer, in_tap):
    monkeypatch.delenv("DS_AWAIT_KERNEL")
    job.configure(f"tap.buffer = '{buffer}'\n{ONE_SERVICE}", own=LOW_HALF)
    assert in_tap in job.run(write_one, ranks=1)
    fields = atoms(0, 0)
    assert_fields(job.step("own", 0), where(fields, fields["x"][:, 0] < 0.5))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_many_fields_that_only_pass_through(share):
    random = np.random.default_rng(0)
    structs = random.integers(100, size=2003 * 3, dtype="u1").repeat(8).view("f8, i8, 2f4")
    fields = {name: structs[name] for name in structs.dtype.names} | {"x": random.random(2003)}
    for i, (kind, shape) in enumerate([("f8", ()), ("i2", ()), ("f4", (3,)), ("u1", (5,))] * 25):
        fields[f"field{i}"] = random.integers(100, size=(2003, *shape)).astype(kind)
    source = f"""input {{ double x; }} output {{ double twice; }}
        record {{ output.twice = 2 * input.x; if (input.x < {share}) emit(); }}"""
    found = ds.compile(source)(fields)
    for name, expected in where(fields | {"twice": 2 * fields["x"]}, fields["x"] < share).items():
        assert np.array_equal(found[name], expected), name


def unequal_columns():
    random = np.random.default_rng(0)
    kinds = "f8", "u1", "f4", "i2", "f8", "i8", "u1"
    return {f"c{i}": random.integers(99, size=MANY).astype(kind) for i, kind in enumerate(kinds)}


def write_unequal_columns(tap):
    tap.write(0, unequal_columns())


def test_columns_that_are_copied_by_turns(job):
    job.run(write_unequal_columns, ranks=1)
    assert_fields(job.step("atoms", 0), unequal_columns())
    job.command("ds", "verify", "out")


def write_grid(tap):
    tap.write(0, {"t": [Patch(GRID, np.s_[:33], 1), Patch(GRID, np.s_[33:], 2)]})


def test_threads_share_a_grid(job):
    hot = "input { double t; } record { if (input.t > 0.8) emit(); }"
    job.configure("tap.threads = 3\n" + ONE_SERVICE, own=hot)
    job.run(write_grid, ranks=1)
    expected = {"t": GRID[GRID > 0.8], "cell": np.argwhere(GRID > 0.8).astype("i4")}
    assert_fields(job.step("own", 0), expected)


LARGE = np.random.default_rng(1).random((90, 70, 101))
LARGE[LARGE < 0.01] = np.nan
REDUCED = """
tap.buffer = '1GB'
[service.copy]\ninput = 'atoms'
[service.boxes]\ninput = 'atoms'\nkeep = ['t']\ncoarsen = { by = [9, 7, 'all'], weight = 'w' }
[service.made]\ninput = 'atoms'\noperators = ['own.ds']\nkeep = ['u']\ncoarsen = [9, 7, 'all']
[service.mean]\ninput = 'atoms'\nkeep = ['t']\nwindow.steps = 3
"""


def write_large(tap):
    for step in 1, 2, 3:
        grids = {"t": LARGE * step, "w": np.nan_to_num(LARGE)}
        parts = np.s_[:13], np.s_[13:]
        tap.write(step, {name: [Patch(a, p, 1) for p in parts] for name, a in grids.items()})


def test_threads_share_copies_and_reductions_of_grids(job):
    twice = "input { double t; } output { double u; } record { output.u = 2 * input.t; emit(); }"
    boxes = LARGE.reshape(10, 9, 10, 7, 101)
    expected = {
        ("copy", 1, "t"): LARGE,
        ("copy", 1, "w"): np.nan_to_num(LARGE),
        ("boxes", 1, "t"): np.nansum(boxes**2, (1, 3, 4)) / np.nansum(boxes, (1, 3, 4)),
        ("made", 1, "u"): 2 * np.nanmean(boxes, (1, 3, 4)),
        ("mean", 3, "t_mean"): 2 * LARGE,
    }
    found = []
    for threads in 1, 4:
        job.configure(f"output = 'out{threads}'\ntap.threads = {threads}" + REDUCED, own=twice)
        job.out = job.folder / f"out{threads}"
        job.run(write_large, ranks=1)
        found.append([job.step(service, step)[name][...] for service, step, name in expected])
    for one, many, right in zip(*found, expected.values()):
        np.testing.assert_allclose(one, right, rtol=1e-12)
        assert one.tobytes() == many.tobytes()


def arranged():
    fields = atoms(0, 0, 50_000)
    order = np.argsort(fields["x"][:, 0]) if os.path.exists("sorted") else slice(None)
    return {name: array[order] for name, array in fields.items()}


def write_until_remade(tap):
    tap.write(0, atoms(0, 0, 10))
    wait_until(linked_code, "a kernel")
    first = linked_code()
    tap.write(1, arranged())
    # The first is let go only once the next has taken its place.
    wait_until(lambda: (code := linked_code()) and first not in code, "another kernel")
    tap.write(2, arranged())


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_kernel_is_remade_for_what_it_keeps(job, is_sorted):
    if is_sorted:
        (job.folder / "sorted").touch()
    both = (
        "input { double x[3], v[3]; } record { if (input.v[0] < 99 && input.x[0] < 0.5) emit(); }"
    )
    job.configure(ONE_SERVICE, own=both)
    assert " 1 re-specialized" in job.run(write_until_remade, ranks=1, flags=["--verbose"])
    fields = atoms(0, 0, 50_000)
    order = np.argsort(fields["x"][:, 0]) if is_sorted else np.arange(50_000)
    low = order[fields["x"][order, 0] < 0.5]
    for step in (1, 2):
        assert_fields(job.step("own", step), {name: array[low] for name, array in fields.items()})


RARE = """input { double x[3]; int64_t id; }
record { if (exp(input.x[0]) > 1.5 && input.id % 64 == 3) emit(); }"""


def test_a_kernel_is_remade_to_test_a_rare_condition_first(job):
    """Its records are sparse, and it has no params, so nothing else would have it remade."""
    job.configure(ONE_SERVICE, own=RARE)
    said = job.run(write_until_remade, ranks=1, flags=["--verbose"])
    assert "1 re-specialized; those did 33 %" in said
    fields = atoms(0, 0, 50_000)
    kept = (np.exp(fields["x"][:, 0]) > 1.5) & (fields["id"] % 64 == 3)
    for step in 1, 2:
        assert_fields(job.step("own", step), where(fields, kept))
