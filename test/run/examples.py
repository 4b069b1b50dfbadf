# The heat and particle-in-cell examples, against NumPy, and across restarts.

import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import assert_fields, where

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(job, program, ranks, *arguments):
    shutil.copytree(EXAMPLES / program, job.folder, dirs_exist_ok=True)
    job.spawn("ds", "run", "--", "mpiexec", "-n", str(ranks), program, *map(str, arguments))
    job.finish()


def stored_steps(job, service):
    return sorted(int(path.stem[5:]) for path in job.out.glob(f"{service}/*.h5"))


def solve_heat(cells, steps):
    """Yields each step's temperature, with the walls."""
    h = 1 / (cells + 1)
    z, y, x = np.meshgrid(*[np.arange(1, cells + 1) * h] * 3, indexing="ij")
    t = 2000 / (1 + 50 * ((x - 0.6) ** 2 + (y - 0.45) ** 2 + (z - 0.3) ** 2))
    for _ in range(steps + 1):
        walled = np.pad(t, 1)
        yield walled
        around = sum(np.roll(walled, by, axis) for axis in range(3) for by in (1, -1))
        t = t + 0.125 * (around[1:-1, 1:-1, 1:-1] - 6 * t)


@pytest.mark.parametrize("ranks", [(4, 3), (1, 6)])
def test_heat(job, ranks):
    cells, h = 29, 1 / 30
    run(job, "heat", ranks[0], cells, 20, 10)
    assert stored_steps(job, "checkpoint") == [10, 20]
    run(job, "heat", ranks[1], cells, 40, 10)
    assert stored_steps(job, "checkpoint") == [30, 40]
    assert len(job.step("checkpoint", 40)["ds/blocks"]) == ranks[1]

    solution = list(solve_heat(cells, 40))
    for step in range(0, 41, 10):
        walled = solution[step]
        t = walled[1:-1, 1:-1, 1:-1]
        if step >= 30:
            assert_fields(job.step("checkpoint", step), {"T": t})
        assert np.array_equal(job.step("coarse", step)["T"], t[::2, ::2, ::2])
        plane = job.step("plane", step)
        assert np.array_equal(plane["T"], t[:, 14])
        flux = -np.stack(np.gradient(walled, h)[::-1], -1)[1:-1, 15, 1:-1]
        assert np.array_equal(plane["flux"], flux.astype("f4"))
        assert 0 < abs(job.step("archive", step)["T"] - t).max() <= 0.01

        hot = job.step("hot", step)
        cut = 1600 if step == 0 else 0.8 * solution[step - 10].max()
        found = sorted(zip(map(tuple, hot["cell"][...]), hot["T"][...]))
        assert found == [(tuple(cell), t[tuple(cell)]) for cell in np.argwhere(t >= cut)]


def simulate_ions(count, steps):
    """Yields each step's ions, by id, and its grids."""
    n, period = np.arange(count), np.array([32, 32, 8])
    x = period * (np.outer(n, [0.8566748838545029, 0.733891856627126, 0.6287067210378087]) % 1)
    v = 4 * (n * 0.5385972572236101 % 1) - 2
    weight = np.where(abs(x[:, 1] - 16) < 4, 2.0, 1.0)
    for _ in range(steps + 1):
        (i, j, k), (fx, fy, _) = x.astype(int).T, (x % 1).T
        right, up = (i + 1) % 32, (j + 1) % 32
        units = np.zeros((8, 32, 32), "i8")
        for row, wy in (j, 1 - fy), (up, fy):
            for column, wx in (i, 1 - fx), (right, fx):
                np.add.at(units, (k, row, column), (wx * wy * weight * 2**30).astype("i8"))
        density = units / 2**30 * units.size / count
        around = sum(np.roll(density, by, axis) for axis in (2, 1) for by in (1, -1))
        phi = density / 2 - 1 + around / 8
        ions = {"x": x, "v_parallel": v, "weight": weight, "id": n}
        yield ions, {"density": density, "potential": phi}
        a, b, c, d = phi[k, j, i], phi[k, j, right], phi[k, up, i], phi[k, up, right]
        drift = [-((1 - fx) * (c - a) + fx * (d - b)), (1 - fy) * (b - a) + fy * (d - c), v]
        x = (x + 0.25 * np.stack(drift, 1)) % period


def assert_same_ions(found, expected):
    order = np.argsort(found["id"])
    assert len(order) > 0
    for name, array in expected.items():
        assert np.array_equal(found[name][...][order], array), name


def test_particle_in_cell(job):
    run(job, "pic", 3, 20000, 8, 4)
    run(job, "pic", 2, 20000, 16, 4)
    assert stored_steps(job, "restart") == [12, 16]
    for step, (ions, grids) in enumerate(simulate_ions(20000, 16)):
        assert_fields(job.step("diagnostics", step), grids)
        if step % 4 == 0:
            assert_same_ions(job.step("plane", step), where(ions, ions["x"][:, 2] // 1 == 3))
            assert_same_ions(job.step("tracers", step), where(ions, ions["id"] < 100))
            counts = job.step("velocities", step)["ds/operators/histogram/features/distribution"]
            assert np.array_equal(
                counts["counts"], np.histogram(ions["v_parallel"], 64, (-2, 2))[0]
            )

    restart = job.step("restart", 16)
    phase = np.column_stack([ions["x"], ions["v_parallel"], ions["weight"]])
    found = {"id": restart["id"], "phase": restart["phase"][...].reshape(-1, 5)}
    assert_same_ions(found, {"id": ions["id"], "phase": phase})
