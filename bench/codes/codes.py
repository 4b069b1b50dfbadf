"""Times whole runs of LAMMPS and WarpX: with no output, with their own diagnostics, and with ours.

See docs/performance.md. Usage: codes.py BUILD-FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import h5py  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ROUNDS = 3


@dataclass
class Code:
    title: str
    files: dict[str, str]
    commands: dict[str, list[str]]  # By "none", "own" and "ours".
    check: Callable[[Path, Path], bool]  # It is given the folders of the last two.


FAST = """
input { double v[3]; }
record {
  if (input.v[0] * input.v[0] + input.v[1] * input.v[1] + input.v[2] * input.v[2] > 12) emit();
}
"""
LAMMPS_SERVICES = """
sync = false
[service.fast]
input = "atoms"
operators = ["fast.ds"]
[service.profile]
input = "atoms"
binning = { by = { field = "x[1]", bins = 100 }, mean = "v[0]" }
window.steps = 100
"""
LAMMPS_DIAGNOSTICS = """
variable    square atom vx*vx+vy*vy+vz*vz
dump        fast all custom 5 diags/fast.*.txt id x y z vx vy vz
dump_modify fast thresh v_square > 12 format float %.17g
compute     layers all chunk/atom bin/1d y lower 0.01 units reduced
fix         profile all ave/chunk 5 20 100 layers vx file diags/profile.txt format " %.17g"
"""


def check_lammps(own: Path, ours: Path) -> bool:
    atoms = np.loadtxt(own / "diags/fast.300.txt", skiprows=9)
    layers = np.loadtxt((own / "diags/profile.txt").read_text().splitlines()[-100:])
    fast, profile = (h5py.File(ours / f"out/{s}/step-00000300.h5") for s in ("fast", "profile"))
    found = np.column_stack([fast[name] for name in ("id", "x", "v")])
    # LAMMPS's own diagnostics round its positions, so the two runs drift apart.
    return np.allclose(found, atoms, 0, 1e-6) and np.allclose(profile["v_0_mean"], layers[:, 3])


def lammps() -> Code:
    script = (EXAMPLES / "melt/in.melt").read_text()
    flags = ["-var", "cells", "24", "-var", "steps", "300", "-log", "none", "-screen", "none"]
    ours = ["ds", "run", "--", "ds-lammps", "--every", "5", "--values", "id,x,v"]
    return Code(
        "LAMMPS",
        {
            "in.plain": script,
            "in.own": script.replace("\nrun ", LAMMPS_DIAGNOSTICS + "run "),
            "ds.toml": LAMMPS_SERVICES,
            "fast.ds": FAST,
        },
        {
            "none": ["lmp", "-in", "in.plain", *flags],
            "own": ["lmp", "-in", "in.own", *flags],
            "ours": [*ours, "-in", "in.plain", *flags],
        },
        check_lammps,
    )


WARPX_SERVICES = """
sync = false
[service.beam]
input = "warpx"
group = "electrons"
operators = ["forward.ds"]
"""


def check_warpx(own: Path, ours: Path) -> bool:
    theirs = h5py.File(own / "diags/diag/openpmd_000300.h5")["data/300/particles/electrons"]
    kept = h5py.File(ours / "out/beam/step-00000300.h5")["electrons"]
    return len(kept["id"]) > 0 and all(
        np.array_equal(kept[name], theirs[name]) for name in ("id", "position/z", "weighting")
    )


def warpx(build: Path) -> Code:
    command = [str(build / "warpx/bin/warpx.3d"), "wakefield.in", "max_step=300"]
    output = ["diag.intervals=5", "diag.species=electrons", "diag.fields_to_plot=none"]
    own = [
        "diag.openpmd_backend=h5",
        "diag.electrons.plot_filter_function(t,x,y,z,ux,uy,uz)=uz>0.1",
    ]
    engine = ["OPENPMD_ADIOS2_PRETEND_ENGINE=bp5", f"ADIOS2_PLUGIN_PATH={build / 'lib'}"]
    files = {
        name: (EXAMPLES / "warpx" / name).read_text() for name in ("wakefield.in", "forward.ds")
    }
    return Code(
        "WarpX",
        files | {"ds.toml": WARPX_SERVICES},
        {
            "none": [*command, "diagnostics.enable=0"],
            "own": [*command, *output, *own],
            "ours": ["ds", "run", "--", "env", *engine, *command, *output],
        },
        check_warpx,
    )


def seconds_for(code: Code, way: str, folder: Path) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "diags").mkdir(parents=True)
    for name, text in code.files.items():
        (folder / name).write_text(text)
    start = time.perf_counter()
    done = subprocess.run(code.commands[way], cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start


def megabytes_in(folder: Path) -> float:
    files = (path for name in ("diags", "out") for path in (folder / name).rglob("*"))
    return sum(path.stat().st_size for path in files if path.is_file()) / 1e6


def main(build: Path) -> None:
    os.environ["PATH"] = f"{build / 'bin'}{os.pathsep}{os.environ['PATH']}"
    print("| code | no output, s | its own, s | ours, s | its own, MB | ours, MB |")
    print("| --- " * 6 + "|")
    for code in lammps(), warpx(build):
        with tempfile.TemporaryDirectory(dir=build) as name:
            folder = Path(name)
            rounds = [
                [seconds_for(code, way, folder / way) for way in code.commands]
                for _ in range(ROUNDS)
            ]
            if not code.check(folder / "own", folder / "ours"):
                sys.exit(f"{code.title}: the results differ")
            figures = [
                *map(median, zip(*rounds)),
                *(megabytes_in(folder / w) for w in ("own", "ours")),
            ]
        print(
            f"| {code.title} | " + " | ".join(f"{each:.1f}" for each in figures) + " |", flush=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
