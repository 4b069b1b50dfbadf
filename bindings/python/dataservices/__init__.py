"""Data Services: write steps, run operators on arrays, read output and steer a job."""

from ._fields import Array, Grid
from ._native import Error, prefix
from ._operators import Chain, Result, compile
from ._reading import Reader, Step
from ._stage import run_stage
from ._steering import Job
from ._writing import Stream, Tap

__version__ = "0.1.0"
__all__ = [
    "Array",
    "Chain",
    "Error",
    "Grid",
    "Job",
    "Reader",
    "Result",
    "Step",
    "Stream",
    "Tap",
    "compile",
    "prefix",
    "run_stage",
]
