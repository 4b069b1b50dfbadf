# `ds apply` on files that other programs wrote.

import os
import re

import h5py
import numpy as np
import pytest
from harness import assert_fields, assert_tails, atoms, in_box, save, speed


@pytest.mark.quick
def test_steps_are_numbered_as_given(job):
    steps = [atoms(0, step) for step in range(3)]
    names = [save(job, f"{name}.h5", fields) for name, fields in zip("cab", steps)]
    job.command("ds", "apply", "std:tails", *names, "-o", "out", "-D", "fraction=0.1")
    assert_tails([job.step("tails", step) for step in range(3)], steps, 0.1, lag=None)


def test_options_attributes_and_byte_order(job):
    fields = atoms(0, 0)
    stored = {
        "position": fields["x"].astype(">f8"),
        "id": fields["id"],
        "words": np.array([b"ab", b"cd"]),
    }
    save(job, "my data.h5", stored, step=np.int32(40), time=2.5, title="a run")
    said = job.command(
        *("ds", "apply", "std:box", "std:box", "my data.h5", "-o", "out", "--service", "corner"),
        *("--bind", "x=position", "--keep", "position"),
        *("-D", "box.lo=[0,0,0]", "-D", "box.hi=[1,1,1]"),
        *("-D", "box_2.lo=[0,0,0]", "-D", "box_2.hi=[0.5,0.5,0.5]"),
    )
    assert "the dataset 'words' is not numbers" in said
    file = job.step("corner", 40)
    assert_fields(file, {"position": in_box(fields)["x"]})
    assert (file.attrs["time"], file.attrs["title"]) == (2.5, b"a run")
    assert file["ds/blocks"][...].tolist() == [(0, len(fields["id"]), len(file["position"]), 0)]


def test_what_cannot_be_used_is_named(job):
    with h5py.File(job.folder / "odd.h5", "w", libver="latest") as file:
        file["x"] = atoms(0, 0)["x"]
        file["nowhere"] = h5py.SoftLink("/absent")
        file.attrs["table"] = np.zeros(20_000)
    said = job.command("ds", "apply", "std:box", "odd.h5", "-o", "out")
    assert "'nowhere' is not a dataset" in said and "the attribute 'table'" in said
    with h5py.File(job.folder / "lzf.h5", "w") as file:
        file.create_dataset("x", data=np.zeros((100, 3)), compression="lzf")
    apply = ["ds", "apply", "std:box", "lzf.h5", "-o", "other"]
    said = job.command("env", f"HDF5_PLUGIN_PATH={job.folder}", *apply, status=1)
    assert "'x' needs HDF5's filter 32000 (lzf)" in said


def test_keep_chooses_among_unlike_datasets(job):
    fields = atoms(0, 0)
    save(job, "theirs.h5", fields | {"box": np.ones(3)}, step=0.01)
    with h5py.File(job.folder / "theirs.h5", "r+") as file:
        file.create_dataset("notes", data=np.zeros(100), compression="lzf")
    apply = ["ds", "apply", "std:box", "theirs.h5", "-o", "out", "--keep", "id,x,box"]
    corner = ["-D", "lo=[0,0,0]", "-D", "hi=[0.5,0.5,0.5]"]
    said = job.command("env", f"HDF5_PLUGIN_PATH={job.folder}", *apply, *corner)
    assert "'notes' needs HDF5's filter" in said and "'step' is not a whole number" in said
    del fields["v"]
    assert_fields(job.step("box", 0), in_box(fields) | {"box": np.ones(3)})


def test_mistakes_are_found_before_anything_is_written(job):
    good = save(job, "good.h5", atoms(0, 0))
    (job.folder / "text.h5").write_text("x,y,z\n")
    for name, message in [
        ("absent.h5", "cannot read 'absent.h5': No such file"),
        ("text.h5", "cannot read 'text.h5': it is not a whole HDF5 file"),
        (save(job, "ragged.h5", {"a": np.zeros(3), "x": np.zeros((4, 3))}), "'x' has 4 records"),
        (save(job, "no x.h5", {"y": np.zeros((4, 3))}), r"(?s)std:box:\d+:\d+: error: .*no x.h5"),
        (save(job, "wide.h5", {"x": np.zeros((4, 3), "i8")}), r"int64_t.*double|double.*int64_t"),
        (save(job, "twin.h5", atoms(0, 0), step=0), "are both step 0"),
    ]:
        said = job.command("ds", "apply", "std:box", good, name, "-o", "out", status=1)
        assert re.search(message, said), said
        assert not job.out.exists()
    job.command("ds", "apply", "std:box", good, "-o", "out")
    assert "1 step had already been done" in job.command(
        "ds", "apply", "std:box", good, "-o", "out"
    )
    said = job.command("ds", "apply", "std:box", good, "-o", "out", "-D", "hi=[1,2,3]", status=1)
    assert "exists and is not replaced" in said


CONFIGURED = """
output = "results"

[service.fast]
input = "atoms"
operators = ["slow.ds", "std:tails"]
params = { fraction = 0.5 }
lag = 2
every = 2
steps = "0-6"
paused = true
compression = "deflate"

[service.corner]
input = "fast"
operators = ["std:box"]
params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }
keep = ["id"]

[service.sorted]
input = "fast"
sort = "v[0]"
steps = "2-"

[service.best]
input = "atoms"
operators = ["std:magnitude"]
top = { field = "magnitude", count = 5 }

[service.both]
input = ["fast", "corner"]
"""


def test_a_configured_service_runs_with_its_keys(job):
    (job.folder / "setup").mkdir()
    (job.folder / "setup/ds.toml").write_text(CONFIGURED)
    (job.folder / "setup/slow.ds").write_text("record { emit(); }")
    steps = [atoms(0, step) for step in range(9)]
    names = [save(job, f"{n}.h5", fields) for n, fields in enumerate(steps)]
    apply = ["ds", "apply", "-c", "setup/ds.toml", "--service"]
    job.command(*apply, "fast", *names, "-D", "fraction=0.1")
    job.out = job.folder / "setup/results"
    taken = [0, 2, 4, 6]
    assert sorted(job.out.glob("fast/*")) == [job.path("fast", step) for step in taken]
    assert_tails([job.step("fast", n) for n in taken], [steps[n] for n in taken], 0.1, lag=2)
    assert job.step("fast", 0)["x"].compression == "gzip"

    job.command(*apply, "corner", "setup/results")
    assert_fields(job.step("corner", 0), {"id": in_box(steps[0])["id"]})
    assert "has no service 'fats'" in job.command(*apply, "fats", *names, status=1)
    assert "cannot join" in job.command(*apply, "both", *names, status=1)
    assert "leave out 'std:box'" in job.command(*apply, "fast", "std:box", *names, status=2)

    assert "wrote 3 steps" in job.command(*apply, "sorted", "setup/results")
    assert np.array_equal(job.step("sorted", 2)["v"][:, 0], np.sort(steps[2]["v"][:, 0]))
    assert "is not replaced" in job.command(*apply, "sorted", "setup/results", status=1)
    job.command(*apply, "best", *names[:2])
    for n in range(2):
        assert np.array_equal(job.step("best", n)["id"], np.argsort(-speed(steps[n]))[:5])
    assert sorted(os.listdir(job.out)) == [".ds", "best", "corner", "fast", "sorted"]
    assert "0 problems" in job.command("ds", "verify", "setup/results")
