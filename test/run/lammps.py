# The main job, against LAMMPS's own dumps.

import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from harness import assert_fields, assert_tails, where

# On busy cores, the crack's two ranks wait for each other at each of its steps.
pytestmark = [pytest.mark.needs("lammps"), pytest.mark.under("env", "DS_TEST_DEADLINE=600")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "melt"
STEPS = range(0, 101, 25)

# The corner in the example's ds.toml. Each rank dumps to a file of its own, in
# the order in which it holds its atoms.
DUMPS = """
region corner block 0.5 12 0.5 12 0.5 12 units box
dump corner all custom 25 corner.*.% id type x y z vx vy vz
dump_modify corner region corner format float %.17g
dump everything all custom 25 everything.*.% id type x y z vx vy vz
dump_modify everything format float %.17g
"""


def dumped(job, name, step, ranks):
    rows = [
        line.split()
        for rank in range(ranks)
        for line in (job.folder / f"{name}.{step}.{rank}").read_text().splitlines()[9:]
    ]
    table = np.array(rows, dtype="f8")
    integers = table[:, :2].astype("i4")
    return {"id": integers[:, 0], "type": integers[:, 1], "x": table[:, 2:5], "v": table[:, 5:]}


@pytest.mark.parametrize(
    "ranks, place, transport",
    [
        pytest.param(*case, marks=[pytest.mark.quick] * (case == (2, "tap", "shm")))
        for case in product((1, 2), ("tap", "stager"), ("shm", "fabric"))
    ],
)
def test_melt(job, ranks, place, transport):
    services = (EXAMPLE / "ds.toml").read_text().replace("input =", f"place = '{place}'\ninput =")
    job.configure(f"staging.transport = '{transport}'\n{services}")
    script = (EXAMPLE / "in.melt").read_text().replace("\nrun ", DUMPS + "run ")
    (job.folder / "in.melt").write_text(script)
    sizes = ["-var", "cells", "10", "-var", "steps", "100"]
    melt = ["ds-lammps", "--every", "25", "-in", "in.melt", *sizes, "-log", "none"]
    job.spawn("ds", "run", "--", "mpiexec", "-n", str(ranks), *melt)
    said = job.finish()

    for step in STEPS:
        file = job.step("box", step)
        assert_fields(file, dumped(job, "corner", step, ranks))
        assert all(0 < row["kept"] < row["seen"] for row in file["ds/blocks"][...])
    everything = [dumped(job, "everything", step, ranks) for step in STEPS]
    assert_tails([job.step("tails", step) for step in STEPS], everything, 0.01, lag=0)

    assert ("over libfabric" in said) == (transport == "fabric")
    assert ("through shared memory" in said) == (transport == "shm")
    # Only a first block may go raw, if its kernel is slow to come.
    in_tap = int(re.search(rf"^  box .* (\d+)/{5 * ranks}$", said, re.M)[1])
    assert in_tap > 0 if place == "tap" else in_tap == 0


def test_a_box_follows_the_crack(job):
    shutil.copytree(EXAMPLE.parent / "crack", job.folder, dirs_exist_ok=True)
    job.configure((job.folder / "ds.toml").read_text() + "[service.atoms]\ninput = 'atoms'")
    job.spawn("ds", "run", "--", "mpiexec", "-n", "2", "crack", "in.crack", "20000", "100")
    job.await_step("tip", 500)
    said = job.command("ds", "push", "out", "tip", "tip.ds", "heat.ds")
    first = int(re.search(r"from output (\d+)", said)[1])
    job.finish()

    steps = [int(path.stem[5:]) for path in sorted(job.out.glob("tip/*.h5"))]
    tips, halfway = [(22, 38.5)], None
    for n, step in enumerate(steps):
        file, whole = job.step("tip", step), job.step("atoms", step)
        atoms = {name: whole[name][...] for name in ("x", "v", "neighbors")}
        used = file["ds/operators/tip/params/tip"][...]
        # A push takes the newest tip that has been found, which may not be the last output's.
        assert any(np.allclose(used, tip, rtol=1e-12) for tip in tips[5 if n == first else -1 :])
        box = where(atoms, (abs(atoms["x"][:, :2] - used) <= 10).all(axis=1))
        if n >= first:
            box["energy"] = (box["v"][:, 0] ** 2 + box["v"][:, 1] ** 2) / 2
        assert_fields(file, box)
        face = box["x"][box["neighbors"] <= 4]
        tips.append((face[:, 0].max(), face[:, 1].mean()))
        halfway = halfway or (n if tips[-1][0] > 52 else None)
    assert first < halfway and len(steps) - halfway <= 5
    assert sorted(job.out.glob("sheet/*")) == [job.path("sheet", s) for s in steps[halfway - 2 :]]
