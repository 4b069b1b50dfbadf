# `ds apply --like` makes steps again from what their files record.

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from dataservices import Array
from harness import (
    BOX,
    TAILS,
    Patch,
    assert_fields,
    atoms,
    in_box,
    mpi,
    save,
    wait_until,
    where,
    whole_step,
    write_steps,
)

WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"
LIVE = """
[service.fast]
input = "atoms"
operators = ["ops/thin.ds", "ops/fast.ds", "ops/thin.ds"]
params = { "thin_2.share" = 0.9 }
bind = { w = "v" }
keep = ["id", "size"]
"""
FILES = {
    "thin.ds": "param float share = 0.7f; record { if (random() < share && index % 7) emit(); }",
    "fast.ds": """#include "lib/norm.h"
        input { double w[3]; attr double time; } output { float size; }
        param double cut = 0; feature quantiles q; feature histogram h(8, cut, cut + 4);
        record {
          output.size = (float)(norm(input.w) + input.time);
          observe(q, output.size);
          observe(h, output.size);
          if (output.size > cut) emit();
        }
        specialize { cut = fmax(quantile(q, 0.5), quantile(previous(q), 0.5)); }""",
    "lib/norm.h": """#include "../empty.h"
        // Gr\xf6\xdfe
        double norm(const double v[3]) { return hypot(v[0], hypot(v[1], v[2])); }""",
    "empty.h": "",
}


def contents(path):
    """A step file's fields, features, params and sources, bit for bit."""
    found = {}
    ignored = {"next_params", "history", "parts", "checksums", "checksum_boxes"}
    ignored |= {"ghosts", "dropped_ghosts"}

    def note(name, item):
        if isinstance(item, h5py.Dataset) and not ignored & set(name.split("/")):
            found[name] = item.dtype, item.shape, item[...].tobytes()

    with h5py.File(path) as file:
        file.visititems(note)
        attributes = {name: np.array(value).tobytes() for name, value in file.attrs.items()}
        return found, attributes, file["ds"].attrs["version"]


def assert_same(job, service, folder="again"):
    originals = sorted((job.out / service).glob("*.h5"))
    copies = sorted((job.folder / folder / service).glob("*.h5"))
    assert originals and [path.name for path in originals] == [path.name for path in copies]
    for original, copy in zip(originals, copies):
        assert contents(original) == contents(copy), copy


def like(job, path, *arguments, status=0):
    return job.command("ds", "apply", "--like", path, *arguments, "-o", "again", status=status)


def write_with_pauses(tap):
    for step in range(12):
        if step in (3, 6):
            tap.meet(f"before {step}")
        tap.write(step, atoms(tap.rank, step), {"time": step / 8})
        tap.flush()


@pytest.mark.parametrize("processes", [1, 2])
def test_a_job_that_was_steered_is_made_again(job, processes):
    job.configure(f"staging.stagers = {processes}" + WHOLE + TAILS.replace("= 1", "= 2") + LIVE)
    (job.folder / "ops/lib").mkdir(parents=True)
    for name, text in FILES.items():
        (job.folder / "ops" / name).write_text(text, "latin-1")
    job.start(write_with_pauses)
    job.await_ranks("before 3")
    wait_until(job.path("fast", 2).exists, "params for the next steps")
    job.release("before 3")
    job.await_ranks("before 6")
    (job.folder / "ops/empty.h").write_text("#define hypot fmax")
    job.command("ds", "push", "out", "fast", "ops/fast.ds", "std:box", "-D", "hi=[1,1,0.5]")
    job.command("ds", "push", "out", "late", "std:tails", "--keep", "speed")
    job.release("before 6")
    job.finish()
    files = [job.step("fast", step) for step in range(12)]
    assert [file["ds"].attrs["version"] for file in files] == [1] * 6 + [2] * 6
    assert len({file["ds/operators/fast/params/cut"][()] for file in files}) > 2
    record = files[0]["ds/service"]
    assert record["operators"][...].tolist() == [b"thin", b"fast", b"thin_2"]
    assert dict(record.attrs) == {"name": b"fast", "input": b"atoms"}
    assert (record["bind/w"][...].tolist(), list(record["keep"])) == ([b"v"], [b"id", b"size"])
    assert list(files[0]["ds/operators/fast/includes/paths"]) == [b"lib/norm.h", b"empty.h"]

    shutil.rmtree(job.folder / "ops")
    (job.folder / "ds.toml").unlink()
    for service in "tails", "fast", "late", "atoms":
        command = ["ds", "apply", "--like", f"out/{service}", "out", "-o", "again"]
        said = job.command(*mpi(processes), *command)
        assert ("steps 0, 1, 2" in said) == ("warning" in said) == (service == "late"), said
        assert_same(job, service)
    assert "0 problems" in job.command("ds", "verify", "again")
    assert "12 steps had already been done" in like(job, "out/fast", "out")


GRID = np.random.default_rng(1).random((8, 6, 10))
STENCIL = """input { double T; } output { double d; } feature moments m;
record { output.d = neighbor(input.T, 1, 0, 0) - input.T; observe(m, output.d); emit(); }"""


def write_grid(tap):
    for step in range(2):
        patch = Patch(GRID + step, np.s_[4 * tap.rank : 4 * tap.rank + 4], 1)
        tap.write(step, {"U": patch, "seeds": Array(np.arange(2 + tap.rank))})


