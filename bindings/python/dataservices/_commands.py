"""A wheel's commands, each of which becomes the program of its name."""

import os
import signal
import sys
from pathlib import Path

from ._native import installed


def main() -> None:
    program = installed(f"bin/{Path(sys.argv[0]).name}")
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
