"""Each step's latency as SVG, with a panel for each situation."""

import math
from collections.abc import Iterator
from itertools import groupby

from situations import STAGES, Comparison, Run, Workers

LEFT, WIDTH, HEIGHT, HEAD, PITCH = 64, 680, 170, 84, 244
TICKS = (0.01, 0.1, 1, 10, 100)
MANAGED, UNMANAGED = "#2b6cb0", "#dd6b20"
GOAL = 'stroke="#c53030" stroke-width="1.5" stroke-dasharray="6 4"'
TRADE = 'stroke="#2f855a"'
GRID = 'stroke="#ddd"'


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{words}</text>'


def line(x: float, y: float, across: float, down: float, style: str) -> str:
    return f'<path d="M{x:.1f} {y:.1f}l{across} {down}" {style}/>'


def dot(x: float, y: float, colour: str, whole: bool = True) -> str:
    fill = colour if whole else "white"
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.2" stroke="{colour}" fill="{fill}"/>'


def change(before: Workers, after: Workers) -> str:
    return ", ".join(
        f"{stage} {before[stage]} → {after[stage] or 'offline'}"
        for stage in STAGES
        if before[stage] != after[stage]
    )


def trade_labels(first: Workers, run: Run) -> Iterator[tuple[float, str]]:
    """One label for the trades that move workers, and one for those that take stages offline."""
    before = first
    for _, group in groupby(run.trades, lambda trade: all(trade.workers.values())):
        last = list(group)[-1]
        yield last.time, change(before, last.workers)
        before = last.workers


def panel(comparison: Comparison, top: int, seconds: int) -> Iterator[str]:
    situation, bottom = comparison.situation, top + HEIGHT

    def x(time: float) -> float:
        return LEFT + WIDTH * min(time / seconds, 1)

    def y(latency: float) -> float:
        share = math.log(max(latency / TICKS[0], 1), TICKS[-1] / TICKS[0])
        return bottom - HEIGHT * min(share, 1)

    yield text(LEFT, top - 10, situation.title, 'font-weight="bold"')
    start = ", ".join(f"{stage} {count}" for stage, count in situation.workers.items())
    yield text(
        LEFT + WIDTH, top - 10, f"at first: {start}, spare {situation.spares}", 'text-anchor="end"'
    )
    for tick in TICKS:
        yield line(LEFT, y(tick), WIDTH, 0, GRID)
        yield text(LEFT - 6, y(tick) + 4, f"{tick} s", 'text-anchor="end"')
    for second in range(seconds + 1):
        yield line(x(second), bottom, 0, 4, GRID)
        yield text(x(second), bottom + 16, str(second), 'text-anchor="middle"')
    yield text(LEFT + WIDTH / 2, bottom + 32, "when the step was output, s", 'text-anchor="middle"')
    yield line(LEFT, y(situation.goal), WIDTH, 0, GOAL)
    for trade in comparison.managed.trades:
        yield line(x(trade.time), top, 0, HEIGHT, TRADE)
    for place, (time, label) in enumerate(trade_labels(situation.workers, comparison.managed)):
        yield text(x(time) + 5, top + 14 * (place + 1), label, 'fill="#2f855a"')
    for run, colour in (comparison.unmanaged, UNMANAGED), (comparison.managed, MANAGED):
        for step in run.steps:
            yield dot(x(step.began), y(step.latency), colour, step.reached == STAGES[-1])


def plot(comparisons: list[Comparison]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 20}" '
        f'height="{HEAD + PITCH * len(comparisons) - 30}" font-family="sans-serif" font-size="12">'
        '<rect width="100%" height="100%" fill="white"/>',
        text(8, 20, "End-to-end latency. The stages are stand-ins: they wait rather than compute."),
        dot(12, 40, UNMANAGED) + text(20, 44, "unmanaged"),
        dot(112, 40, MANAGED) + text(120, 44, "managed"),
        dot(200, 40, MANAGED, False) + text(208, 44, "managed, with the rest left to ds recover"),
        line(480, 40, 20, 0, GOAL) + text(506, 44, "goal"),
        line(560, 33, 0, 14, TRADE) + text(567, 44, "a trade of workers"),
    ]
    seconds = round(max(each.managed.steps[-1].began for each in comparisons))
    for index, comparison in enumerate(comparisons):
        parts += panel(comparison, HEAD + PITCH * index, seconds)
    return "\n".join([*parts, "</svg>\n"])
