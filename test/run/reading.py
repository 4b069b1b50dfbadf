# The read API, against what the ranks put.

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import dataservices as ds
import h5py
import numpy as np
import pytest
import reader
from dataservices import Array
from harness import DEADLINE_SECONDS, Patch, atoms, divide, joined, whole_step
from reader import Reader, refused, share

RANKS = 3
# More than one piece of the reader's buffer.
SHAPE = (50, 101, 130)
BOXES = divide(SHAPE, 2, RANKS)
GRID = np.random.default_rng(1).random(SHAPE)
HALVES = np.arange(2**16, dtype="u2").view("f2")


def own_array(rank):
    return np.arange([5, 0, 7][rank], dtype="i4") - rank


def write_everything(tap):
    fields = {
        **atoms(tap.rank, 7),
        "T": [Patch(GRID, box, 1) for box in BOXES[tap.rank]],
        "state": Array(own_array(tap.rank)),
        "halves": Array(HALVES[: 2**16 * (tap.rank == 0)]),
    }
    tap.write(7, fields, {"time": np.float32(0.5), "cell": [1, 2, 3], "title": b"melt"})


@pytest.mark.quick
def test_descriptions_records_and_arrays(job):
    job.run(write_everything, RANKS)
    step, expected = Reader(job.out).newest(), whole_step(7, RANKS)
    info = step.info
    assert (info.number, info.complete, info.ranks) == (7, 1, RANKS)
    assert (info.records, info.path) == (len(expected["x"]), bytes(job.path("atoms", 7)))
    assert [
        (f.name, f.kind, reader.DTYPES[f.type], f.components, f.shape[: f.dims])
        for f in info.fields[: info.field_count]
    ] == [
        (b"T", reader.GRID, "f8", 1, list(SHAPE)),
        (b"halves", reader.ARRAY, "f2", 1, [2**16]),
        (b"id", reader.RECORDS, "i8", 1, [info.records]),
        (b"state", reader.ARRAY, "i4", 1, [12]),
        (b"v", reader.RECORDS, "f8", 3, [info.records]),
        (b"x", reader.RECORDS, "f8", 3, [info.records]),
    ]
    attributes = [(each.name, each.count) for each in info.attrs[: info.attr_count]]
    assert attributes == [(b"cell", 3), (b"time", 1), (b"title", 4)]
    assert step.get_attr("time", "f8", 1) == 0.5
    assert list(step.get_attr("cell", "i8", 3)) == [1, 2, 3]
    assert step.get_attr("title", "S1", 6).tobytes() == b"melt\0\0"

    shares = []
    for rank in range(7):
        first, count = share(info.records, rank, 7)
        assert abs(count - info.records / 7) < 1
        structs = np.zeros(count, [("x", "f8", 3), ("flag", "u1"), ("id", "i8")])
        shares.append({name: step.get(name, structs[name], first) for name in ("x", "id")})
        assert not structs["flag"].any()
    for name, array in joined(shares).items():
        assert np.array_equal(array, expected[name])

    for rank in range(RANKS):
        first, count = step.of_rank("v", rank)
        assert np.array_equal(step.get("v", np.empty((count, 3)), first), atoms(rank, 7)["v"])
        first, count = step.of_rank("state", rank)
        assert np.array_equal(step.get("state", np.empty(count, "i8"), first), own_array(rank))
    assert np.array_equal(step.get("halves", np.empty(2**16)), HALVES, equal_nan=True)

    patches = [step.patch("T", index) for index in range(step.field("T").patches)]
    assert [(rank, box.offset[:3], box.count[:3]) for rank, box in patches] == [
        (rank, [each.start for each in box], [each.stop - each.start for each in box])
        for rank in range(RANKS)
        for box in BOXES[rank]
    ]

    box = Patch(GRID).box()
    outside = Patch(GRID).box()
    outside.offset[1] = 1
    for words, *attempt in [
        ("does not hold all values", step.get, "x", np.empty((1, 3), "f4")),
        ("does not hold all values", step.get, "id", np.empty(1)),
        ("has 3 components, not 1", step.get, "x", np.empty(1)),
        ("has 12 elements, so not 3 from number 10", step.get, "state", np.empty(3), 10),
        ("is a grid", step.get, "T", np.empty(1)),
        ("is not a grid", step.get_grid, "x", GRID.copy(), box),
        (
            "the box is for (2, 2, 2)",
            step.get_grid,
            "T",
            GRID.copy(),
            Patch(GRID[:2, :2, :2]).box(),
        ),
        ("and the box 2", step.get_grid, "T", GRID.copy(), Patch(GRID[0]).box()),
        ("the request for 'T'", step.get_grid, "T", GRID.copy(), outside),
        ("has 3 values, not 2", step.get_attr, "cell", "i8", 2),
        ("no rank 3 among 3", step.of_rank, "x", 3),
        ("no patch 99", step.patch, "T", 99),
        ("no rank 0 among 0", share, 5, 0, 0),
        ("'step' is null", reader.call, "ds_get_attr", None, "time", 0, None, None),
        ("'service' is null", Reader, job.out, None),
        ("flags 4", Reader, job.out, "atoms", 4),
    ]:
        refused(reader.ARGUMENT, words, *attempt)
    refused(reader.NOT_FOUND, "did you mean 'state'", step.field, "stat")
    refused(reader.NOT_FOUND, "no attribute 'dt'", step.get_attr, "dt", "f8", 1)
    refused(reader.NOT_FOUND, "did you mean 'atoms'", Reader(job.out, "atom").newest)


