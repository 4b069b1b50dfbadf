"""rank.py RANK STEP...: one of two ranks, which does what consumer/app.c does with no MPI."""

import sys

import dataservices as ds
import numpy as np

rank, *steps = map(int, sys.argv[1:])
with ds.Tap(rank=rank, ranks=2) as tap:
    stream = tap.open("atoms")
    for step in steps:
        atom = [("id", "i8"), ("x", "f8", 3), ("v", "f8", 3)]
        stream.write(step, np.fromfile(f"atoms.{rank}.{step}", atom))
