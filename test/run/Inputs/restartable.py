"""A simulation that goes on from its newest checkpoint: restartable.py RANKS STEPS.

Its results do not depend on the number of ranks. As under MPI, the loss of one ends the others.
"""

import os
import signal
import sys
import time
from pathlib import Path

import dataservices as ds
import numpy as np
from harness import wait_until

COUNT, CHECKPOINT_EVERY, STEERED_AT = 1500, 5, 8


def initial():
    random = np.random.default_rng(1)
    x, v = random.random((COUNT, 3)), random.normal(size=(COUNT, 3))
    return {"id": np.arange(COUNT), "x": x, "v": v}


def advance(state):
    v = state["v"] * 1.05 + (0.5 - state["x"]) / 8
    return {"id": state["id"], "x": (state["x"] + v / 16) % 1, "v": v}


def states(steps):
    state = initial()
    for _ in range(steps):
        state = advance(state)
        yield state


def simulate(rank, ranks, state, steps):
    Path(f"pid.{os.getpid()}").touch()
    state = {name: np.array_split(values, ranks)[rank] for name, values in state.items()}
    with ds.Tap(rank=rank, ranks=ranks) as tap:
        particles, checkpoint = tap.open("particles"), tap.open("checkpoint")
        for step in steps:
            if step == STEERED_AT:
                Path(f"arrived.{rank}").touch()
                if len(list(Path().glob("arrived.*"))) >= ranks:
                    Path("steer.0").write_text(str(os.getpid()))
                wait_until(Path("steer.go").exists, "the commands")
            state = advance(state)
            particles.write(step, state)
            if step % CHECKPOINT_EVERY == 0:
                checkpoint.write(step, state)
            with open("ticks", "a") as ticks:
                ticks.write("." * (rank == 0))
            time.sleep(0.025)  # Its computing, which gives faults somewhere to land.


def launch(ranks, end):
    newest = ds.Reader("out", "checkpoint").newest()
    state = {name: newest[name] for name in newest} if newest else initial()
    children = set()
    for rank in range(ranks):
        if not (pid := os.fork()):
            simulate(rank, ranks, state, range(newest.number + 1 if newest else 0, end))
            os._exit(0)
        children.add(pid)
    failed = False
    while children:
        pid, status = os.wait()
        children.remove(pid)
        failed |= status != 0
        for other in children if failed else ():
            os.kill(other, signal.SIGKILL)
    return int(failed)


if __name__ == "__main__":
    sys.exit(launch(*map(int, sys.argv[1:])))