@pytest.mark.parametrize("compression", ["none", "deflate", "zstd"])
def test_any_box_of_a_grid(job, compression):
    job.configure(
        f"[service.atoms]\ninput = 'atoms'\ncompression = '{compression}'\n"
        "[service.cut]\ninput = 'atoms'\noperators = ['pair.ds']\nslice = '3::2, 9, :'\n"
        "keep = ['pair']",
        pair="input { double T; } output { float pair[2]; }"
        "record { output.pair[0] = input.T; output.pair[1] = -input.T; emit(); }",
    )
    job.run(write_everything, RANKS)
    step = Reader(job.out).step(7)
    # It stays readable, as it must under keep_last.
    job.path("atoms", 7).unlink()

    def check(case):
        index, lo, hi, fortran = case
        patch = Patch(GRID, index, lo, hi)
        expected = np.pad(GRID[index], list(zip(lo, hi)), constant_values=-1)
        into = step.get_grid("T", np.full_like(patch.data, -1), patch.box(fortran))
        assert np.array_equal(into, expected), case

    boxes = [(), np.s_[4:4], *divide(SHAPE, 9, 1)[0]]
    ghosts = [((0, 0, 0), (0, 0, 0)), ((1, 0, 2), (0, 3, 1))]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(check, [(b, *g, f) for b in boxes for g in ghosts for f in (False, True)]))

    step, plane = Reader(job.out, "cut").step(7), GRID[3::2, 9].astype("f4")
    field = step.field("pair")
    cut = [(c.start, c.stride, c.count, c.dropped) for c in field.cut[: field.cut_dims]]
    assert cut == [(3, 2, 24, 0), (9, 1, 1, 1), (0, 1, 130, 0)]
    pairs = step.get_grid("pair", np.empty((20, 130, 2)), Patch(plane, np.s_[4:]).box(), 2)
    assert np.array_equal(pairs, np.stack([plane, -plane], -1)[4:])


def write_until_rank_1_stops(tap):
    for step in (0, 10, 20)[: 3 - tap.rank]:
        tap.write(step, atoms(tap.rank, step))


def test_incomplete_and_damaged_steps(job, monkeypatch):
    refused(reader.NOT_FOUND, "no complete step of 'atoms'", Reader(job.out).newest)
    job.run(write_until_rank_1_stops, status=1)
    monkeypatch.setenv("DS_OUTPUT", str(job.out))
    steps = Reader(None)
    monkeypatch.delenv("DS_OUTPUT")
    assert (steps.list(), steps.newest().number) == ([0, 10], 10)
    refused(reader.INCOMPLETE, "lacks the block of rank 1", steps.step, 20)
    refused(reader.NOT_FOUND, "no step 5", steps.step, 5)
    refused(reader.ENDED, "has ended", steps.next, 10, -1)

    every = Reader(job.out, flags=1)
    last = every.newest()
    assert (every.list(), last.number, last.info.complete, last.info.ranks) == (
        [0, 10, 20],
        20,
        0,
        2,
    )
    assert np.array_equal(last.get("x", np.empty((last.info.records, 3))), atoms(0, 20)["x"])
    refused(reader.INCOMPLETE, "rank 1", last.of_rank, "x", 1)

    os.truncate(job.path("atoms", 10), 5000)
    refused(reader.IO, "step-00000010.h5", steps.newest)
    assert (steps.list(), steps.step(0).number) == ([0, 10], 0)
    job.path("atoms", 30).symlink_to("purged")
    refused(reader.IO, "step-00000030.h5", steps.newest)
    refused(reader.IO, "Not a directory", Reader(job.folder / "output.txt").newest)


