"""The targets, and the results as Markdown and as SVG."""

import re
from dataclasses import dataclass
from statistics import geometric_mean

TARGET_MEGABYTES = 200
# Ratios to the fastest copy; the first pattern that matches holds.
TARGETS = {
    "box/columns/cells/1": 0.25,
    "box/columns/.*/10": 0.5,
    "box/interleaved/.*/10": 0.6,
    "box/.*|no-operator|statistics|ghosted-grid|tails": 1.0,
    "80-fields": 1.5,
}
FLOOR_TARGET = 1.15
PLAIN_TARGET = 1.1
YARDSTICK_TARGET = 1.15
OPERATOR_SPEEDUP_TARGET = 3.5


@dataclass
class Result:
    case: str
    megabytes: float
    threads: int
    kept: float
    blocked_ms: float
    memcpy_ms: float
    copy_ms: float  # The fastest of any kind.
    floor_ms: float
    plain_ms: float
    yardstick_ms: float | None

    @property
    def key(self) -> tuple[str, int, float]:
        return self.case, self.threads, self.megabytes

    @property
    def target(self) -> float | None:
        if self.megabytes != TARGET_MEGABYTES and self.case != "80-fields":
            return None
        return next((TARGETS[each] for each in TARGETS if re.fullmatch(each, self.case)), None)

    def ratio(self, rival_ms: float | None, target: float | None) -> str:
        """In bold if it misses its target."""
        if rival_ms is None:
            return ""
        text = f"{self.blocked_ms / rival_ms:.2f}"
        return f"**{text}**" if target and float(text) > target else text


def row(result: Result) -> str:
    cells = [
        f"{result.case:26}" + (f" on {result.threads} threads" if result.threads > 1 else ""),
        f"{result.megabytes:4g}",
        f"{100 * result.kept:5.1f}",
        f"{result.blocked_ms:6.2f}",
        f"{result.copy_ms:6.2f}",
        result.ratio(result.memcpy_ms, None),
        result.ratio(result.copy_ms, result.target),
        f"{result.target or '':4}",
        result.ratio(result.floor_ms, FLOOR_TARGET),
        result.ratio(result.plain_ms, PLAIN_TARGET),
        result.ratio(result.yardstick_ms, YARDSTICK_TARGET),
    ]
    return "| " + " | ".join(cells) + " |"


def tables(results: list[Result]) -> str:
    lines = [
        "| case | MB | kept, % | blocked, ms | copy, ms | to `memcpy` | to the copy | target "
        f"| to the floor ({FLOOR_TARGET}) | to plain C ({PLAIN_TARGET}) "
        f"| to yardstick ({YARDSTICK_TARGET}) |",
        "| --- " * 11 + "|",
        *map(row, results),
        "",
        "A ratio in bold misses its target.",
    ]
    if speedups := [
        result.plain_ms / result.blocked_ms
        for result in results
        if result.case.startswith("operator/") and result.threads == 1
    ]:
        lines.append(
            f"The {len(speedups)} operators are {geometric_mean(speedups):.2f} times as fast as "
            f"plain C, by geometric mean (target: {OPERATOR_SPEEDUP_TARGET})."
        )
    return "\n".join(lines) + "\n"


def plot(results: list[Result]) -> str:
    """A bar for each case at the targets' size, with its rivals as marks."""
    shown = [r for r in results if r.megabytes == TARGET_MEGABYTES and r.threads == 1] or results
    left, top, pitch, unit, widest = 190, 56, 17, 125, 5
    bottom = top + pitch * len(shown)

    def x(ratio: float) -> float:
        return round(left + unit * min(ratio, widest), 1)

    def bar(start: float, end: float, y: int) -> str:
        return f'<path d="M{start} {y}H{end}" stroke="#2b6cb0" stroke-width="11"/>'

    marks = {
        "plain C": '<circle cx="{}" cy="{}" r="3.5" fill="#dd6b20"/>',
        "memcpy": '<circle cx="{}" cy="{}" r="3.5" fill="#38a169"/>',
        "floor": '<circle cx="{}" cy="{}" r="3.5" fill="white" stroke="black"/>',
        "target": '<path d="M{} {}m0 -8v16" stroke="#c53030" stroke-width="2"/>',
    }
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{x(widest) + 30}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20">Time, as a ratio to a copy</text>',
        bar(left, left + 14, 16) + f'<text x="{left + 20}" y="20">ds_begin to ds_end</text>',
    ]
    for place, (name, mark) in enumerate(marks.items()):
        at = left + 170 + 100 * place
        parts.append(mark.format(at, 16) + f'<text x="{at + 10}" y="20">{name}</text>')
    for tick in range(widest + 1):
        parts.append(
            f'<path d="M{x(tick)} {top - 10}V{bottom}" stroke="#ccc"/>'
            f'<text x="{x(tick)}" y="{top - 14}" text-anchor="middle">'
            f"{'≥ ' * (tick == widest)}{tick}</text>"
        )
    for index, result in enumerate(shown):
        y = top + pitch * index
        parts.append(f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{result.case}</text>')
        parts.append(bar(left, x(result.blocked_ms / result.copy_ms), y))
        others = result.plain_ms, result.memcpy_ms, result.floor_ms
        rivals = [ms / result.copy_ms for ms in others]
        for mark, ratio in zip(marks.values(), [*rivals, result.target], strict=True):
            if ratio:
                parts.append(mark.format(x(ratio), y))
    return "\n".join([*parts, "</svg>\n"])
