# The crack example's pipeline of plugins, against LAMMPS's own computes.

import os
import re
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.needs("lammps")

EXAMPLE = Path(__file__).parents[2] / "examples" / "crack"
PIPELINE = (EXAMPLE / "pipeline.toml").read_text()
PIPELINE = PIPELINE.replace("../../build", os.environ["DS_TEST_BUILD"])
FCC, HCP, BCC, ICOSAHEDRAL, OTHER, SHEET = range(1, 7)
CUTOFF = 1.5

# Each rank dumps to a file of its own, in the order in which it holds its atoms.
DUMP = """
compute centro all centro/atom {nearest}
compute cna all cna/atom 1.5
dump all all custom ${{every}} dump.*.% x y z c_neighbors c_centro c_cna v_side
dump_modify all format float %.17g
"""

# It drifts, so that atoms are outside the box until LAMMPS next wraps them.
CRYSTAL = """
units lj
boundary {boundary}
read_data crystal.data
mass 1 1.0
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
neighbor 1.0 bin
velocity all create 0.3 1 loop geom
velocity all set 2 -2 1 sum yes units box
fix motion all nve
compute neighbors all coord/atom cutoff 1.5
fix neighbors all ave/atom 1 1 ${{every}} c_neighbors
variable side atom 0
"""


def configure(job, **keys):
    """The example's pipeline, with other values for some keys; None takes one out."""
    text = PIPELINE
    for key, value in keys.items():
        line = "" if value is None else f"{key} = {value}"
        text, count = re.subn(rf"^{key} = .*$", line, text, flags=re.M)
        assert count == 1, key
    job.configure(text)


def run(job, script, nearest, steps, ranks=2):
    """Returns what LAMMPS has computed, by step."""
    (job.folder / "in.test").write_text(script + DUMP.format(nearest=nearest))
    crack = ["crack", "in.test", str(steps[-1]), str(steps.step)]
    job.spawn("ds", "run", "--", "mpiexec", "-n", str(ranks), *crack)
    job.finish()
    return {step: dumped(job, step, ranks) for step in steps}


def dumped(job, step, ranks):
    files = [job.folder / f"dump.{step}.{rank}" for rank in range(ranks)]
    table = np.concatenate([np.loadtxt(file, skiprows=9, ndmin=2) for file in files])
    return {"x": table[:, :3], **dict(zip(("coord", "centro", "cna", "side"), table[:, 3:].T))}


def stored_steps(job, service):
    return sorted(int(path.stem[5:]) for path in job.out.glob(f"{service}/*.h5"))


def field(job, service, step, name, lammps):
    file = job.step(service, step)
    assert np.array_equal(file["x"], lammps["x"])
    return file[name][...]


def bonded_pairs(job, step, lammps):
    """Checks that each is a different pair within the cutoff, so counting them is enough."""
    file, x = job.step("bonds", step), lammps["x"]
    first = np.repeat(np.arange(len(x)), field(job, "bonds", step, "bonds", lammps))
    second = file["bonded"][...]
    offsets = x[second] - x[first]
    for axis, period in enumerate(file.attrs["period"]):
        if period:
            offsets[:, axis] -= period * np.round(offsets[:, axis] / period)
    lengths = np.linalg.norm(offsets, axis=1)
    assert ((lengths > 0) & (lengths < CUTOFF)).all()
    assert len(np.unique(first * len(x) + second)) == len(first)
    return first, second


def is_ringed(first, second, atoms):
    """For each atom, whether it has six partners, each bonded to two of the others."""
    partners = [set() for _ in range(atoms)]
    for a, b in zip(first.tolist(), second.tolist()):
        partners[a].add(b)
    return [[len(own & partners[each]) for each in own] == [2] * 6 for own in partners]


def test_a_break_starts_cna(job):
    configure(job)
    script = (EXAMPLE / "in.crack").read_text() + "variable side atom gmask(above)-gmask(below)"
    steps = range(250, 6001, 250)
    # On busy cores, two ranks would wait for each other at every one of these steps.
    computed = run(job, script, 6, steps, ranks=1)

    def is_broken(lammps):
        watched = ((lammps["x"] >= [28, 10, -1]) & (lammps["x"] <= [100, 67, 1])).all(axis=1)
        return lammps["centro"][watched].max() > 0.25

    broken = next(n for n, step in enumerate(steps) if is_broken(computed[step]))
    assert 2 < broken < len(steps) - 2
    assert stored_steps(job, "bonds") == list(steps)
    assert stored_steps(job, "cna") == list(steps[broken:])
    # It also finishes any later steps that it had been given by then.
    assert stored_steps(job, "csym")[: broken + 1] == list(steps[: broken + 1])
    assert f"signals 'break' at step {steps[broken]}\n" in job.output()

    for n, (step, lammps) in enumerate(computed.items()):
        # LAMMPS is told to ignore pairs across the notch, however close they are.
        side = lammps["side"]
        first, second = bonded_pairs(job, step, lammps)
        counted = first[side[first] * side[second] >= 0]
        assert np.array_equal(np.bincount(counted, minlength=len(side)), lammps["coord"])
        if n <= broken:
            away = side == 0
            csym = field(job, "csym", step, "csym", lammps)
            assert np.allclose(csym[away], lammps["centro"][away], rtol=0, atol=1e-10)
        if n >= broken:
            # LAMMPS has no name for a sheet, so that comes from the bonds.
            expected = np.where(is_ringed(first, second, len(side)), SHEET, lammps["cna"])
            assert set(expected) == {SHEET, OTHER}
            assert np.array_equal(field(job, "cna", step, "structure", lammps), expected)


