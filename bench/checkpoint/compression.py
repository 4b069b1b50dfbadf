"""Compresses the heat solver's field in each way that a service can. See docs/performance.md."""

import argparse
import subprocess
import tempfile
from pathlib import Path

BIND = "bind = { value = 'T' }"
ROUNDINGS = {
    "nothing": "",
    "`std:to_float`": f"operators = ['std:to_float']\n{BIND}",
    "`std:to_half`": f"operators = ['std:to_half']\n{BIND}",
    **{
        f"`std:quantize`, `error = {error}`": (
            f"operators = ['std:quantize']\n{BIND}\nparams = {{ error = {error} }}"
        )
        for error in (0.0001, 0.01, 1)
    },
}
COMPRESSIONS = ("none", "deflate", "zstd")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--cells", type=int, default=128, help="along each axis")
    parser.add_argument("--step", type=int, default=200)
    options = parser.parse_args()
    programs = options.build.resolve() / "bin"
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        Path(folder, "ds.toml").write_text(
            "sync = false\n"
            + "".join(
                f"[service.{compression}{number}]\ninput = 'heat'\n"
                f"compression = '{compression}'\n{rounding}\n"
                for number, rounding in enumerate(ROUNDINGS.values())
                for compression in COMPRESSIONS
            )
        )
        heat = [programs / "heat", *map(str, (options.cells, options.step, options.step))]
        subprocess.check_output(
            [programs / "ds", "run", "--", "mpiexec", "-n", "2", *heat], cwd=folder
        )
        print("| in front |", " | ".join(COMPRESSIONS), "|\n" + "| --- " * 4 + "|")
        for number, name in enumerate(ROUNDINGS):
            files = (f"out/{each}{number}/step-{options.step:08}.h5" for each in COMPRESSIONS)
            ratios = (8 * options.cells**3 / Path(folder, file).stat().st_size for file in files)
            print(f"| {name} |", " | ".join(f"{ratio:.1f}" for ratio in ratios), "|")


if __name__ == "__main__":
    main()
