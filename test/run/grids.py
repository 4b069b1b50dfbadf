# Global arrays, put in patches and stored whole or sliced.

import ctypes
import json

import dataservices as ds
import numpy as np
import pytest
from dataservices import Array
from dataservices._fields import DTYPES
from harness import Patch, assert_fields, atoms, call, divide, joined

RANKS = 3
SHAPES = [(1000,), (37, 41), (9, 14, 11), (3, 4, 5, 6), (2, 3, 2, 3, 2, 2, 3, 2), (70, 50, 90)]
TYPES = ["f8", "i2", "f4", "u1", "i8", "f8"]
ROUTES = [
    "",
    "staging.transport = 'fabric'",
    "tap.buffer = '1KiB'",
    "tap.method = 'log'",
    "service.atoms = { input = 'atoms', compression = 'deflate' }",
]


def grids(step):
    random = np.random.default_rng(step)
    return {
        f"g{n}": (random.random(shape) * 200).astype(kind)
        for n, (shape, kind) in enumerate(zip(SHAPES, TYPES))
    }


def patches(whole, rank, step):
    """Several, or none; with ghosts of unlike widths."""
    random = np.random.default_rng([rank, step])
    return [
        Patch(whole, box, *random.integers(0, 2, (2, whole.ndim)) * step)
        for box in divide(whole.shape, step, RANKS, cuts=2 * step)[rank]
    ]


def put_grid(tap, name, patch, box):
    kind, data = DTYPES.index(patch.data.dtype), ctypes.c_void_p(patch.data.ctypes.data)
    call("ds_put_grid", tap.stream, name.encode(), kind, data, ctypes.byref(box))


def write(tap, step, fields):
    """Rank 1 describes its patches in Fortran's order, which only the C API takes."""
    if tap.rank != 1:
        tap.write(step, fields)
        return
    call("ds_begin", tap.stream, ctypes.c_int64(step))
    for name, own in fields.items():
        for patch in own:
            put_grid(tap, name, patch, patch.box(fortran=True))
    call("ds_end", tap.stream)


def write_grids(tap):
    for step in range(3):
        fields = {name: patches(a, tap.rank, step) for name, a in grids(step).items()}
        write(tap, step, fields)


@pytest.mark.parametrize("route", ROUTES)
def test_patches_are_assembled(job, route):
    job.configure(route)
    job.run(write_grids, RANKS)
    for step in range(3):
        assert_fields(job.step("atoms", step), grids(step))
    table = job.step("atoms", 2)["ds/grids/g1"][...].tolist()
    assert table == [
        [rank, rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start]
        for rank, boxes in enumerate(divide(SHAPES[1], 2, RANKS, cuts=4))
        for rows, columns in boxes
    ]
    assert "0 problems" in job.command("ds", "verify", "out")
    listed = json.loads(job.command("ds", "ls", "out", "--json"))["steps"][2]["fields"]
    for name, whole in grids(2).items():
        entry = listed[name]
        assert (entry["kind"], entry["shape"]) == ("grid", list(whole.shape))
        assert (entry["min"], entry["max"], entry["count"]) == (
            whole.min(),
            whole.max(),
            whole.size,
        )


SLICES = {
    "slab": ("2:7, 3:, :-2", np.s_[2:7, 3:, :-2]),
    "plane": ("[:, :, 5]", np.s_[:, :, 5]),
    "line": ("-1, ::3, 0", np.s_[-1, ::3, 0]),
    "strided": ("::2, 1::4, 3:1000:3", np.s_[::2, 1::4, 3:1000:3]),
    "probe": ("4, 4, 4", np.s_[4, 4, 4:5]),
    "nothing": ("5:2, :, :", np.s_[5:2, :, :]),
}


@pytest.mark.parametrize("place", ["place = 'tap'", "place = 'stager'"])
def test_slices(job, place):
    job.configure(
        "".join(
            f"[service.{name}]\ninput = 'atoms'\nslice = '{text}'\n{place}\n"
            "keep = ['g2', 'g5', 'g1']\n"
            for name, (text, _) in SLICES.items()
        )
    )
    said = job.run(write_cubes, RANKS)
    assert ("9/9" if "tap" in place else "0/9") in said
    for step in range(3):
        whole = grids(step)
        for name, (_, index) in SLICES.items():
            cut = {"g2": whole["g2"][index], "g5": whole["g5"][index], "g1": whole["g1"]}
            assert_fields(job.step(name, step), cut)
    assert job.step("line", 0)["ds/grids/g2"].attrs["slice"].tolist() == [
        [8, 1, 1, 1],
        [0, 3, 5, 0],
        [0, 1, 1, 1],
    ]
    job.command("ds", "verify", "out")


