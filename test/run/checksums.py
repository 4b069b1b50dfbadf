# A step file carries its own checksums, and every reader checks what it reads.

import itertools
import math
import shutil

import dataservices as ds
import h5py
import numpy as np
import pytest
import xxhash
from dataservices import Array
from harness import Patch, assert_fields, atoms, divide, joined
from reader import IO, Reader, refused
from stages import ALL, ledger, plugin

RANKS = 3
SHAPE = 21, 50, 130
T = np.random.default_rng(1).random(SHAPE)
LONG = np.random.default_rng(2).integers(1, 1000, (3, 9001), "i4")
RECORDS = joined([atoms(rank, 0, 9000) for rank in range(RANKS)])
STEP = RECORDS | {"T": T, "long": LONG, "seeds": np.array([0, 0, 1], "u2")}
WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"
MISMATCH = "does not match its checksum"
WRITERS = [
    WHOLE,
    "tap.method = 'log'" + WHOLE + "compression = 'deflate'",
    "staging.stagers = 2" + WHOLE,
    "staging = { stagers = 3, files = 'per-stager' }" + WHOLE,
    "staging.stagers = 2" + WHOLE + "compression = 'deflate'",
]


def write_step(tap):
    fields = atoms(tap.rank, 0, 9000) | {"seeds": Array(np.arange(tap.rank, dtype="u2"))}
    for name, whole in ("T", T), ("long", LONG):
        fields[name] = [Patch(whole, box) for box in divide(whole.shape, 5, RANKS)[tap.rank]]
    tap.write(0, fields, {"notes": b"remark " * 2000})


def tiles(cells, dims):
    """Cuts a box as docs/formats.md says."""
    room = 16384 // (cells.itemsize * math.prod(cells.shape[dims:]))
    extents = []
    for length in reversed(cells.shape[:dims]):
        extents.insert(0, max(min(length, room), 1))
        room = room // length
    for corner in itertools.product(*map(range, [0] * dims, cells.shape, extents)):
        yield cells[tuple(slice(at, at + extent) for at, extent in zip(corner, extents))]


def assert_checksums(file, fields):
    for name, whole in fields.items():
        dims = whole.ndim if f"ds/grids/{name}" in file else 1
        boxes = file.get(f"ds/checksum_boxes/{name}", [[0] * dims + list(whole.shape[:dims])])
        cut = (tuple(slice(at, at + n) for at, n in zip(row, row[dims:])) for row in boxes)
        sums = [xxhash.xxh3_64_intdigest(t.tobytes()) for b in cut for t in tiles(whole[b], dims)]
        assert file[f"ds/checksums/{name}"][...].tolist() == sums, name


