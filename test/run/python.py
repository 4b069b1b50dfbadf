# The Python package, against NumPy and h5py.

import copy
import gc
import json
import multiprocessing
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import dataservices as ds
import numpy as np
import pytest
from harness import (
    BOX,
    STEPS,
    assert_fields,
    atoms,
    in_box,
    mpi,
    speed,
    where,
    whole_step,
    write_steps,
)
from stages import ALL, assert_steps

CUBE = np.arange(120.0).reshape(4, 5, 6)


@contextmanager
def refused(words, kind=ds.Error):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"not refused: {words}")


def script(job, text):
    prelude = "import dataservices as ds\nimport numpy as np\n"
    (job.folder / "script.py").write_text(prelude + text)
    return [sys.executable, "script.py"]


def logging_tap(job, **place):
    job.configure("[tap]\nmethod = 'log'")
    return ds.Tap(config=job.folder / "ds.toml", **place)


def assert_same(found, expected):
    assert set(found) == set(expected), (list(found), list(expected))
    for name, array in expected.items():
        assert found[name].dtype == array.dtype and np.array_equal(found[name], array), name


def test_every_layout_is_written_and_read_back(job):
    table = np.arange(24.0).reshape(6, 4)
    records = {
        "part": table[:, :3],
        "column": table[:, 1],
        "backwards": table[::-1],
        "gaps": table[:, ::2],
        "fortran": np.asfortranarray(table),
        "repeated": np.broadcast_to(table[0], (6, 4)),
        "half": table[:, 0].astype("f2"),
    }
    converted = {"flags": table[:, 0] > 9, "big": table[:, 0].astype(">i2"), "plain": [1] * 6}
    others = {
        "cube": CUBE.T,
        "list": ds.Array(table[:2]),
        "inner": ds.Grid(CUBE, ghosts=[1, (0, 2), 0]),
        "core": ds.Grid(CUBE, shape=np.array([2, 3, 4]), ghosts=np.ones(3, int)),
        "line": ds.Grid(table[0], shape=4, offset=0),
        "halves": [ds.Grid(table[i : i + 3], shape=(6, 4), offset=(i, 0)) for i in (0, 3)],
    }
    rows = np.zeros(3, [("id", "u2"), ("x", "f8", 3)])
    rows["id"], rows["x"] = [1, 2, 3], table[:3, :3]
    with logging_tap(job) as tap:
        stream = tap.open("atoms")
        stream.write(1, records | converted | others, {"time": 0.5, "title": "é", "cell": [1, 2]})
        stream.write(2, rows, {"title": ""})
        stream.write(3, {"x": np.zeros((0, 3))})
    job.command("ds", "recover", "out")

    expected = records | {
        "flags": converted["flags"].astype("u1"),
        "big": table[:, 0].astype("i2"),
        "plain": np.ones(6, int),
        "cube": CUBE.T,
        "list": table[:2].ravel(),
        "inner": CUBE[1:3, :3],
        "core": CUBE[1:-1, 1:-1, 1:-1],
        "line": table[0],
        "halves": table,
    }
    assert_fields(job.step("atoms", 1), expected)
    reader = ds.Reader(job.out, "atoms")
    assert reader.steps == [step.number for step in reader] == [1, 2, 3]
    assert_same(reader[2], {"id": rows["id"], "x": rows["x"]})
    assert reader[2].attrs == {"title": ""} and 2 in reader and 9 not in reader
    assert_same(reader.newest(), {"x": np.zeros((0, 3))})
    with reader[1] as step:
        assert_same(step, expected)
        assert (step.attrs["time"], step.attrs["title"], *step.attrs["cell"]) == (0.5, "é", 1, 2)
        assert np.array_equal(step.read("cube", slice(1, 3), slice(-2, None)), CUBE.T[1:3, -2:])
        assert np.array_equal(step.read("part", slice(2, 99)), table[2:, :3])
        assert [step.kind(n) for n in ("part", "list", "cube")] == ["records", "array", "grid"]
        # A step that is passed on keeps its fields' kinds.
        job.configure("output = 'again'\n[tap]\nmethod = 'log'")
        with ds.Tap(config=job.folder / "ds.toml") as tap:
            tap.open("atoms").write(1, step)
        job.command("ds", "recover", "again")
        again = ds.Reader(job.folder / "again", "atoms")[1]
        assert_same(again, expected)
        assert [again.kind(n) for n in ("part", "list", "halves")] == ["records", "array", "grid"]
    with refused("closed"):
        step["part"]
    with refused("9"):
        reader[9]
    assert ds.Reader(job.out, "other").newest() is None


def write_a_grid_on_one_rank(tap):
    patches = [ds.Grid(np.ones((2, 3)))] if tap.rank == 0 else []
    tap.stream.write(0, {"id": np.arange(4), "T": patches})


