"""Stores a turbulent field within an error, beside SZ3 on its own. See docs/performance.md."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped, import-not-found, unused-ignore]
import hdf5plugin  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np


def turbulence(cells: int) -> Any:
    """With Kolmogorov's spectrum down to about 8 cells, and a range of 1."""
    waves = np.fft.fftfreq(cells) ** 2
    k = np.sqrt(waves[:, None, None] + waves[:, None] + np.fft.rfftfreq(cells) ** 2)
    noise = np.fft.rfftn(np.random.default_rng(1).normal(size=(cells,) * 3))
    field = np.fft.irfftn(noise * (k + 1 / cells) ** (-11 / 6) * np.exp(-((8 * k) ** 2)))
    return field / np.ptp(field)


def ours(program: Path, folder: Path, keys: str) -> Path:
    name = f"way{len(list(folder.glob('out/*')))}"
    (folder / "ds.toml").write_text(f"sync = false\n[service.{name}]\ninput = 'a'\n{keys}")
    command = [str(program), "apply", "-c", "ds.toml", "--service", name, "field.h5"]
    subprocess.check_output(command, cwd=folder)
    return folder / "out" / name / "step-00000000.h5"


def alone(folder: Path, field: Any, error: float) -> Path:
    with h5py.File(folder / "sz3.h5", "w") as file:
        file.create_dataset("T", data=field, chunks=field.shape, **hdf5plugin.SZ3(absolute=error))
    return folder / "sz3.h5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--cells", type=int, default=256, help="along each axis")
    options = parser.parse_args()
    os.environ["HDF5_PLUGIN_PATH"] = hdf5plugin.PLUGIN_PATH
    program, field = options.build.resolve() / "bin/ds", turbulence(options.cells)
    print("| error | way | ratio | s |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory(dir=options.build) as name:
        folder = Path(name)
        with h5py.File(folder / "field.h5", "w") as file:
            file["T"] = field
        for error in 1e-3, 1e-5:
            ways = {
                "SZ3 alone": "",
                "sz3": f"compression.T = {{ codec = 'sz3', error = {error} }}",
                "zfp": f"compression.T = {{ codec = 'zfp', error = {error} }}",
                "`std:quantize` and zstd": "operators = ['std:quantize']\ncompression = 'zstd'\n"
                f"bind = {{ value = 'T' }}\nparams = {{ error = {error} }}",
            }
            for way, keys in ways.items():
                began = time.perf_counter()
                path = ours(program, folder, keys) if keys else alone(folder, field, error)
                seconds = time.perf_counter() - began
                with h5py.File(path) as file:
                    if not np.abs(file["T"][...] - field).max() <= error:
                        raise SystemExit(f"{way} broke the bound of {error}")
                ratio = field.nbytes / path.stat().st_size
                print(f"| {error} | {way} | {ratio:.1f} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
