"""Fails if a file includes a header of a folder that comes after its own in cmake/Layers.cmake."""

import re
import subprocess
import sys
from pathlib import Path


def main() -> int:
    listed = re.findall(r"set\(DS_LAYERS([^)]*)\)", Path("cmake/Layers.cmake").read_text())
    layers: list[str] = listed[0].split()

    def depth(path: str) -> int:
        return next((i for i, layer in enumerate(layers) if path.startswith(layer + "/")), -1)

    tops = sorted({layer.split("/")[0] for layer in layers})
    faults = []
    for path in subprocess.check_output(["git", "ls-files", *tops], text=True).splitlines():
        if depth(path) < 0:
            faults.append(f"{path}: its folder is not in cmake/Layers.cmake")
        elif path.endswith((".c", ".cpp", ".h", ".td")):
            for header in re.findall(r'^#?include "(.*)"', Path(path).read_text(), re.M):
                if depth(header) > depth(path) or header.startswith(("test/", "bench/")):
                    faults.append(f"{path}: may not include {header}")
    print(*faults, sep="\n", end="\n" if faults else "")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