def test_a_rank_may_have_no_patches(job):
    job.configure("")
    job.run(write_a_grid_on_one_rank)
    assert_fields(job.step("atoms", 0), {"id": np.tile(np.arange(4), 2), "T": np.ones((2, 3))})


def test_arrays_are_not_copied(job):
    table, rows = np.zeros((10**5, 4)), np.zeros(10**5, [("id", "i4"), ("x", "f8", 3)])
    with logging_tap(job) as tap:
        stream = tap.open("atoms")

        def allocated(step, fields):
            tracemalloc.start()
            stream.write(step, fields)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return peak

        assert allocated(0, {"x": table[:, :3], "w": table[:, 3], "T": ds.Grid(table)}) < 10**5
        assert allocated(1, rows) < 10**5
        assert allocated(2, {"x": table[::-1]}) >= table.nbytes


def test_a_refused_step_can_be_written_again(job):
    mistakes = {
        "has 3 records": {"a": [1, 2], "b": [1, 2, 3]},
        "real and imag": {"a": [1j]},
        "cannot be stored": {"a": ["text"]},
        "among the attributes": {"a": 1},
        "null character": {"a\0b": [1]},
        "masked": {"a": np.ma.array([1], mask=[True])},
        "for each": {"a": ds.Grid(CUBE, shape=(4, 5))},
        "more ghosts than cells": {"a": ds.Grid(CUBE, ghosts=3)},
        "must be text": {1: [1]},
        "need names": CUBE,
    }
    with logging_tap(job) as tap:
        stream = tap.open("atoms")
        for words, fields in mistakes.items():
            with refused(words):
                stream.write(0, fields)
        with refused("64 bits"):
            stream.write(2**64, {})
        stream.write(0, {"c": [7]})
    with refused("has been finalized"):
        stream.write(1, {})
    job.command("ds", "recover", "out")
    assert_fields(job.step("atoms", 0), {"c": np.array([7])})


def test_mpi4py_writes_and_agrees_on_the_newest_step(job):
    command = script(
        job,
        "from mpi4py import MPI\n"
        "comm = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)\n"
        "last = ds.Reader(None, 'atoms').newest(comm)\n"
        "tap = ds.Tap(comm)\n"
        "tap.open('atoms').write(last.number + 1 if last else 0, {'r': [MPI.COMM_WORLD.rank]})\n",
    )
    for step in range(2):
        job.command("ds", "run", "--", *mpi(2), *command)
        assert_fields(job.step("atoms", step), {"r": np.array([1, 0])})


@pytest.mark.quick
def test_a_chain_specializes_from_call_to_call(job):
    tails = ds.compile("std:tails", params={"fraction": 0.1})
    first, second = atoms(0, 0), atoms(0, 1)
    result = tails(first)
    assert_same(result, where(first | {"speed": speed(first)}, speed(first) >= tails.params["cut"]))
    assert np.isclose(result.features["speeds"]["mean"], speed(first).mean(), rtol=1e-12)
    cut = tails.params["cut"]
    assert abs(cut / np.quantile(speed(first), 0.9) - 1) < 0.01
    result = tails(second)
    assert result.params["cut"] == cut != tails.params["cut"]
    assert result.features["core"]["counts"].sum() == (speed(second) < cut).sum()
    kept = dict(result)
    del result, tails
    gc.collect()
    assert_same(kept, where(second | {"speed": speed(second)}, speed(second) >= cut))


def test_source_text_bindings_attributes_and_grids(job):
    source = """
        input { double p[3]; attr double limit; }
        record { if (input.p[0] < input.limit + step) emit(); }
        specialize { signal("seen"); }
    """
    fields = atoms(0, 0)
    chain = ds.compile(source, "std:box", bind={"p": "v"}, keep=["id"])
    chain.set({"box.lo": np.zeros(3)}, hi=[0.5] * 3)
    result = chain(fields, {"limit": -1.0}, step=2)
    assert_same(result, {"id": in_box(where(fields, fields["v"][:, 0] < 1))["id"]})
    assert result.signals == ["seen"]
    assert_same(chain(where(fields, fields["id"] < 0), {"limit": 0.0}), {"id": fields["id"][:0]})

    narrow = ds.compile("std:to_float", bind={"value": "T"}, slice="::2, 1, :")
    assert_same(narrow({"T": CUBE}), {"T": CUBE[::2, 1].astype("f4")})
    hot = ds.compile("std:threshold", params={"lo": 118})({"value": CUBE})
    assert hot["cell"].tolist() == [[3, 4, 4], [3, 4, 5]]


