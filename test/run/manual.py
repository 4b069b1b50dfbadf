# Follows the manual's pages as a reader would, and checks what they leave.

import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
from harness import STEPS, speed, whole_step, write_steps
from stages import assert_steps, scaled

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def follow(job, page):
    """Saves each block that names its file, and runs the rest of the Python and shell."""
    # Its python3 must be one that has NumPy and h5py.
    path = f'PATH="{Path(sys.executable).parent}:$PATH"\n'
    for kind, code in blocks(page):
        if named := re.match(r"(?://|#) (\w+\.\w+)\n", code):
            (job.folder / named[1]).write_text(code)
        elif kind == "toml":
            job.configure(code)
        elif kind == "python":
            job.command(sys.executable, "-c", code)
        elif kind == "sh" and ("ds-lammps" not in code or shutil.which("ds-lammps")):
            job.command("bash", "-ec", path + code)


def test_tutorial(job):
    follow(job, "docs/tutorial.md")
    energy = (h5py.File(job.folder / "atoms1.h5")["v"][:] ** 2).sum(axis=1) / 2
    cut = job.step("hottest", 2)["ds/operators/hottest/params/cut"][()]
    assert abs(cut / np.quantile(energy, 0.99) - 1) < 0.01
    job.out = job.folder / "live"
    assert 200 < len(job.step("hottest", 900)["id"]) < 300
    if shutil.which("ds-lammps"):
        job.out = job.folder / "melt"
        assert 20 < len(job.step("hottest", 250)["id"]) < 60


def test_python(job):
    follow(job, "docs/python.md")
    speed = np.linalg.norm(job.step("atoms", 2)["v"], axis=1)
    job.out = job.folder / "staged"
    assert job.step("fastest", 2)["id"][-1] == speed.argmax()


def test_plugin(job):
    (_, source), (_, config), *_ = blocks("docs/plugins.md")
    (job.folder / "scale.c").write_text(source)
    headers = [f"-I{path}" for path in ROOT.glob("runtime/*/include")]
    job.command("cc", "-shared", "-fPIC", *headers, "scale.c", "-o", "scale.so")
    job.configure(config)
    job.run(write_steps)
    assert_steps(job, "scaled", lambda step: scaled(step, scaled=2))


def test_readme(job):
    found = dict(reversed(blocks("README.md")))
    job.configure(found["toml"], fastest=found["c"])
    job.run(write_steps)
    for step in STEPS:
        speeds, kept = speed(whole_step(step)), len(job.step("fastest", step)["id"])
        cut = np.quantile(speeds, 0.999, method="inverted_cdf")
        assert 0 < (speeds >= 1.01 * cut).sum() <= kept <= (speeds >= 0.99 * cut).sum()
