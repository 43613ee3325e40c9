"""Charts as SVG. They carry their own style, so each also stands alone as a file."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from nextstate.core.types import Json

_COLOURS = ("#2563eb", "#d9620a", "#0d9367", "#9333ea", "#c0245c", "#64748b")
_PLOT, _VALUES, _ROW, _LETTER = 380, 170, 24, 8
_LONGEST_LABEL = 48
_MOST_POINTS = 300
_FRAME = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 {width} {height}" width="{width}" role="group" '
    'aria-label="{title}" font-family="system-ui, sans-serif" font-size="12.5" fill="currentColor">{body}</svg>'
)
_RULE = Markup('<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="currentColor" opacity="{}"/>')
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>')


class Bar(NamedTuple):
    label: str
    mean: float
    low: float
    high: float
    series: str = ""
    link: str = ""


def interval_chart(title: str, bars: Sequence[Bar], *, signed: bool = False) -> Markup:
    """Shares from 0 to 1, or else differences around 0."""
    reach = max([0.1, *(abs(end) for bar in bars for end in (bar.low, bar.high))])
    start, end = (-reach, reach) if signed else (0, 1)
    series, height = [*dict.fromkeys(bar.series for bar in bars)], _ROW * (len(bars) + 1)
    labels = [" · ".join(filter(None, (_shortened(bar.label), bar.series))) for bar in bars]
    left = max([250, *(_LETTER * len(label) for label in labels)])
    width = left + _PLOT + _VALUES

    def x(value: float) -> float:
        return left + _PLOT * (value - start) / (end - start)

    def written(value: float) -> str:
        return f"{100 * value:+.0f}" if signed else f"{value:.0%}"

    parts = []
    for tick in (start + (end - start) * quarter / 4 for quarter in range(5)):
        parts.append(_RULE.format(x(tick), 0, x(tick), height - _ROW, 0.6 if signed and abs(tick) < 1e-9 else 0.15))
        parts.append(_TEXT.format(x(tick), height - 8, "middle", written(tick)))
    for at, (bar, label) in enumerate(zip(bars, labels, strict=True)):
        y = _ROW * (at + 0.5)
        mark = Markup(
            '<g fill="{0}" stroke="{0}"><path d="M{1:.1f} {2}H{3:.1f}" stroke-width="3" opacity=".5"/>'
            '<circle cx="{4:.1f}" cy="{2}" r="4"/></g>'
        )
        row = Markup("<title>{}</title>").format(bar.label) + _TEXT.format(left - 12, y + 4, "end", label)
        row += mark.format(_COLOURS[series.index(bar.series) % len(_COLOURS)], x(bar.low), y, x(bar.high), x(bar.mean))
        row += _TEXT.format(width, y + 4, "end", f"{written(bar.mean)} ({written(bar.low)} to {written(bar.high)})")
        parts.append(
            Markup('<a href="{}">{}</a>').format(bar.link, row) if bar.link else Markup("<g>{}</g>").format(row)
        )
    return _FRAME.format(width=width, height=height, title=title, body=Markup().join(parts))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def agents_chart(agents: Mapping[str, Json], link: Callable[[str, str], str] = lambda agent, place: "") -> Markup:
    places = ((agent, place, own["score"]) for agent, one in agents.items() for place, own in one["places"].items())
    return interval_chart(
        "Scores", [Bar(a, **score, series=place, link=link(a, place)) for a, place, score in places if score]
    )


def line_chart(title: str, points: Sequence[tuple[float, float]]) -> Markup:
    """A long series is drawn as the mean of each stretch, inside the band from its least to its most."""
    width, height, left, bottom, size = 370, 170, 52, 20, -(-len(points) // _MOST_POINTS)
    stretches = [(points[at][0], [value for _, value in points[at : at + size]]) for at in range(0, len(points), size)]
    low, high, last = min(value for _, value in points), max(value for _, value in points), points[-1][0] or 1

    def line(of: Callable[[list[float]], float]) -> list[str]:
        scale = (height - bottom - 24) / (high - low or 1)
        return [
            f"{left + (width - left - 8) * step / last:.1f},{height - bottom - scale * (of(values) - low):.1f}"
            for step, values in stretches
        ]

    parts = [
        _TEXT.format(left, 12, "start", title),
        _TEXT.format(left - 6, 28, "end", f"{high:.3g}"),
        _TEXT.format(left - 6, height - bottom, "end", f"{low:.3g}"),
        _TEXT.format(width - 8, height - 4, "end", f"step {last:g}"),
        _RULE.format(left, height - bottom, width - 8, height - bottom, 0.3),
        Markup('<polygon points="{}" fill="{}" opacity=".2"/>').format(
            " ".join(line(min) + line(max)[::-1]), _COLOURS[0]
        ),
        Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>').format(
            " ".join(line(lambda own: sum(own) / len(own))), _COLOURS[0]
        ),
    ]
    return _FRAME.format(width=width, height=height, title=title, body=Markup().join(parts))
