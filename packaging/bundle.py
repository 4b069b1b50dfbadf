"""bundle.py WHEEL FOLDER: has auditwheel put the libraries that a wheel needs into it.

Their licences, and those of what was compiled in, go with them. These are taken from Debian.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The packages whose archives or headers are in our own programs.
COMPILED_IN = [
    "libclc-22",
    "libcli11-dev",
    "libfabric-dev",
    "libflatbuffers-dev",
    "libmlir-22-dev",
    "libtomlplusplus-dev",
    "libutfcpp-dev",
    "libxxhash-dev",
    "llvm-22-dev",
    "nlohmann-json3-dev",
]


def run(module: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", module, *arguments], check=True)


def add_licences(notes: Path) -> None:
    bundled = json.loads((notes / "sboms/auditwheel.cdx.json").read_text())["components"]
    names = {each["name"] for each in bundled if each["purl"].startswith("pkg:deb/")}
    licences = notes / "licenses"
    # Debian's notices refer to these for the full texts.
    shutil.copytree("/usr/share/common-licenses", licences / "common-licenses")
    for name in names.union(COMPILED_IN):
        shutil.copy(f"/usr/share/doc/{name}/copyright", licences / name)


def main(wheel: str, destination: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run("auditwheel", "repair", "--wheel-dir", folder, wheel)
        (repaired,) = Path(folder).glob("*.whl")
        run("wheel", "unpack", "--dest", folder, repaired)
        (notes,) = Path(folder).glob("*/*.dist-info")
        add_licences(notes)
        run("wheel", "pack", "--dest-dir", destination, notes.parent)


if __name__ == "__main__":
    main(*sys.argv[1:])
