# Sort, top, partition, deposit and index, and `ds query --records`, against NumPy.

import csv
import itertools
import math
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from dataservices import Array
from harness import Patch, assert_fields, field_names, where

BLOCK = 262_144
LENGTHS = {0: 6000, 1: 0, 2: 3}


def records(step):
    """Full of ties and special values."""
    count, random = LENGTHS[step], np.random.default_rng(step)
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 2.5]

    def spoiled(values):
        spoil = random.random(values.shape) < 0.05
        return np.where(spoil, random.choice(special, values.shape), values)

    return {
        "big": 2**60 + random.integers(300, size=count),
        "half": spoiled(random.normal(size=count)).astype("f2"),
        "id": random.permutation(count).astype("u4"),
        "mass": random.normal(size=count) * 10.0 ** random.integers(-3, 4, count),
        "speed": spoiled(random.normal(size=count)),
        "type": random.integers(-2, 3, count).astype("i1"),
        "x": spoiled(random.uniform(-0.2, 1.2, (count, 3))).astype("f4"),
    }


def long_records():
    random = np.random.default_rng(7)
    count = 2 * BLOCK + 50_000
    return {
        "rising": np.arange(count, dtype="f4"),
        "same": np.zeros(count, "u1"),
        "value": random.normal(size=count).astype("f4"),
    }


def own_share(tap, fields):
    """Each number of ranks gives the records another order."""
    order = np.random.default_rng(tap.ranks).permutation(len(next(iter(fields.values()))))
    return where(fields, np.array_split(order, tap.ranks)[tap.rank])


def write_records(tap):
    for step in LENGTHS:
        tap.write(step, own_share(tap, records(step)), {"time": step / 4})


def write_long(tap):
    fields = long_records()
    own = np.array_split(np.arange(len(fields["same"])), tap.ranks)[tap.rank]
    tap.write(0, where(fields, own))


def write_mixed(tap):
    grid = np.arange(48.0).reshape(6, 8)
    fields = {
        **own_share(tap, records(0)),
        "T": Patch(grid, slice(3 * tap.rank, 3 * tap.rank + 3)),
        "bonds": Array(np.arange(5 + tap.rank)),
    }
    tap.write(0, fields)
    tap.write(1, {})


def configure(job, common="", **services):
    text = '[service.all]\ninput = "atoms"\n'
    for name, action in services.items():
        text += f'[service.{name}]\ninput = "atoms"\n{action}\n{common}\n'
    job.configure(text)


def stored(job, service, step=0):
    file = job.step(service, step)
    return {name: file[name][...] for name in file if name != "ds"}


def column(fields, key):
    name, _, component = key.rstrip("]").partition("[")
    return fields[name][:, int(component)] if component else fields[name]


def in_order(fields, by=(), descending=False):
    keys = [column(fields, key) for key in by]
    if descending:
        keys = [-key if key.dtype.kind == "f" else ~key for key in keys]
    for name in sorted(fields):
        for each in np.atleast_2d(fields[name].T):
            keys.append(each)
            if each.dtype.kind == "f":
                keys.append(np.signbit(each) == np.isnan(each))
    return where(fields, np.lexsort(keys[::-1]))


def top(fields, key, count, smallest=False):
    numbers = where(fields, ~np.isnan(column(fields, key)))
    return where(in_order(numbers, [key], not smallest), slice(count))


def deposited(fields, cells, weights, linear, periodic):
    """Each cell's terms, added with one rounding."""
    x, shape = fields["x"][:, : len(cells)].astype("f8"), np.array(cells)
    keep = (np.isfinite(x) if periodic else (x >= 0) & (x < 1)).all(axis=1)
    scaled = x[keep] * shape % shape
    terms = [[] for _ in range(shape.prod())]
    for corner in itertools.product([0, 1] if linear else [1], repeat=len(cells)):
        upper, share = np.floor(scaled + linear / 2), np.ones(len(scaled))
        for axis in range(len(cells) * linear):
            fraction = scaled[:, axis] + 0.5 - upper[:, axis]
            share *= fraction if corner[axis] else 1 - fraction
        places = (upper - 1 + corner).astype(int).T
        flat = np.ravel_multi_index(places, cells, mode="wrap" if periodic else "clip")
        for cell, term in zip(flat[share > 0], weights[keep][share > 0] * share[share > 0]):
            terms[cell].append(term)
    sums = [math.fsum(each) if np.isfinite(each).all() else np.nan for each in terms]
    return np.reshape(sums, cells)


