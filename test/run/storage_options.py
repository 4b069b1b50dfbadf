# Compression and keep_last.

import os
import signal

import numpy as np
import pytest
import zstandard
from harness import STEPS, assert_fields, atoms, in_box, joined, write_steps

WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"


def smooth(rank, step):
    """Several chunks of `x`, whose edges are not the ranks'; then one; then none."""
    count = [70_001, 3, 0][step] if rank != 1 else 0
    ramp = np.arange(count * 3) + rank
    return {
        "x": ramp.reshape(-1, 3) / 2**18,
        "id": ramp[::3].astype("i4"),
        "tag": ramp[::3].astype("u1"),
    }


def write_smooth(tap):
    for step in range(3):
        tap.write(step, smooth(tap.rank, step))


def unpack_zstandard(dataset):
    """Undoes both filters without HDF5's help or ours."""
    chunks = []
    for first in range(0, len(dataset), dataset.chunks[0]):
        _, frame = dataset.id.read_direct_chunk((first, 0)[: dataset.ndim])
        planes = np.frombuffer(zstandard.decompress(frame), "u1").reshape(
            dataset.dtype.itemsize, -1
        )
        chunks.append(np.frombuffer(planes.T.tobytes(), dataset.dtype).reshape(dataset.chunks))
    return np.concatenate(chunks)[: len(dataset)]


@pytest.mark.parametrize("compression", ["deflate", "zstd"])
def test_compression(job, compression):
    job.configure(WHOLE + f"compression = '{compression}'")
    said = job.run(write_smooth, ranks=3)
    stored = sum(path.stat().st_size for path in job.out.glob("atoms/*"))
    assert f" {stored / 1000:.1f} kB " in said
    steps = [joined([smooth(rank, step) for rank in range(3)]) for step in range(3)]
    for step, fields in enumerate(steps):
        file = job.step("atoms", step)
        if compression == "deflate" or step == 2:
            assert_fields(file, fields)
            continue
        for name, values in fields.items():
            assert file[name].id.get_create_plist().get_filter(1)[0] == 32015
            assert np.array_equal(unpack_zstandard(file[name]), values)
    assert job.path("atoms", 0).stat().st_size < sum(a.nbytes for a in steps[0].values()) / 5

    job.command("ds", "verify", "out")
    box = ("-D", "lo=[0,0,0]", "-D", "hi=[0.5,0.5,0.5]")
    job.command("ds", "apply", "std:box", job.path("atoms", 0), "-o", "out", *box)
    assert_fields(job.step("box", 0), in_box(steps[0]))


@pytest.mark.parametrize("setting", ["", "tap.buffer = '1KiB'", "tap.method = 'log'"])
def test_keep_last(job, setting):
    job.configure(setting + WHOLE + "keep_last = 2")
    job.run(write_steps)
    assert sorted(job.out.glob("atoms/*")) == [job.path("atoms", step) for step in STEPS[-2:]]
    assert not job.logs()


def die_after_two(tap):
    for step in range(5):
        if (tap.rank, step) == (1, 2):
            os.kill(os.getpid(), signal.SIGKILL)
        tap.write(step, atoms(tap.rank, step))


def test_an_incomplete_step_retires_nothing(job):
    job.configure(WHOLE + "keep_last = 1")
    job.run(die_after_two, status=3)
    assert not job.path("atoms", 0).exists()
    assert_fields(job.step("atoms", 1), joined([atoms(0, 1), atoms(1, 1)]))
    job.step("atoms", 4, complete=0)


def write_two(tap):
    for step in (1, 2):
        tap.write(step, atoms(tap.rank, step))


def test_an_earlier_runs_later_steps_do_not_count(job):
    job.configure(WHOLE + "keep_last = 1")
    job.run(write_steps)
    job.run(write_two)
    assert sorted(job.out.glob("atoms/*")) == [job.path("atoms", step) for step in (2, 100)]