def write_cubes(tap):
    """A rank with no patch of a grid puts an empty one."""
    for step in range(3):
        tap.write(
            step,
            {
                name: patches(whole, tap.rank, step) or Patch(whole, np.s_[0:0])
                for name, whole in grids(step).items()
            },
        )


@pytest.mark.parametrize(
    "case",
    [("1, 2", "the slice has 2 dimensions, but no field"), (":, 14, :", "index 14 is outside")],
)
def test_a_slice_that_does_not_fit(job, case):
    job.configure(f"[service.cut]\ninput = 'atoms'\nslice = '{case[0]}'")
    said = job.run(write_one_cube, 1, status=1)
    assert "ds.toml:3:9: error: " in said and case[1] in said
    assert job.logs()


def write_one_cube(tap):
    tap.write(0, {"T": Patch(grids(0)["g2"])})


@pytest.mark.parametrize("text", ["1:2:0", "a, b", "1,,2", "1:2:3:4", " "])
def test_a_malformed_slice_stops_the_job_before_it_starts(job, text):
    job.configure(f"[service.cut]\ninput = 'atoms'\nslice = '{text}'")
    assert job.command("ds", "run", "--", "true", status=1).startswith("ds.toml:3:9: error: in the")


def write_mixed(tap):
    lengths = [5, 0, 700]
    fields = {"seeds": Array(np.arange(lengths[tap.rank], dtype="u4") + tap.rank)}
    fields["phi"] = Patch(grids(0)["g1"], np.s_[13 * tap.rank : 13 * tap.rank + 13], 1)
    tap.write(0, fields | atoms(tap.rank, 0) | {"none": Array(np.zeros(0))})


@pytest.mark.parametrize("route", ROUTES)
def test_records_arrays_and_grids_together(job, route):
    job.configure(route)
    job.run(write_mixed, RANKS)
    file = job.step("atoms", 0)
    seeds = np.concatenate([np.arange(5), np.arange(700) + 2]).astype("u4")
    others = {"seeds": seeds, "phi": grids(0)["g1"], "none": np.zeros(0)}
    assert_fields(file, joined([atoms(rank, 0) for rank in range(RANKS)]) | others)
    assert file["ds/arrays/seeds"][...].tolist() == [[0, 0, 5], [2, 5, 700]]
    assert file["ds/blocks"]["kept"].tolist() == [len(atoms(r, 0)["id"]) for r in range(RANKS)]
    job.command("ds", "verify", "out")


def write_with_holes(tap):
    small = Patch(np.ones((8, 8, 8)), np.s_[2:6], 1)
    huge = ds.Grid(np.full((4, 4, 4), 7, "i4"), shape=[100_000] * 3, offset=[99_000, 5, 50_000])
    tap.write(0, {"small": small, "huge": huge})


def test_cells_that_no_rank_has(job):
    job.run(write_with_holes, 1)
    file = job.step("atoms", 0)
    expected = np.full((8, 8, 8), np.nan)
    expected[2:6] = 1
    assert np.array_equal(file["small"], expected, equal_nan=True)
    around = file["huge"][98_999:99_005, 4:10, 49_999:50_005]
    assert np.array_equal(around, np.pad(np.full((4, 4, 4), 7), 1, constant_values=-2147483647))
    assert job.path("atoms", 0).stat().st_size < 10 << 20
    assert job.command("ds", "query", "out", "nans(small) == 256 and count(huge) == 64")
    job.command("ds", "verify", "out")


def write_overlapping(tap):
    whole = np.zeros((40, 40))
    boxes = [np.s_[row : row + 2, 20 * tap.rank : 20 * tap.rank + 20] for row in range(0, 40, 2)]
    if tap.rank == 1:
        boxes[7] = np.s_[14:16, 19:40]
    tap.write(0, {"T": [Patch(whole, box, 1) for box in boxes]})