def assert_sums(file, grids):
    assert set(field_names(file)) == set(grids)
    for name, grid in grids.items():
        np.testing.assert_allclose(file[name], grid, rtol=1e-12, atol=1e-11)


def query(job, condition, *options, status=0):
    """Returns the rows, and what was said."""
    command = ["ds", "query", job.out, condition, "--records", *options]
    done = subprocess.run(command, cwd=job.folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return list(csv.DictReader(done.stdout.splitlines())), done.stderr


def records_read(said):
    return int(said.split("read ")[1].split()[0])


UNIT_SQUARE = 'position = "x", lo = [0, 0], hi = [1, 1]'
UNIT_CUBE = 'position = "x", lo = [0, 0, 0], hi = [1, 1, 1]'


@pytest.mark.parametrize(
    "ranks, workers, memory",
    [(1, 1, "64MiB"), pytest.param(3, 2, "64KiB", marks=pytest.mark.quick), (2, 3, "64KiB")],
)
def test_any_ranks_workers_and_memory_give_the_same(job, ranks, workers, memory):
    configure(
        job,
        f'workers = {workers}\nmemory = "{memory}"',
        up='sort = ["type", "x[2]"]',
        down='sort = { by = ["half", "big"], descending = true }',
        best='top = { field = "speed", count = 100 }',
        types='partition = { key = "type" }',
        tiles=f"partition = {{ {UNIT_SQUARE}, cells = [2, 3] }}",
        cloud=f'deposit = {{ {UNIT_CUBE}, cells = [9, 16, 11], weights = ["mass", "speed"] }}',
    )
    job.run(write_records, ranks)
    for step in LENGTHS:
        fields = records(step)
        assert_fields(job.step("up", step), in_order(fields, ["type", "x[2]"]))
        assert_fields(job.step("down", step), in_order(fields, ["half", "big"], descending=True))
        assert_fields(job.step("best", step), top(fields, "speed", 100))

        parts, counts = np.unique(fields["type"].astype("i8"), return_counts=True)
        assert_fields(job.step("types", step), {"part": parts, "count": counts})
        assert len(list(job.out.glob(f"types.*/step-*{step}.h5"))) == len(parts)
        for part in parts:
            expected = in_order(where(fields, fields["type"] == part))
            assert_fields(job.step(f"types.{part}", step), expected)

        x = fields["x"][:, :2].astype("f8")
        inside = ((x >= 0) & (x < 1)).all(axis=1)
        regions = np.full(len(x), -1)
        regions[inside] = np.floor(x[inside] * [2, 3]) @ [3, 1]
        parts = np.arange(0 if inside.all() else -1, 6)
        counts = (regions == parts[:, None]).sum(axis=1)
        assert_fields(job.step("tiles", step), {"part": parts, "count": counts})
        assert job.path("tiles.outside", step).exists() != inside.all()
        for part in parts:
            file = job.step(f"tiles.{part if part >= 0 else 'outside'}", step)
            assert_fields(file, in_order(where(fields, regions == part)))

        weights = {"count": np.ones(len(x)), "mass": fields["mass"], "speed": fields["speed"]}
        grids = {n: deposited(fields, (9, 16, 11), w, True, False) for n, w in weights.items()}
        assert_sums(job.step("cloud", step), grids)
        for service in "up", "best", "tiles", "tiles.0", "cloud":
            assert job.step(service, step).attrs["time"] == step / 4
    job.command("ds", "verify", "out")


@pytest.mark.parametrize("compression", ["", 'compression = "deflate"'])
def test_files_of_several_blocks(job, compression):
    configure(
        job,
        f'workers = 3\nmemory = "2MiB"\n{compression}',
        by_value='sort = "value"',
        ties='keep = ["same"]\nsort = "same"',
        whole='partition = { key = "same" }',
        line='deposit = { position = "rising", lo = [0], hi = [600000], cells = [600000],'
        ' shape = "nearest", weights = ["value"] }',
        indexed='index = "value"',
    )
    job.run(write_long)
    fields = long_records()
    assert_fields(job.step("by_value", 0), in_order(fields, ["value"]))
    assert_fields(job.step("ties", 0), {"same": fields["same"]})
    assert_fields(job.step("whole.0", 0), fields)
    for service in "by_value", "ties", "whole.0":
        blocks = job.step(service, 0)["ds/blocks"][...]
        assert blocks[["rank", "kept"]].tolist() == [(0, BLOCK), (1, BLOCK), (2, 50_000)]
    grids = {"count": np.ones(len(fields["same"])), "value": fields["value"].astype("f8")}
    padded = {name: np.pad(grid, (0, 600_000 - len(grid))) for name, grid in grids.items()}
    assert_fields(job.step("line", 0), padded)

    _, said = query(job, "value > 3", "--service", "indexed", "-o", "found")
    expected = where(fields, fields["value"] > 3)
    assert_fields(h5py.File(job.folder / "found/indexed/step-00000000.h5"), expected)
    assert compression or records_read(said) < len(fields["same"]) / 100, said
    job.command("ds", "verify", "out")
    job.command("ds", "verify", "found")


def test_shapes_and_edges_of_a_deposit(job):
    kinds = {"near": (False, False), "near_wrapped": (False, True), "wrapped": (True, True)}
    services = {
        name: f'deposit = {{ {UNIT_SQUARE}, cells = [8, 1], weights = ["x[2]", "type"], '
        f'shape = "{"linear" if linear else "nearest"}", periodic = {str(periodic).lower()} }}'
        for name, (linear, periodic) in kinds.items()
    }
    configure(job, **services)
    job.run(write_records)
    for (name, kind), step in itertools.product(kinds.items(), LENGTHS):
        fields = records(step)
        weights = {
            "count": np.ones(LENGTHS[step]),
            "x_2": fields["x"][:, 2],
            "type": fields["type"],
        }
        grids = {grid: deposited(fields, (8, 1), each, *kind) for grid, each in weights.items()}
        assert_sums(job.step(name, step), grids)


TOPS = {
    "ties": ("type", 10, False),
    "rounded": ("big", 50, False),
    "least": ("half", 70, True),
    "heaps": ("speed", 4100, True),
    "every": ("speed", 2**31 - 1, False),
    "part": ("x[1]", 5, False),
}


def test_taps_drop_no_record_of_the_top(job):
    services = {
        name: f'top = {{ field = "{key}", count = {count}, smallest = {str(smallest).lower()} }}'
        for name, (key, count, smallest) in TOPS.items()
    }
    configure(job, **services)
    job.run(write_records, ranks=1)
    for (name, wanted), step in itertools.product(TOPS.items(), LENGTHS):
        assert_fields(job.step(name, step), top(records(step), *wanted))


@pytest.mark.parametrize("count, most", [(1, 1), (100, 100), (9000, 9200), (300_000, 305_000)])
def test_candidates_are_few_even_if_each_record_beats_the_last(job, count, most):
    rising = np.arange(2_000_000.0)
    with h5py.File(job.folder / "rising.h5", "w") as file:
        file["top_value"] = rising
    job.command(
        "ds", "apply", "std:top_candidates", "rising.h5", "-o", "out", "-D", f"top_count={count}"
    )
    kept = stored(job, "top_candidates")["top_value"]
    assert len(kept) <= most and np.array_equal(kept[-count:], rising[-count:]), len(kept)


def test_grids_arrays_and_steps_without_fields(job):
    configure(job, "workers = 2", ordered='sort = "id"', indexed='index = "x"')
    job.run(write_mixed)
    assert_fields(job.step("ordered", 0), in_order(records(0), ["id"]))
    assert_fields(job.step("indexed", 0), stored(job, "all"))
    for table in "blocks", "grids/T", "arrays/bonds":
        assert np.array_equal(*(job.step(name, 0)["ds"][table] for name in ("indexed", "all")))
    for service in "ordered", "indexed":
        assert not any(map(len, stored(job, service, 1).values()))


def test_bad_keys_are_named(job):
    mistakes = {
        'sort = "sped"': "no field 'sped'; did you mean 'speed'?",
        'sort = "x"': "'x' has 3 components: name one, as in 'x[0]'",
        'index = "x[3]"': "there is no 'x[3]'",
        'sort = "T"': "'T' is a grid or an array, not records",
        'partition = { key = "speed" }': "must be an integer",
        'partition = { key = "id" }\nworkers = 2': "'id' has more than 4096 different values",
        'deposit = { position = "id", lo = [0, 0], hi = [1, 1], cells = [2, 2] }': "1 component",
    }
    configure(job, **{f"s{number}": action for number, action in enumerate(mistakes)})
    said = job.run(write_mixed, status=1)
    for number, message in enumerate(mistakes.values()):
        assert message in said, message
        files = job.out.glob(f"s{number}*/step-00000000.h5")
        # The ranks deposit, so that service has no stage whose input could stay.
        kept = "s6" if number == 6 else f"s{number}.input"
        assert [file.parent.name for file in files] == [kept]
    assert len(job.step("s6", 0, complete=0)["ds/missing_ranks"]) == 2


CONDITIONS = {
    "speed > 2 and x[0] < 0.5": lambda f: (f["speed"] > 2) & (f["x"][:, 0] < 0.5),
    "not (speed <= 2 or 0.5 <= x[0])": lambda f: (f["speed"] > 2) & (f["x"][:, 0] < 0.5),
    "type == -2 or speed == 2.5": lambda f: (f["type"] == -2) | (f["speed"] == 2.5),
    "not type and mass * 2 > half": lambda f: (f["type"] == 0) & (f["mass"] * 2 > f["half"]),
    f"big == {2**60 + 129}": lambda f: f["big"] == 2**60 + 129,
    "speed >= max(speed) and time < 0.1": lambda f: f["speed"] == np.inf,
    "step == 2 and speed > -9 or step == 0 and speed > 9": lambda f: f["speed"] > 9,
}


def test_queries_read_few_records_and_miss_none(job):
    index = 'index = { fields = ["speed", "x", "type", "big"], bins = 64 }'
    configure(job, one=index, three=index + "\nworkers = 3")
    job.run(write_records)
    fields = stored(job, "all")
    for condition, holds in CONDITIONS.items():
        expected = where(fields, holds(fields))
        for service in "all", "three":
            rows, said = query(job, f"({condition}) and step == 0", "--service", service)
            assert len(rows) == len(expected["id"]) > 0, (condition, service)
            for key in "big", "half", "id", "mass", "x[2]":
                values = column(expected, key)
                printed = np.array([row[key] for row in rows]).astype(values.dtype)
                assert np.array_equal(printed, values, equal_nan=True), (condition, key)
            assert ("scanned 1 file" in said) == (service == "all"), said
            assert service == "all" or "big" in condition or records_read(said) < 1500, said
    for name, dataset in job.step("one", 0)["ds/bitmaps/x[1]"].items():
        assert np.array_equal(dataset, job.step("three", 0)["ds/bitmaps/x[1]"][name]), name

    rows, _ = query(job, "step == 2 and id == 1")
    assert [(row["service"], row["step"]) for row in rows] == [
        (s, "2") for s in ("all", "one", "three")
    ]
    assert "did you mean 'speed'" in query(job, "sped > 1", status=1)[1]
    assert "write x[0]" in query(job, "x > 1", status=1)[1]

    path, intact = job.path("one", 0), job.folder / "intact.h5"
    shutil.copy(path, intact)
    damage = {
        "bits": "are damaged",
        "bounds": "are damaged",
        "extents": "are damaged",
        "header": "needs a newer",
    }
    for name, message in damage.items():
        path.unlink()
        shutil.copy(intact, path)
        with h5py.File(path, "r+") as file:
            file["ds/bitmaps/speed"][name][-1 if name != "header" else 0] = 77
        assert message in query(job, "speed > 1", "--service", "one", status=1)[1]