def test_an_operators_mistakes_are_exceptions(job):
    with refused("<inline>:1:14: error: 'x' is not declared"):
        ds.compile("record { if (x) emit(); }")
    with refused("did you mean 'lo'"):
        ds.compile("std:box", params={"loo": [0, 0, 0]})
    with refused("absent.ds"):
        ds.compile(job.folder / "absent.ds")
    divide = ds.compile("input { long n; } record { if (6 / input.n > 2) emit(); }")
    with refused("'n'"):
        divide({"m": [1]})
    with refused("division by zero"):
        divide({"n": [1, 0]})
    assert divide({"n": [1, 3]})["n"].tolist() == [1]


def test_other_threads_run_during_a_call(job):
    # The configuration is a pipe that only this thread can fill.
    job.command("mkfifo", "slow.toml")
    taps = []
    thread = threading.Thread(target=lambda: taps.append(ds.Tap(config=job.folder / "slow.toml")))
    thread.start()
    (job.folder / "slow.toml").write_text("[tap]\nmethod = 'null'")
    thread.join()
    assert len(taps) == 1


def test_forked_children_share_a_chain(job):
    chain = ds.compile("input { double v; } record { if (input.v > 1) emit(); }")
    inputs = [{"v": np.arange(4.0), t: np.arange(4, dtype=t)} for t in ("i1", "i4", "f8")]
    context = multiprocessing.get_context("fork")
    results, together = context.SimpleQueue(), context.Barrier(len(inputs))

    def apply(i):
        together.wait()
        try:
            results.put((i, chain(inputs[i])))
        except Exception as error:
            results.put((i, error))

    children = [context.Process(target=apply, args=(i,)) for i in range(len(inputs))]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
    for i, result in (results.get() for _ in children):
        assert isinstance(result, ds.Result) and result.params == {}, result
        assert_same(result, where(inputs[i], inputs[i]["v"] > 1))
    assert chain({"v": [2.0]})["v"].tolist() == [2]


def test_threads_share_a_reader_and_nothing_is_copied(job):
    with logging_tap(job) as tap:
        for number in range(8):
            tap.open("atoms").write(number, {"T": CUBE})
    job.command("ds", "recover", "out")
    reader = ds.Reader(job.out, "atoms")

    def read_until_closed(step, has_read):
        with refused("closed"):
            while np.array_equal(step["T"], CUBE):
                has_read.set()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: reader.steps == list(range(8)), range(500)))
        for step in reader:
            reading = pool.submit(read_until_closed, step, has_read := threading.Event())
            assert has_read.wait(60)
            step.close()
            reading.result()

    for handle in tap, reader, reader[0], ds.compile("std:box"):
        with refused("cannot be copied", TypeError):
            copy.copy(handle)
    with refused("division", ZeroDivisionError):
        reader.newest(SimpleNamespace(Get_rank=lambda: 0, allgather=lambda _: 1 / 0))


def write_in_two_parts(tap):
    for step in STEPS:
        if step == 20:
            tap.meet("half")
        tap.write(step, atoms(tap.rank, step))


def test_following_and_steering(job):
    job.configure(BOX)
    with refused("no step came", TimeoutError):
        next(ds.Reader(job.out, "box").follow(timeout=0))
    job.start(write_in_two_parts)
    remote, seen = ds.Job(job.out), []
    for step in ds.Reader(job.out, "box").follow():
        seen.append(step.number)
        assert_same(step, in_box(whole_step(step.number), hi=0.5 if step.number < 20 else 0.25))
        if step.number == 10:
            job.await_ranks("half")
            remote.set("box", hi=np.full(3, 0.25))
            source = "input { long n; } param long m; record { if (input.n % m == 0) emit(); }"
            remote.push("-odd name", source, params={"m": 7}, bind={"n": "id"}, keep=["id"])
            assert {each["name"] for each in remote.status()["services"]} == {"box", "-odd name"}
            with refused("did you mean 'hi'"):
                remote.set("box", hii=1)
            job.release("half")
    job.finish()
    assert sorted(seen) == STEPS
    ids = {step: whole_step(step)["id"] for step in STEPS}
    assert_steps(job, "-odd name", lambda s: {"id": ids[s][ids[s] % 7 == 0]}, STEPS[3:])


def test_a_stage(job):
    command = script(
        job,
        "def analyse(step):\n"
        "    if step.number != 5:\n"
        "        return {'first': step['x'][:3]}, {'count': step.records}\n"
        "ds.run_stage(analyse)\n",
    )
    job.configure(ALL + f"[service.py]\ninput = 'all'\nprogram = {json.dumps(command)}")
    job.run(write_steps)
    steps = [step for step in STEPS if step != 5]
    assert_steps(job, "py", lambda step: {"first": whole_step(step)["x"][:3]}, steps)
    assert job.step("py", 0).attrs["count"] == len(whole_step(0)["id"])
    assert "name it in ds.toml" in job.command(*command, status=1)