def write_unlike_shapes(tap):
    tap.write(0, {"T": Patch(np.zeros((4, 4 + tap.rank)), np.s_[2 * tap.rank : 2 * tap.rank + 2])})


@pytest.mark.parametrize(
    "case",
    [
        (write_overlapping, "rank 0's patch [14:16, 0:20] overlaps rank 1's patch [14:16, 19:40]"),
        (write_unlike_shapes, "rank 1 has 'double T' as a grid of shape (4, 5), but rank 0 has"),
    ],
)
def test_ranks_that_do_not_fit_together(job, case):
    assert case[1] in job.run(case[0], status=1)
    assert not job.path("atoms", 0).exists() and job.logs()
    assert case[1] in job.command("ds", "verify", "out", status=1)


@pytest.mark.parametrize(
    "case",
    [
        (write_overlapping, "operators = ['std:every_nth']", "[14:16, 0:20] overlaps rank 1's"),
        (write_overlapping, "slice = '0, :'", "[14:16, 0:20] overlaps rank 1's"),
        (
            write_unlike_shapes,
            "operators = ['std:every_nth']",
            "rank 1 gives the shape (4, 5), but",
        ),
    ],
)
def test_patches_are_checked_whatever_a_service_keeps(job, case):
    job.configure(f"[service.some]\ninput = 'atoms'\n{case[1]}")
    assert case[2] in job.run(case[0], status=1)
    assert not job.path("some", 0).exists() and job.logs()


def write_poorer_checkpoints(tap):
    half = {"T": Patch(np.ones((4, 4)), np.s_[2 * tap.rank : 2 * tap.rank + 2])}
    tap.write(0, half)
    tap.write(1, half if tap.rank else {})
    tap.write(2, half if tap.rank else {})
    tap.write(3, {})


def test_a_step_with_cells_missing_retires_no_whole_one(job):
    job.configure("[service.atoms]\ninput = 'atoms'\nkeep_last = 1")
    assert "no rank has some cells of 'T'" in job.run(write_poorer_checkpoints)
    assert sorted(job.out.glob("atoms/*")) == [job.path("atoms", step) for step in (0, 2, 3)]


def misuse(tap):
    def outcome(function, *arguments):
        try:
            function(*arguments)
        except ds.Error as error:
            assert error.code == 1
            return str(error)
        return "accepted"

    def refusal(name="T", whole=None, **changes):
        patch = Patch(np.zeros((4, 6)) if whole is None else whole, np.s_[1:3])
        kept.append(patch)
        box = patch.box()
        for member, value in changes.items():
            setattr(box, member, value)
        return outcome(put_grid, tap, name, patch, box)

    def array(name, data, count):
        return outcome(call, "ds_put_array", tap.stream, name, 10, data, ctypes.c_size_t(count))

    # The step's arrays must live until ds_end.
    kept, zeros = [], np.zeros(3)
    call("ds_begin", tap.stream, ctypes.c_int64(0))
    said = refusal(offset=(3, 0))
    assert f"on rank {tap.rank} has the box [3:5, 0:6], which is outside its global shape" in said
    assert "outside" in refusal(offset=(-1, 0))
    assert "outside" in refusal(offset=(2**63 - 1, 0))
    assert "negative" in refusal(count=(-2, 6)) and "negative" in refusal(lo=(0, -1))
    assert "too large" in refusal(hi=(2**40, 2**40))
    assert "global shape" in refusal(shape=(2**40, 2**40))
    assert "from 1 to 8" in refusal(dims=0) and "from 1 to 8" in refusal(dims=9)
    assert refusal(offset=(2 * tap.rank, 0)) == "accepted"
    assert "earlier patch was double (4, 6)" in refusal(whole=np.zeros((4, 6), "f4"))
    assert "earlier patch" in refusal(shape=(5, 6))
    assert array(b"n", ctypes.c_void_p(zeros.ctypes.data), 3) == "accepted"
    assert "already put" in refusal("n")
    assert outcome(call, "ds_put_grid", tap.stream, b"U", 10, None, None) != "accepted"
    assert array(b"U", None, 1) != "accepted"
    call("ds_end", tap.stream)


def test_a_refused_patch_leaves_the_step_open(job):
    job.run(misuse)
    assert_fields(job.step("atoms", 0), {"T": np.zeros((4, 6)), "n": np.zeros(6)})