@pytest.mark.quick
def test_slices_and_stencils(job):
    job.configure(
        WHOLE
        + "[service.plane]\ninput = 'atoms'\nslice = '::2, -2, 1:-1:3'\n"
        + "[service.slope]\ninput = 'atoms'\noperators = ['slope.ds']\nbind = { T = 'U' }\n"
        + "slice = '0:7, :, 3:'\n",
        slope=STENCIL,
    )
    job.run(write_grid)
    assert job.step("plane", 0)["ds/service/slice"][()] == b"::2, -2, 1:-1:3"
    for service in "plane", "slope", "atoms":
        assert "warning" not in like(job, f"out/{service}", "out/atoms")
        assert_same(job, service)
    job.out = job.folder / "again"
    assert np.array_equal(job.step("plane", 1)["U"], (GRID + 1)[::2, -2, 1:-1:3])
    assert np.array_equal(job.step("slope", 0)["d"], np.diff(GRID, axis=0)[:, :, 3:])


def test_two_runs_in_one_folder_each_with_a_version_1(job):
    for step, test in enumerate("<>"):
        job.configure(
            "", side=f"input {{ double v[3]; }} record {{ if (input.v[0] {test} 0) emit(); }}"
        )
        job.command(
            "ds",
            "apply",
            "side.ds",
            save(job, f"{step}.h5", atoms(0, step), step=step),
            "-o",
            "out",
        )
    like(job, "out/side", "0.h5", "1.h5", "--service", "other", "--compression", "deflate")
    job.out = job.folder / "again"
    for step, sign in enumerate((-1, 1)):
        fields = atoms(0, step)
        assert_fields(job.step("other", step), where(fields, sign * fields["v"][:, 0] > 0))
    assert job.step("other", 0)["v"].compression == "gzip"


def keep_only_rank_1(path):
    """Leaves the file as a service that ran on that rank alone would."""
    with h5py.File(path, "r+") as file:
        row = file["ds/blocks"][1:]
        first, row["offset"] = row["offset"][0], 0
        for name, data in {
            "ds/blocks": row,
            **{n: file[n][first:] for n in ("id", "x", "v")},
        }.items():
            del file[name]
            file[name] = data
        del file["ds/checksums"]


def test_only_the_recorded_ranks_are_used(job):
    job.configure(WHOLE + BOX)
    job.run(write_steps)
    for step in 5, 10:
        keep_only_rank_1(job.path("box", step))
    with h5py.File(job.path("box", 10), "r+") as file:
        file.attrs["complete"], file["ds/missing_ranks"] = 0, np.array([0], "i4")
    keep_only_rank_1(job.path("atoms", 20))
    said = like(job, "out/box", "out/atoms", status=1)
    assert "step 20 of 'out/box' has ranks that 'out/atoms/step-00000020.h5' lacks: 0" in said
    job.out = job.folder / "again"
    assert_fields(job.step("box", 0), in_box(whole_step(0)))
    for step, complete in (5, 1), (10, 0), (20, 0):
        file = job.step("box", step, complete)
        assert_fields(file, in_box(atoms(1, step)))
        assert file["ds/blocks"]["rank"].tolist() == [1]
        assert complete or file["ds/missing_ranks"][...].tolist() == [0]


def test_the_raw_data_may_be_in_logs(job):
    job.configure(TAILS)
    job.run(write_steps)
    job.configure("output = 'logged'\ntap.method = 'log'")
    job.command(*job.application(write_steps))
    like(job, "out/tails", "logged")
    assert_same(job, "tails")


def test_mistakes_are_named(job):
    job.configure(
        "",
        cut='#include "limit.h"\ninput { double x[3]; } param int n = N;\n'
        "record { if (input.x[0] < 0.5 && index < n) emit(); }",
    )
    (job.folder / "limit.h").write_text("#define N 9")
    data = save(job, "data.h5", atoms(0, 0, 100), step=3)
    job.command("ds", "apply", "cut.ds", data, "-o", "out")

    def without(name):
        copy = shutil.copy(job.path("cut", 3), job.folder / f"no {Path(name).name}.h5")
        with h5py.File(copy, "r+") as file:
            del file[name]
        return copy

    old = Path(__file__).absolute().parent / "Inputs/formats/step-1/tails"
    for arguments, status, message in [
        (["absent", data], 1, "cannot read 'absent': No such file"),
        (["out", data], 1, "give --like a service's folder: 'out/cut'"),
        ([data, data], 1, "'data.h5' does not record the service that made it"),
        ([old, data], 1, "does not record the service that made it"),
        ([without("ds/operators/cut/source"), data], 1, "it lacks /ds/operators/cut/source"),
        ([without("ds/operators/cut/params/n"), data], 1, "it lacks /ds/operators/cut/params/n"),
        ([without("ds/operators/cut/includes"), data], 1, "cannot include"),
        (
            ["out/cut", save(job, "4.h5", atoms(0, 0), step=4)],
            1,
            "has step 3, and the inputs have step 4",
        ),
        (["out/cut", save(job, "y.h5", {"y": np.ones(3)}, step=3)], 1, "cut.ds:2:16: error: "),
        (["out/cut", data, "--service", "../up"], 1, "starts with '.'"),
        (["out/cut", data, "cut.ds"], 2, "leave out 'cut.ds'"),
        (["out/cut", data, "-D", "n=1"], 2, "excludes"),
    ]:
        said = like(job, *arguments, status=status)
        assert message in said, said
        assert not (job.folder / "again").exists()
    said = like(job, job.path("cut", 3), save(job, "other.h5", atoms(0, 0, 50), step=3))
    assert "was made from 100 records, but its ranks have 50 in 'other.h5'" in said
