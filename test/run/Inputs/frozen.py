"""What the frozen folders in formats/ were given. Since they never change, nor may this."""

import numpy as np
from dataservices import Array
from harness import Patch, joined

GRID = np.arange(24, dtype="f4").reshape(4, 6)


def records(rank, step):
    count = 3 + rank
    return {
        "id": np.arange(count, dtype="i8") + 100 * rank,
        "v": np.arange(count * 3.0).reshape(count, 3) * (step + 1) + rank,
    }


def write_step(tap, step, shift=0):
    """A `shift` gives it another step's values, to tell a restart's steps from the first run's."""
    others = {
        "T": Patch(GRID + step + shift, np.s_[:, 3 * tap.rank : 3 * tap.rank + 3], 1),
        "seed": Array(np.arange(2 + tap.rank, dtype="u2")),
    }
    attributes = {"time": step / 4, "code": b"fixture"}
    tap.write(step, records(tap.rank, step + shift) | others, attributes)


def whole(step):
    others = {"T": GRID + step, "seed": np.array([0, 1, 0, 1, 2], "u2")}
    return joined([records(0, step), records(1, step)]) | others
