# `ds apply` on logs, folders, groups and compound types; resumed, and under MPI.

import os
import pty
import subprocess

import h5py
import numpy as np
import pytest
from harness import (
    STEPS,
    Patch,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    mpi,
    peak_memory,
    save,
    whole_step,
    write_steps,
)

BOX = ("ds", "apply", "std:box", "-D", "lo=[0,0,0]", "-D", "hi=[0.5,0.5,0.5]", "-o", "result")
TAILS = ("ds", "apply", "std:tails", "-D", "fraction=0.05", "-o", "result")


def result(job, service, step):
    return h5py.File(job.folder / "result" / service / f"step-{step:08}.h5")


def write_two_streams(tap):
    write_steps(tap)
    tap.open("mesh").write(0, {"T": Patch(np.ones((2, 3)), np.s_[tap.rank : tap.rank + 1])})


@pytest.mark.parametrize("kind", ["logs", "logged folder", "folder", "service's folder"])
def test_logs_and_folders(job, kind):
    job.configure("tap.method = 'log'")
    job.command(*job.application(write_two_streams))
    if kind.endswith("folder") and kind != "logged folder":
        job.command("ds", "recover", "out")
    inputs = {"logs": job.logs(), "service's folder": ["out/atoms"]}.get(kind, ["out"])
    if kind != "service's folder":
        assert "--input which to read: atoms or mesh" in job.command(*BOX, *inputs, status=1)
        assert "no stream or service 'atom'" in job.command(*BOX, *inputs, "--input=atom", status=1)
        inputs = [*inputs, "--input", "atoms"]
    job.command(*TAILS, *inputs)
    files = [result(job, "tails", step) for step in STEPS]
    assert_tails(files, [whole_step(step) for step in STEPS], 0.05, lag=None)
    assert files[0]["ds/blocks"]["rank"].tolist() == [0, 1]


def test_one_ranks_log_gives_incomplete_steps(job):
    job.configure("tap.method = 'log'")
    job.command(*job.application(write_steps))
    job.command(*BOX, job.logs()[1], status=1)
    assert result(job, "box", 5)["ds/missing_ranks"][...].tolist() == [0]
    assert_fields(result(job, "box", 5), in_box(atoms(1, 5)))
    job.command(*BOX, "out")
    assert_fields(result(job, "box", 5), in_box(whole_step(5)))


def test_a_compressed_big_endian_compound_in_a_group(job):
    fields = atoms(0, 0, 300_000)
    kind = [("id", ">i8"), ("name", "S5"), ("x", ">f8", 3), ("spin", [("up", "u1"), ("w", ">f4")])]
    table = np.zeros(300_000, kind)
    table["id"], table["x"] = fields["id"], fields["x"]
    table["spin"]["up"], table["spin"]["w"] = fields["id"] % 2, fields["v"][:, 0]
    with h5py.File(job.folder / "theirs.h5", "w") as file:
        group = file.create_group("run 1/gas")
        group.create_dataset("table", data=table, chunks=(7001,), compression=1, shuffle=True)
        group.create_dataset("v", data=fields["v"], chunks=(50_000, 1), compression=1)
        file.attrs.update(time=1.0, code=7)
        file["run 1"].attrs.update(time=2.0, step=30)
    assert "choose a group with --group" in job.command(*BOX, "theirs.h5", status=1)
    said = job.command(*BOX, "theirs.h5", "--group", "run 1/gass", status=1)
    assert "no group '/run 1/gass'; did you mean 'gas'?" in said
    said = job.command(*BOX, "theirs.h5", "--group", "/run 1/gas/")
    assert "the member 'name' of the dataset 'table' is not numbers" in said
    spin = {"spin.up": table["spin"]["up"], "spin.w": table["spin"]["w"].astype("f4")}
    file = result(job, "box", 30)
    assert_fields(file, in_box(fields | spin))
    assert (file.attrs["time"], file.attrs["code"]) == (2.0, 7)


@pytest.mark.parametrize("processes", [1, 3])
def test_it_resumes_where_it_stopped(job, processes):
    job.run(write_steps)
    job.command(*mpi(processes), *TAILS, "out")
    paths = sorted(job.folder.glob("result/tails/*"))
    whole = [path.read_bytes() for path in paths]
    assert_tails(
        [h5py.File(path) for path in paths], [whole_step(step) for step in STEPS], 0.05, lag=None
    )
    assert "warning" not in job.command("ds", "verify", "result")

    kept = paths[0].stat().st_ino
    for path in paths[2], paths[4], paths[5]:
        path.unlink()
    (job.folder / "result/tails/.draft10").write_text("cut short")
    assert "3 steps had already been done" in job.command(*mpi(4 - processes), *TAILS, "out")
    assert sorted(job.folder.glob("result/tails/*")) == paths and paths[0].stat().st_ino == kept
    assert [path.read_bytes() for path in paths] == whole


def test_an_input_that_has_changed_is_not_taken_as_done(job):
    job.command(*BOX, save(job, "a.h5", atoms(0, 0, 10)))
    assert "is not replaced" in job.command(*BOX, save(job, "a.h5", atoms(0, 1, 10)), status=1)


def test_a_mistake_under_mpi_is_told_once(job):
    said = job.command(*mpi(3), *BOX, save(job, "a.h5", {"y": np.zeros(3)}), status=1)
    assert said.count("there is no field 'x'") == 1


@pytest.mark.parametrize("kind", ["records", "grid"])
def test_a_step_need_not_fit_in_memory(job, kind):
    """512 MB in and as much out, with the process's memory well below either."""
    planes = (np.random.default_rng(n).random((256, 1024)) for n in range(256))
    with h5py.File(job.folder / "large.h5", "w") as file:
        shape = (256, 256, 1024) if kind == "grid" else (256 * 256 * 1024,)
        stored = file.create_dataset("T", shape, "f8")
        for n, plane in enumerate(planes):
            stored[n if kind == "grid" else np.s_[n << 18 : (n + 1) << 18]] = plane.reshape(
                shape[1:] or -1
            )
    value = "neighbor(input.T, 1, 0, 0)" if kind == "grid" else "input.T"
    source = (
        f"input {{ double T; }} output {{ double T; }} record {{ output.T = -{value}; emit(); }}"
    )
    job.configure("", negate=source)
    assert peak_memory(job, "ds", "apply", "negate.ds", "large.h5", "-o", "result") < 200e6
    assert peak_memory(job, "ds", "verify", "result") < 200e6
    stored = result(job, "negate", 0)["T"]
    for n in range(0, 255, 23):
        plane = stored[n] if kind == "grid" else stored[n << 18 : (n + 1) << 18]
        source = np.random.default_rng(n + (kind == "grid")).random((256, 1024))
        assert np.array_equal(plane.ravel(), -source.ravel())
    job.command("rm", "-r", "large.h5", "result")


def test_a_terminal_shows_progress(job):
    save(job, "a.h5", atoms(0, 0, 500_000))
    terminal, other_end = pty.openpty()
    subprocess.run([*BOX, "a.h5"], cwd=job.folder, stderr=other_end, check=True)
    shown = os.read(terminal, 1 << 16).decode()
    assert "..] " in shown and "#] 100 % of 28.0 MB" in shown, shown
