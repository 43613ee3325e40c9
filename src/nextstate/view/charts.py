"""Charts as SVG. They carry their own style, so each also stands alone as a file."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from nextstate.core.types import Json

_COLOURS = ("#2563eb", "#d9620a", "#0d9367", "#9333ea", "#c0245c", "#64748b")
_PLOT_WIDTH = 380
_VALUES_WIDTH = 170
_ROW_HEIGHT = 24
_LETTER_WIDTH = 8
_LONGEST_LABEL = 48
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


class Bar(NamedTuple):
    label: str
    mean: float
    low: float
    high: float
    series: str = ""
    link: str = ""


def interval_chart(title: str, bars: Sequence[Bar], *, signed: bool = False) -> Markup:
    """Draws each bar as a mean with its interval. The axis runs from 0 to 1, or around 0 if `signed`."""
    largest = max([0.1, *(abs(end) for bar in bars for end in (bar.low, bar.high))])
    start, end = (-largest, largest) if signed else (0, 1)
    series = list(dict.fromkeys(bar.series for bar in bars))
    height = _ROW_HEIGHT * (len(bars) + 1)
    labels = [" · ".join(filter(None, (_shortened(bar.label), bar.series))) for bar in bars]
    left = max([250, *(_LETTER_WIDTH * len(label) for label in labels)])
    width = left + _PLOT_WIDTH + _VALUES_WIDTH

    def x(value: float) -> float:
        return left + _PLOT_WIDTH * (value - start) / (end - start)

    def as_text(value: float) -> str:
        return f"{100 * value:+.0f}" if signed else f"{value:.0%}"

    parts = []
    for quarter in range(5):
        tick = start + (end - start) * quarter / 4
        opacity = 0.6 if signed and abs(tick) < 1e-9 else 0.15
        parts.append(_RULE.format(x(tick), 0, x(tick), height - _ROW_HEIGHT, opacity))
        parts.append(_TEXT.format(x(tick), height - 8, "middle", as_text(tick)))
    for index, (bar, label) in enumerate(zip(bars, labels, strict=True)):
        y = _ROW_HEIGHT * (index + 0.5)
        colour = _COLOURS[series.index(bar.series) % len(_COLOURS)]
        row = Markup("<title>{}</title>").format(bar.label) + _TEXT.format(left - 12, y + 4, "end", label)
        row += _INTERVAL.format(colour=colour, y=y, low=x(bar.low), high=x(bar.high), mean=x(bar.mean))
        row += _TEXT.format(width, y + 4, "end", f"{as_text(bar.mean)} ({as_text(bar.low)} to {as_text(bar.high)})")
        parts.append(
            Markup('<a href="{}">{}</a>').format(bar.link, row) if bar.link else Markup("<g>{}</g>").format(row)
        )
    return _FRAME.format(width=width, height=height, title=title, body=Markup().join(parts))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def agents_chart(agents: Mapping[str, Json], link: Callable[[str, str], str] = lambda agent, place: "") -> Markup:
    bars = []
    for agent, summary in agents.items():
        for place, results in summary["places"].items():
            if results["score"]:
                bars.append(Bar(agent, **results["score"], series=place, link=link(agent, place)))
    return interval_chart("Scores", bars)


def line_chart(title: str, points: Sequence[tuple[float, float]]) -> Markup:
    """Draws values against steps. A long series is cut into buckets, each drawn as its mean inside its range."""
    width, height = 370, 170
    left, right, bottom = 52, width - 8, height - 20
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
