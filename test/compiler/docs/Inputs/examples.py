import pathlib
import re
import subprocess
import sys

import h5py
import numpy

root = pathlib.Path(sys.argv[1])
# The tutorial's python3 must be one that has h5py.
shell = f'python3() {{ "{sys.executable}" "$@"; }}\n'

for page in "tutorial", "language", "grids", "scheduling", "safety", "stdlib", "dsc", "dialect":
    text = (root / "docs" / f"{page}.md").read_text()
    for kind, code in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if kind == "c" and not re.search(r"\bds_\w+\(", code):
            named = re.match(r"// (\w+\.ds)\n", code)
            path = pathlib.Path(named[1] if named else "example.ds")
            path.write_text(code)
            emit = [] if page == "scheduling" else ["--emit=obj"]
            result = subprocess.run(["dsc", path, *emit], capture_output=True, check=False)
            assert (result.returncode, result.stderr) == (0, b""), (page, result.stderr)
        elif kind == "mlir":
            subprocess.run(["ds-opt", "--ds-fuse"], input=code, text=True, check=True)
        elif kind == "sh" and "./app" not in code:
            subprocess.run(["bash", "-ec", shell + code], check=True)

(front_page,) = re.findall(r"^```c\n(.*?)^```$", (root / "README.md").read_text(), re.M | re.S)
pathlib.Path("readme.ds").write_text(front_page)
subprocess.run(["dsc", "readme.ds", "--against", "atoms0.h5"], check=True)

with h5py.File("atoms1.h5") as before, h5py.File("out/hottest/step-00000002.h5") as after:
    expected = numpy.quantile((before["v"][:] ** 2).sum(axis=1) / 2, 0.99)
    assert abs(after["ds/operators/hottest/params/cut"][()] / expected - 1) < 0.01

listed = set(re.findall(r"^\| `std:(\w+)`", (root / "docs/stdlib.md").read_text(), re.MULTILINE))
assert listed == {path.stem for path in (root / "stdlib").glob("*.ds")}
