"""Times kernels beside their rivals, and writes a table and a plot. See docs/performance.md."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from report import Result, plot, row, tables


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout)
    return done.stdout


def sizes_of(case: str, fixed_bytes: int, chosen: list[float] | None) -> list[float]:
    if fixed_bytes:
        return [fixed_bytes / 1e6]
    return chosen or ([200] if case.startswith("operator/") else [40, 200, 2000])


def measure(build: Path, case: str, megabytes: float, threads: int) -> Result:
    program = build / "bin/bench-kernels"
    # Three services may each keep everything.
    memory = f"'{round(4 * megabytes) + 1024}MiB'"
    settings = f"sync = false\n[staging]\nmemory = {memory}\n[tap]\nbuffer = {memory}\n"
    settings += f"threads = {threads}\n"
    with tempfile.TemporaryDirectory(dir=build) as folder:
        config = Path(folder, "ds.toml")
        config.write_text(settings + output_of(program, "services", case))
        printed = output_of(
            build / "bin/ds", "run", "-c", config, "--", program, "time", case, str(megabytes)
        )
    line = next(line for line in printed.splitlines() if line.startswith("result "))
    kept, blocked, *rivals = map(float, line.split()[1:])
    copies, (floor, plain, *yardsticks) = rivals[:3], rivals[3:]
    times = blocked, min(copies[:2]), min(copies), floor, plain, min(yardsticks, default=None)
    return Result(case, megabytes, threads, kept, *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--megabytes", type=float, nargs="+", help="default: 40 200 2000")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--add", action="store_true", help="keep earlier runs' other results")
    options = parser.parse_intermixed_args()
    build = options.build.resolve()

    saved = build / "bench/kernels.json"
    results = []
    if options.add and saved.exists():
        results = [Result(**each) for each in json.loads(saved.read_text())]
    listed = dict(map(str.split, output_of(build / "bin/bench-kernels", "list").splitlines()))
    cases = [case for case in listed if re.search(options.pattern, case)]
    if not cases:
        parser.error("the cases are " + ", ".join(listed))
    for case in cases:
        for megabytes in sizes_of(case, int(listed[case]), options.megabytes):
            result = measure(build, case, megabytes, options.threads)
            print(row(result), flush=True)
            results = [each for each in results if each.key != result.key] + [result]
            saved.write_text(json.dumps([asdict(each) for each in results], indent=1))

    results.sort(key=lambda result: (list(listed).index(result.case), result.key))
    saved.with_suffix(".md").write_text(tables(results))
    saved.with_suffix(".svg").write_text(plot(results))
    print(f"Wrote {saved.with_suffix('.md')} and {saved.with_suffix('.svg')}")


if __name__ == "__main__":
    main()
