"""Learns the main patterns of a running simulation's temperature, a step at a time.

It keeps a truncated singular value decomposition of the steps so far. Each new step is first
described by the patterns that are known, so the error shows when something new happens.
"""

from typing import Any

import dataservices as ds
import numpy as np

MOST_PATTERNS = 6


class Learner:
    def __init__(self) -> None:
        self.patterns: Any = None
        self.weights: Any = None
        self.seen = 0

    def __call__(self, step: ds.Step) -> tuple[dict[str, Any], dict[str, Any]]:
        field = step["T"]
        sample = field.ravel()
        if self.patterns is None:
            self.patterns, self.weights = np.empty((0, sample.size)), np.empty(0)
        unexplained = sample - (self.patterns @ sample) @ self.patterns
        error = np.linalg.norm(unexplained) / np.linalg.norm(sample)

        known = np.vstack([self.weights[:, None] * self.patterns, sample])
        _, weights, patterns = np.linalg.svd(known, full_matrices=False)
        self.weights, self.patterns = weights[:MOST_PATTERNS], patterns[:MOST_PATTERNS]
        self.seen += 1
        return {"weights": ds.Array(self.weights)}, {"error": error, "seen": self.seen}


ds.run_stage(Learner())