def faulted_fcc():
    """Close-packed layers, of which one is missing from the order ABC."""
    layers = ["ABC".index(letter) for letter in "ABCABCABABC"]
    a, b = np.array([1, 0, 0]), np.array([0.5, 0.75**0.5, 0])
    sites = [
        (i + shift / 3) * a + (j + shift / 3) * b + [0, 0, k * (2 / 3) ** 0.5]
        for k, shift in enumerate(layers)
        for j in range(10)
        for i in range(8)
    ]
    box = np.array([8, 10 * 0.75**0.5, len(layers) * (2 / 3) ** 0.5])
    return 1.15 * (np.array(sites) % box), 1.15 * box


def bcc_and_icosahedron():
    """A slab, and a cluster of 13 atoms in the space over it."""
    corners = np.indices((7, 8, 5)).reshape(3, -1).T
    slab = 1.25 * np.concatenate([corners, corners + 0.5]) + [0, 0, 2]
    golden = (1 + 5**0.5) / 2
    shell = [np.roll([0, a, b * golden], n) for a in (1, -1) for b in (1, -1) for n in range(3)]
    cluster = 0.58 * np.array([[0, 0, 0], *shell]) + [0, 0, 13]
    return np.concatenate([slab, cluster]), [1.25 * 7, 1.25 * 8, 20]


@pytest.mark.parametrize(
    "make, boundary, nearest, structures",
    [
        (faulted_fcc, "p p p", 12, {FCC, HCP, OTHER}),
        (bcc_and_icosahedron, "p p f", 8, {BCC, ICOSAHEDRAL, OTHER}),
    ],
)
def test_a_crystal_with_defects(job, make, boundary, nearest, structures):
    x, box = make()
    x = np.delete(x, [0, 150, 151], axis=0)  # Vacancies, one of them at a corner.
    lines = ["A crystal", "", f"{len(x)} atoms", "1 atom types"]
    lines += [f"0 {length} {axis}lo {axis}hi" for axis, length in zip("xyz", box)]
    lines += ["", "Atoms", "", *(f"{n} 1 {a} {b} {c}" for n, (a, b, c) in enumerate(x, 1))]
    (job.folder / "crystal.data").write_text("\n".join(lines) + "\n")
    configure(job, nearest=nearest, lo=None, hi=None, stop=None)
    computed = run(job, CRYSTAL.format(boundary=boundary), nearest, range(20, 101, 20))

    for step, lammps in computed.items():
        first, _ = bonded_pairs(job, step, lammps)
        assert np.array_equal(np.bincount(first, minlength=len(x)), lammps["coord"])
        csym = field(job, "csym", step, "csym", lammps)
        assert np.allclose(csym, lammps["centro"], rtol=0, atol=1e-10)
        assert np.array_equal(field(job, "cna", step, "structure", lammps), lammps["cna"])
    assert {each for lammps in computed.values() for each in lammps["cna"]} >= structures
    assert any((lammps["x"] < 0).any() for lammps in computed.values())


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"options": "{ cutoff = 0 }"}, "it needs the option 'cutoff', above 0"),
        ({"nearest": 7}, "'nearest' must be an even number from 2 to 32"),
    ],
)
def test_a_bad_option_is_found_before_the_job(job, keys, message):
    configure(job, **keys)
    assert message in job.command("ds", "run", "--", "touch", "started", status=1)
    assert not (job.folder / "started").exists()


def write_stray_atom(tap):
    tap.write(0, {"x": np.array([[0, 0, 0], [1, 0, 0], [-1e300, 1e15, 0]], "f8")})
    tap.write(1, {"x": np.zeros((0, 3))})


def test_a_stray_atom_and_an_empty_step(job):
    configure(job, paused=None, start=None)
    job.run(write_stray_atom, ranks=1)
    assert list(job.step("bonds", 0)["bonds"]) == [1, 1, 0]
    assert list(job.step("bonds", 0)["bonded"]) == [1, 0]
    assert list(job.step("cna", 0)["structure"]) == [OTHER] * 3
    assert len(job.step("csym", 1)["csym"]) == len(job.step("cna", 1)["structure"]) == 0


def write_bad_steps(tap):
    tap.write(0, {"x": np.full((2, 3), np.nan)})
    tap.write(1, {"x": np.zeros((514, 3))})
    tap.write(2, {"x": np.zeros((2, 3))}, {"period": [4.0, 0, 0]})


def test_steps_that_bonds_refuses(job):
    configure(job)
    said = job.run(write_bad_steps, ranks=1, status=1)
    for why in "is not finite", "more than 512 others", "at least three times as long":
        assert why in said
    assert not stored_steps(job, "bonds")
