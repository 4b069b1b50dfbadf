"""The pipeline, the three situations that it is put in, and what is recorded of a run."""

from dataclasses import dataclass
from pathlib import Path

STAGES = ["helper", "bonds", "csym"]
STEPS, RECORDS, PERIOD_SECONDS = 100, 20_000, 0.1
# From this step on, `bonds` takes longer than its first workers can keep up with.
CHANGE_STEP = 20
LIGHT_SECONDS = {"helper": 0.02, "bonds": 0.1, "csym": 0.04}
# A stage's goal is its longest wait, and this for its files and its queue.
SLACK_SECONDS = 0.05

Workers = dict[str, int]


@dataclass
class Situation:
    name: str
    title: str
    helpers: int
    spares: int
    heavy_seconds: float
    # Where the workers that `bonds` gains should come from.
    source: str
    offline: tuple[str, ...] = ()

    @property
    def workers(self) -> Workers:
        return {"helper": self.helpers, "bonds": 2, "csym": 1}

    @property
    def pool(self) -> int:
        return sum(self.workers.values()) + self.spares

    def seconds(self, stage: str) -> list[float]:
        light = LIGHT_SECONDS[stage]
        return [light, self.heavy_seconds if stage == "bonds" else light]

    def goal_of(self, stage: str) -> float:
        return max(self.seconds(stage)) + SLACK_SECONDS

    @property
    def goal(self) -> float:
        return sum(map(self.goal_of, STAGES))

    def configuration(self, plugin: Path, managed: bool) -> str:
        # With little room and no spilling, whatever held the tap up would show in its calls.
        text = f"""sync = false
            tap = {{ buffer = "1MiB", when_full = "wait" }}
            pipeline = {{ workers = {self.pool}, manage = {str(managed).lower()} }}
            """
        for digit, (source, stage) in enumerate(zip(["atoms", *STAGES], STAGES), 1):
            text += f"""[service.{stage}]
                input = "{source}"
                plugin = "{plugin}"
                options.digit = {digit}
                options.change_step = {CHANGE_STEP}
                options.seconds = {self.seconds(stage)}
                workers = {self.workers[stage]}
                latency = "{1e3 * self.goal_of(stage):.0f}ms"
                essential = {str(stage == "helper").lower()}
                """
        return text


SITUATIONS = [
    Situation("neighbour", "Workers taken from a neighbour", 4, 0, 0.3, "helper"),
    Situation("spares", "Spare workers used", 1, 4, 0.4, "spares"),
    Situation("offline", "A stage taken offline", 1, 4, 0.8, "spares", ("bonds", "csym")),
]


@dataclass
class Step:
    began: float
    blocked: float
    # Until the last stage that did it during the run, which is `reached`.
    latency: float
    reached: str


@dataclass
class Trade:
    time: float
    workers: Workers
    why: str


@dataclass
class Run:
    """Times are in seconds, from the first step's output."""

    steps: list[Step]
    trades: list[Trade]
    recovery_seconds: float = 0

    @property
    def owed(self) -> int:
        return sum(step.reached != STAGES[-1] for step in self.steps)


@dataclass
class Comparison:
    situation: Situation
    managed: Run
    unmanaged: Run
