"""An operator means the same however an editor saved it."""

import pathlib
import subprocess

MAIN = """#include "my lib/half.h"
// café
input { double x; }
param double cut = 1.0;
record {
  if (HALF(input.x) > cut) emit();
}
"""
HEADER = "#pragma once\n#define HALF(x) \\\n  ((x) / 2)\n"


def dsc(main, header=None):
    folder = pathlib.Path("a folder")
    (folder / "my lib").mkdir(parents=True, exist_ok=True)
    (folder / "my lib/half.h").write_bytes(header or HEADER.encode())
    (folder / "op.ds").write_bytes(main)
    return subprocess.run(
        ["dsc", folder / "op.ds", "--emit=ast"], capture_output=True, encoding="utf-8", check=False
    )


expected = dsc(MAIN.encode()).stdout
assert "call emit" in expected
for save in [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("latin-1"),
    lambda text: text.replace("  ", "\t").encode(),
    lambda text: text.rstrip().encode(),
    lambda text: text.replace("1.0", "1").encode(),
]:
    result = dsc(save(MAIN), save(HEADER))
    assert (result.stdout, result.stderr) == (expected, ""), result
    result = dsc(save(MAIN.replace("emit", "emitt")), save(HEADER))
    assert "op.ds:6:" in result.stderr and "did you mean 'emit'" in result.stderr, result

for data, message in [
    (MAIN.replace('"', "\u201c").encode(), "1:2: error: this is a smart quote (U+201C)"),
    (MAIN.replace("cut =", "cut\xa0=").encode(), "4:17: error: this is a no-break space"),
    (MAIN.replace("cut =", "cut\xa0=").encode("latin-1"), "4:17: error: this is a no-break space"),
    (MAIN.replace("1.0", "\u22121").encode(), "4:20: error: this is a minus sign (U+2212)"),
    (MAIN.encode("utf-16"), "this file is UTF-16; save it as UTF-8"),
    (MAIN.replace("half.h", "gone.h").encode(), "my lib/gone.h': No such file"),
    (b"", "an operator needs a body"),
]:
    result = dsc(data)
    assert result.returncode == 1 and message in result.stderr, result
