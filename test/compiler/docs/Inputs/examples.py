import pathlib
import re
import subprocess
import sys

root = pathlib.Path(sys.argv[1])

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

listed = set(re.findall(r"^\| `std:(\w+)`", (root / "docs/stdlib.md").read_text(), re.MULTILINE))
assert listed == {path.stem for path in (root / "stdlib").glob("*.ds")}