def flip(folder, found):
    """Changes one bit of these bytes, in whichever of a service's files has them."""
    (path,) = (path for path in folder.rglob("*.h5") if found in path.read_bytes())
    data = bytearray(path.read_bytes())
    data[data.index(found)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("writer", WRITERS)
def test_any_box_is_read_and_the_checksums_are_as_the_manual_says(job, writer):
    job.configure(writer)
    job.run(write_step, RANKS)
    assert_fields(job.step("atoms", 0), STEP)
    assert_checksums(job.step("atoms", 0), STEP)
    step, random = ds.Reader(job.out, "atoms")[0], np.random.default_rng(3)
    for name, whole in STEP.items():
        assert np.array_equal(step[name], whole)
        for _ in range(60):
            ends = (sorted(random.integers(0, n + 1, 2)) for n in step.shape(name))
            box = tuple(slice(*each) if random.random() < 0.7 else slice(None) for each in ends)
            assert np.array_equal(step.read(name, *box), whole[box]), (name, box)


LARGE = 1_200_001


def write_large(tap):
    tap.write(0, {"e": np.arange(LARGE, dtype="f8")})


def test_a_read_that_bypasses_the_cache_lands_at_any_alignment(job):
    job.run(write_large, 1)
    step = Reader(job.out).step(0)
    for skipped in range(8):
        memory = np.full(LARGE + 8, -1.0)
        step.get("e", memory[skipped : skipped + LARGE])
        expected = np.pad(np.arange(LARGE), (skipped, 8 - skipped), constant_values=-1)
        assert np.array_equal(memory, expected)


def test_stages_collectives_and_apply_write_them_too(job):
    job.configure(
        WHOLE
        + "[service.sorted]\ninput = 'atoms'\nworkers = 2\n"
        + "sort = { by = ['id'], descending = true }\n"
        + "[service.ids]\ninput = 'sorted'\nkeep = ['id']\n"
    )
    job.run(write_step, RANKS)
    backwards = {name: values[::-1] for name, values in RECORDS.items()}
    assert_checksums(job.step("sorted", 0), backwards)
    assert_checksums(job.step("ids", 0), {"id": backwards["id"]})
    job.command("ds", "apply", "std:every_nth", "-D", "n=1", "out/atoms", "-o", "out")
    assert_checksums(job.step("every_nth", 0), STEP)


@pytest.mark.parametrize("writer", [WRITERS[0], *WRITERS[2:4]])
def test_every_reader_finds_a_changed_bit(job, writer):
    job.configure(writer)
    job.run(write_step, RANKS)
    flip(job.out / "atoms", T[20, 7, 100].tobytes())
    flip(job.out / "atoms", RECORDS["v"][20000].tobytes())
    step = Reader(job.out).step(0)
    refused(IO, "the field 'v' is not as it was written", step.get, "v", np.empty((27000, 3)))
    # Only the tiles that are read matter, and any cell of one shows its damage.
    refused(IO, MISMATCH, step.get, "v", np.empty((1, 3)), 20001)
    assert np.array_equal(step.get("v", np.empty((9000, 3))), RECORDS["v"][:9000])
    damaged, sound = Patch(T, np.s_[19:, 5:9, 99:101], 1), Patch(T, np.s_[:5, 5:9, 99:101])
    refused(IO, "the field 'T'", step.get_grid, "T", damaged.data, damaged.box())
    assert np.array_equal(step.get_grid("T", 0 * sound.data, sound.box()), sound.data)

    shutil.copytree(job.out / "atoms", job.folder / "copy/atoms")
    for words in (
        ["verify", "out"],
        ["verify", "copy"],
        ["verify", "copy/atoms"],
        ["ls", "copy"],
        ["query", "out", "id == 2000002000", "--records"],
        ["query", "out", "v[0] > 0", "--records", "-o", "found"],
        *(["convert", "out", "--to", form] for form in ("netcdf", "openpmd", "vtkhdf")),
        ["apply", "std:magnitude", "out/atoms", "-o", "applied"],
    ):
        assert MISMATCH in job.command("ds", *words, status=1), words
    made = [path for path in job.folder.rglob("*00000000.*") if "atoms" not in path.parts[-3:]]
    assert [h5py.File(path).attrs["complete"] for path in made] == [0]
    assert not [
        path for form in ("netcdf", "openpmd", "vtkhdf") for path in job.out.glob(f"{form}/*/*")
    ]
    assert not list(job.folder.glob("found/*/*.h5"))


def write_and_wait(tap):
    tap.meet("started")
    write_step(tap)


def test_no_stage_takes_a_damaged_input(job):
    stages = {
        "chain": "input = 'all'\noperators = ['std:magnitude']",
        "sorted": "input = 'all'\nsort = 'id'",
        "parts": "input = 'all'\npartition = { position = 'x', lo = [0], hi = [1], cells = [2] }",
        "mesh": "input = 'all'\ndeposit = { position = 'x', lo = [0], hi = [1], cells = [2] }",
        "indexed": "input = 'all'\nindex = 'id'",
        "outside": "input = 'all'\nprogram = ['true', '{file}']",
        "both": "input = ['all', 'other']",
    }
    keys = "essential = false\nretries = 0\n"
    job.configure(
        ALL
        + "[service.other]\ninput = 'atoms'\nkeep = ['id']\n"
        + "".join(f"[service.{name}]\n{text}\n{keys}" for name, text in stages.items())
        + plugin(job, "native", "all", keys)
    )
    job.start(write_and_wait, RANKS)
    job.await_ranks("started", RANKS)
    for name in [*stages, "native"]:
        job.command("ds", "scale", "out", name, "0")
    job.release("started")
    job.finish()
    flip(job.out / "all", RECORDS["x"][20000].tobytes())
    job.command("ds", "recover", "out", status=1)
    failures = {line["stage"]: line["why"] for line in ledger(job, "failed")}
    assert set(failures) == {*stages, "native"}
    assert all(MISMATCH in why for why in failures.values()), failures
    assert {path.parent.name for path in job.out.glob("*/*.h5")} == {"all", "other"}


def write_few(tap):
    tap.write(0, atoms(tap.rank, 0, 40), {"notes": b"remark " * 2000, "time": 1.25})


def everything(path):
    found = {}

    def note(name, item):
        found[name] = {key: np.array(value).tobytes() for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            found[name][""] = np.array(item[()]).tobytes()

    with h5py.File(path) as file:
        note("/", file)
        file.visititems(note)
    return found


@pytest.mark.parametrize("stagers", [1, 2])
def test_damage_anywhere_is_found_or_harmless(job, stagers):
    """That is, in attributes, tables, params and HDF5's own structures too."""
    job.configure(
        f"staging.stagers = {stagers}\n[service.tails]\ninput = 'atoms'\noperators = ['std:tails']"
    )
    job.run(write_few)
    data, expected = job.path("tails", 0).read_bytes(), everything(job.path("tails", 0))
    with h5py.File(job.path("tails", 0)) as file:
        table = file["ds/blocks"].id.get_offset()
    places = [*range(0, len(data), 97), *([table + 8] if table else [])]
    for place in places:
        copy = job.folder / f"copies/{place}/step-00000000.h5"
        copy.parent.mkdir(parents=True)
        copy.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
    said = job.command("ds", "verify", "copies", status=1)
    for place in places:
        if (name := f"copies/{place}/step-00000000.h5") not in said:
            assert everything(job.folder / name) == expected, place


def test_a_field_that_is_edited_on_purpose_is_read_without_its_checksums(job):
    job.run(write_few)
    with h5py.File(job.path("atoms", 0), "r+") as file:
        file["id"][:] = 7
        del file["ds/checksums/id"]
    assert ds.Reader(job.out, "atoms")[0]["id"].tolist() == [7] * 80
