"""Particles on springs, written from NumPy's arrays, with no copy."""

import dataservices as ds
import numpy as np

COUNT, DT = 1000, 0.125

with ds.Tap() as tap:
    atoms = tap.open("atoms")
    place = np.arange(1, COUNT + 1, dtype="i4")
    mass = 1 + place[:, None] % 2
    x, v = np.zeros((2, COUNT, 3))
    x[:, 0], x[:, 1], v[:, 2] = place / COUNT, 0.25, 0.5

    for step in range(1, 11):
        v -= DT * x / mass
        x += DT * v
        atoms.write(step, {"id": tap.rank * COUNT + place, "x": x, "v": v}, {"time": step * DT})
