"""A wheel's commands, each of which becomes the program of its name."""

import os
import signal
import sys
from pathlib import Path

from ._native import Error, installed


def main() -> None:
    name = Path(sys.argv[0]).name
    try:
        program = installed(f"bin/{name}")
    except Error as error:
        sys.exit(f"{name}: error: {error}")
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