def write_on_cue(tap):
    for step in (3, 8):
        tap.meet(f"before{step}")
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
    tap.meet("end")


def test_following_a_run(job):
    steps = Reader(job.out)
    refused(reader.TIMEOUT, "in time", steps.next, -1, 0)
    job.start(write_on_cue)
    last = -1
    with ThreadPoolExecutor(1) as thread:
        for number in (3, 8):
            job.await_ranks(f"before{number}")
            refused(reader.TIMEOUT, "in time", steps.next, last, 0.01)
            waiting = thread.submit(steps.next, last, DEADLINE_SECONDS)
            job.release(f"before{number}")
            step, expected = waiting.result(), whole_step(number)["x"]
            assert np.array_equal(step.get("x", np.empty_like(expected)), expected)
            last = step.number
        job.await_ranks("end")
        refused(reader.TIMEOUT, "in time", steps.next, last, 0)
        job.release("end")
        refused(reader.ENDED, "has ended", steps.next, last, DEADLINE_SECONDS)
    job.finish()
    assert steps.next(3, 0).number == 8


def write_many(tap):
    for step in range(60):
        tap.write(step, {"step_number": np.full(100, step)})


def test_newest_while_files_are_retired(job):
    job.configure("[service.atoms]\ninput = 'atoms'\nkeep_last = 1")
    job.start(write_many)
    steps = Reader(job.out)
    seen = [steps.next(-1, DEADLINE_SECONDS).number]
    while job.process.poll() is None:
        step = steps.newest()
        assert (step.get("step_number", np.empty(200, "i8")) == step.number).all()
        seen.append(step.number)
    job.finish()
    assert seen == sorted(seen) and steps.list() == [59]


def agree(folders, after_first_round=lambda: None):
    """Each folder is what one rank sees. Returns each rank's step number, or its error."""
    barrier, given = threading.Barrier(len(folders), timeout=DEADLINE_SECONDS), {}
    pending = [after_first_round]

    def run(rank):
        def minimum(values, count, _):
            given[rank] = values[:count]
            barrier.wait()
            for i in range(count):
                values[i] = min(each[i] for each in given.values())
            if rank == 0 and pending:
                pending.pop()()
            barrier.wait()
            return 0

        own = Reader(folders[rank])
        try:
            return own.agreed(rank, minimum).number
        except ds.Error as error:
            return error.code, str(error)

    with ThreadPoolExecutor(len(folders)) as threads:
        return list(threads.map(run, range(len(folders))))


def test_ranks_agree_on_the_newest(job):
    def codes(outcomes):
        return [code for code, _ in outcomes]

    assert codes(agree([job.out] * 3)) == [reader.NOT_FOUND] * 3
    job.run(write_until_rank_1_stops, ranks=1)
    behind = job.folder / "behind"
    shutil.copytree(job.out, behind)
    (behind / "atoms/step-00000020.h5").unlink()
    assert agree([behind, job.out, job.out]) == [10] * 3
    for code, message in agree([job.out, job.out, behind]):
        assert code == reader.IO and "rank 2 does not see step 20" in message

    def retire():
        shutil.copy(job.path("atoms", 20), job.path("atoms", 30))
        with h5py.File(job.path("atoms", 30), "r+") as file:
            file.attrs["step"] = 30
        job.path("atoms", 20).unlink()

    assert agree([job.out] * 3, retire) == [30] * 3
    (behind / "atoms/step-00000030.h5").write_text("damaged")
    assert codes(agree([job.out, behind])) == [reader.IO] * 2
