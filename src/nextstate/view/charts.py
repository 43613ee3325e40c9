"""The bars in a report's tables, the training curves, and the plot that `transfer` saves."""

import math
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate

_COLOURS = ("#2563eb", "#d9620a", "#0d9367", "#9333ea", "#c0245c", "#64748b")
_PLOT_WIDTH = 380
_VALUES_WIDTH = 170
_ROW_HEIGHT = 24
_LETTER_WIDTH = 8
_MOST_POINTS = 300
_FRAME = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 {width} {height}" width="{width}" role="group" '
    'aria-label="{title}" font-family="system-ui, sans-serif" font-size="12.5" fill="currentColor">{body}</svg>'
)
_RULE = Markup('<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="currentColor" opacity="{}"/>')
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>')
_INTERVAL = Markup(
    '<g fill="{colour}" stroke="{colour}"><path d="M{low:.1f} {y}H{high:.1f}" stroke-width="3" opacity=".5"/>'
    '<circle cx="{mean:.1f}" cy="{y}" r="4"/></g>'
)
_BAND = Markup('<polygon points="{}" fill="{}" opacity=".2"/>')
_LINE = Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>')


def interval_bar(mean: float, low: float, high: float, start: float = 0, end: float = 1) -> Markup:
    """Draws a mean with its interval, for a table's cell. It has no text, so it can shrink to any width."""

    def percent(value: float) -> str:
        return f"{100 * (value - start) / (end - start):.1f}%"

    zero = Markup('<line x1="{0}" x2="{0}" y2="14" class="zero"/>').format(percent(0)) if start < 0 else ""
    return Markup(
        '<svg class="bar" aria-hidden="true"><line x2="100%" y1="7" y2="7" class="axis"/>{}'
        '<line x1="{}" x2="{}" y1="7" y2="7" class="interval"/><circle cx="{}" cy="7" r="4"/></svg>'
    ).format(zero, percent(low), percent(high), percent(mean))


def shares_bar(counts: Mapping[str, int]) -> Markup:
    """Draws the parts of a whole side by side. Each name is a CSS class."""
    template = Markup('<span class="{}" style="flex:{}"></span>')
    parts = Markup().join(template.format(name, count) for name, count in counts.items() if count)
    return Markup('<span class="bar shares" aria-hidden="true">{}</span>').format(parts)


def agents_chart(agents: Mapping[str, Json]) -> Markup:
    """Draws each agent's score in each place with its interval, as a file that stands alone."""
    rows = []
    for agent, summary in agents.items():
        for place, results in summary["places"].items():
            if results["score"]:
                rows.append((f"{agent} · {place}", place, Estimate(**results["score"])))
    places = list(dict.fromkeys(place for _, place, _ in rows))
    height = _ROW_HEIGHT * (len(rows) + 1)
    left = max([250, *(_LETTER_WIDTH * len(label) for label, _, _ in rows)])
    width = left + _PLOT_WIDTH + _VALUES_WIDTH

    def x(value: float) -> float:
        return left + _PLOT_WIDTH * value

    parts = []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        parts.append(_RULE.format(x(tick), 0, x(tick), height - _ROW_HEIGHT, 0.15))
        parts.append(_TEXT.format(x(tick), height - 8, "middle", f"{tick:.0%}"))
    for index, (label, place, score) in enumerate(rows):
        y = _ROW_HEIGHT * (index + 0.5)
        colour = _COLOURS[places.index(place) % len(_COLOURS)]
        parts.append(_TEXT.format(left - 12, y + 4, "end", label))
        parts.append(_INTERVAL.format(colour=colour, y=y, low=x(score.low), high=x(score.high), mean=x(score.mean)))
        parts.append(_TEXT.format(width, y + 4, "end", str(score)))
    return _FRAME.format(width=width, height=height, title="Scores", body=Markup().join(parts))


def line_chart(title: str, points: Sequence[tuple[float, float]]) -> Markup:
    """Draws values against steps. A long series is cut into buckets, each drawn as its mean inside its range."""
    width, height = 340, 170
    left, right, bottom = 64, width - 8, height - 20
    values = [value for _, value in points]
    low, high = min(values), max(values)
    last_step = points[-1][0] or 1
    scale = (bottom - 24) / (high - low or 1)

    def coordinates(step: float, value: float) -> str:
        return f"{left + (right - left) * step / last_step:.1f},{bottom - scale * (value - low):.1f}"

    size = math.ceil(len(points) / _MOST_POINTS)
    buckets = [(points[start][0], values[start : start + size]) for start in range(0, len(points), size)]
    minima = [coordinates(step, min(bucket)) for step, bucket in buckets]
    maxima = [coordinates(step, max(bucket)) for step, bucket in buckets]
    means = [coordinates(step, sum(bucket) / len(bucket)) for step, bucket in buckets]
    parts = [
        _TEXT.format(left, 12, "start", title),
        _TEXT.format(left - 6, 28, "end", f"{high:.3g}"),
        _TEXT.format(left - 6, bottom, "end", f"{low:.3g}"),
        _TEXT.format(right, height - 4, "end", f"step {last_step:g}"),
        _RULE.format(left, bottom, right, bottom, 0.3),
        _BAND.format(" ".join(minima + maxima[::-1]), _COLOURS[0]),
        _LINE.format(" ".join(means), _COLOURS[0]),
    ]
    return _FRAME.format(width=width, height=height, title=title, body=Markup().join(parts))
