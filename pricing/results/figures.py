"""Charts as Plotly figures. They are plain data, because Plotly's Python classes are slow to import."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any, NamedTuple

from pricing.results import BASELINES, OBSERVED, Chart

INK, MUTED, AXIS, GRID = "#1d2733", "#66727f", "#b9c1c9", "#e8ebee"
COLOURS = ["#1f6f8b", "#d98324", "#5b9a5b", "#b5496b", "#6f5fb0", "#4fb0c6", "#8c6a4a", "#b3a22e"]
COLOURS += ["#27406e", "#e58a8a", "#2f6146", "#a98fd0"]
MOST_CATEGORIES = 40
MOST_BANDS = 4  # more than these hide each other, and are left to the hover text
LABEL_WIDTH = 24
_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")
Json = dict[str, Any]


class Point(NamedTuple):
    x: Any
    y: float
    low: float | None
    high: float | None

    @property
    def ends(self) -> tuple[float, float]:
        return (self.y, self.y) if self.low is None or self.high is None else (self.low, self.high)


class Series(NamedTuple):
    name: str
    points: list[Point]
    colour: str
    mark: str  # "line", "dash" or "dot"


def _finite(cell: Any) -> float | None:
    return float(cell) if cell is not None and math.isfinite(cell) else None


def _text(name: object) -> str:
    """Plotly reads a little HTML in any label."""
    return escape(str(name), quote=False)


def _wrapped(label: object) -> list[str]:
    """Broken at spaces, and after the dots in a number's name."""
    lines = re.findall(rf".{{1,{LABEL_WIDTH}}}(?:$| |(?<=\.)(?!\d))|.{{{LABEL_WIDTH}}}", str(label))
    return [_text(line.strip()) for line in (lines if len(lines) < 4 else [*lines[:2], "…"])]


class Look(NamedTuple):
    """What a page's charts have in common."""

    symbol: str = ""  # of the currency
    plans: Sequence[str] = ()  # each keeps its colour


@dataclass
class Figure:
    chart: Chart
    look: Look

    def __post_init__(self) -> None:
        chart, by_name = self.chart, dict[str, list[Point]]()
        for row in chart.table.records():
            y, low, high = (_finite(row[name]) if name else None for name in (chart.y, chart.low, chart.high))
            if y is not None and row[chart.x] is not None:
                point = Point(row[chart.x], y, low, high)
                by_name.setdefault(str(row[chart.series] or "") if chart.series else "", []).append(point)
        self.xs = list(dict.fromkeys(point.x for points in by_name.values() for point in points))
        self.is_numeric = all(isinstance(x, Real) for x in self.xs)
        self.is_listed = chart.kind == "bar" or (chart.kind == "point" and not self.is_numeric)
        self.captions = [chart.caption] * bool(chart.caption)
        self.series = list(self._styled(by_name))
        self.is_crowded = len(self.xs) > 10 if self.is_listed else len(self.series) > 5
        if self.is_listed and len(self.xs) > MOST_CATEGORIES:
            self.captions.append(f"The first {MOST_CATEGORIES} of {len(self.xs):,} rows are shown.")
            self.xs = self.xs[:MOST_CATEGORIES]

    def _styled(self, by_name: dict[str, list[Point]]) -> Iterator[Series]:
        subjects = {name: re.sub(", (fitted|observed)$", "", name) for name in by_name}
        coloured = [name for name in dict.fromkeys(subjects.values()) if name not in (*BASELINES, *OBSERVED)]
        is_plans = set(coloured) <= set(self.look.plans[: len(COLOURS)])
        colours = dict(zip(self.look.plans if is_plans else coloured, COLOURS, strict=False))
        colours |= dict.fromkeys(BASELINES, MUTED) | dict.fromkeys(OBSERVED, INK)
        if len(coloured) > len(COLOURS):
            self.captions.append(f"The first {len(COLOURS)} of {len(coloured):,} are shown.")
        if any(name.endswith(", observed") for name in by_name):
            self.captions.append("Dots are observed, and lines are fitted.")
        for name, points in by_name.items():
            is_dots = self.chart.kind in ("point", "bar") or name.endswith(", observed") or len(points) == 1
            mark = "dot" if is_dots else "dash" if name in BASELINES else "line"
            if subjects[name] in colours:
                yield Series(name, points, colours[subjects[name]], mark)

    def legend(self) -> list[Series]:
        shown = [
            s._replace(name=s.name.removesuffix(", fitted")) for s in self.series if not s.name.endswith(", observed")
        ]
        return [series for series in shown if series.name]

    def _written(self, value: float) -> str:
        unit, size = self.chart.unit, abs(value)
        scale, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M")) if size >= pair[0]), (1, ""))
        if unit == "share":
            digits = f"{size:.1%}"
        elif suffix:
            digits = f"{size / scale:,.{1 if size >= 100 * scale else 2}f}{suffix}"
        else:
            whole = size >= 1000 or (unit == "count" and (size >= 10 or size == int(size)))
            digits = f"{size:,.0f}" if whole else f"{size:.2f}" if unit == "money" else f"{size:.3g}"
        return "\N{MINUS SIGN}" * (value < 0) + self.look.symbol * (unit == "money") + digits

    def _hover(self, point: Point) -> str:
        low, high = map(self._written, point.ends)
        return self._written(point.y) + f" ({low} to {high})" * (low != high)

    def _value_axis(self) -> Json:
        axis: Json = {"gridcolor": GRID, "zerolinecolor": AXIS, "automargin": True, "fixedrange": True}
        axis |= {"ticklabelstandoff": 6, "separatethousands": True}
        if self.chart.unit == "share":
            return axis | {"tickformat": "~%", "rangemode": "tozero"}
        # Plotly would put the symbol before a minus.
        is_positive = all(min(p.y, *p.ends) >= 0 for series in self.series for p in series.points)
        return axis | {"tickprefix": self.look.symbol * (self.chart.unit == "money" and is_positive)}

    def plotly(self) -> Json:
        data, layout = self._listed() if self.is_listed else self._plotted()
        hover = {"bgcolor": "white", "bordercolor": GRID, "font": {"color": INK}, "namelength": 40}
        font = {"family": "-apple-system, Segoe UI, Helvetica, Arial, sans-serif", "size": 12, "color": MUTED}
        usual = {"font": font, "hoverlabel": hover, "showlegend": False, "dragmode": False, "height": 300}
        usual |= {"height": 420} if self.is_crowded else {}
        return {"data": data, "layout": usual | layout}

    def _plotted(self) -> tuple[list[Json], Json]:
        """Against time, or another number."""
        bands, lines, is_scatter = [], [], self.chart.kind == "point"
        for series in self.series:
            x = [p.x if self.is_numeric else _text(p.x) for p in series.points]
            if banded := [(at, *p.ends) for at, p in zip(x, series.points, strict=True) if p.low is not None]:
                at, low, high = zip(*banded, strict=True)
                outline = {"x": at + at[::-1], "y": low + high[::-1], "mode": "none", "fill": "toself"}
                bands.append(outline | {"fillcolor": f"{series.colour}26", "hoverinfo": "skip", "showlegend": False})
            line = {"color": series.colour, "width": 2.2, "shape": "hv" if self.chart.kind == "step" else "linear"}
            hover = "%{text} at %{x}" if is_scatter else "%{text}"
            lines.append(
                {"x": x, "y": [p.y for p in series.points], "name": _text(series.name)}
                | {"text": list(map(self._hover, series.points)), "showlegend": bool(series.name)}
                | {"hovertemplate": hover + "<extra></extra>" * (not series.name), "cliponaxis": False}
                | {"mode": "markers" if series.mark == "dot" else "lines"}
                | {"marker": {"color": series.colour, "size": 8 if is_scatter else 4.5}}
                | {"line": line | ({"dash": "5px,4px", "width": 1.6} if series.mark == "dash" else {})}
            )
        layout: Json = {
            "xaxis": self._x_axis(),
            "yaxis": self._value_axis(),
            "margin": {"l": 8, "r": 18, "t": 10, "b": 28},
        }
        layout |= {"hovermode": "closest" if is_scatter else "x unified"}
        if is_scatter and self.chart.unit == "share":
            layout["xaxis"] |= {"tickformat": "~%", "hoverformat": ".1%"}
            diagonal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": {"color": MUTED, "width": 1, "dash": "dot"}}
            lines.insert(0, diagonal | {"hoverinfo": "skip", "showlegend": False})
        return (bands if len(bands) <= MOST_BANDS else []) + lines, layout

    def _x_axis(self) -> Json:
        axis: Json = {"showgrid": False, "zeroline": False, "linecolor": AXIS, "ticks": "outside", "tickcolor": AXIS}
        axis |= {"automargin": True, "fixedrange": True, "tickangle": 0, "spikethickness": 1, "spikecolor": MUTED}
        if self.is_numeric:
            few = len(self.xs) < 7 and all(isinstance(x, int) for x in self.xs)
            return (
                axis | {"title": {"text": _text(self.chart.x), "standoff": 6}} | ({"tickvals": self.xs} if few else {})
            )
        if not all(_DATE.fullmatch(str(x)) for x in self.xs):
            return axis | {"type": "category", "nticks": 5}
        by_month = len({str(x)[8:] or "01" for x in self.xs}) == 1
        return axis | {"type": "date", "hoverformat": "%B %Y" if by_month else "%-d %B %Y"}

    def _listed(self) -> tuple[list[Json], Json]:
        """A row for each name, which leaves room for long ones on a narrow page."""
        rows, data, count = {x: i for i, x in enumerate(self.xs)}, [], len(self.series)
        labels = list(map(_wrapped, rows))
        is_bar, pitch = self.chart.kind == "bar", 0.7 / max(count, 1)
        for n, series in enumerate(self.series):
            points = [point for point in series.points if point.x in rows]
            y = [rows[point.x] + (n - (count - 1) / 2) * pitch for point in points]
            trace: Json = {"type": "bar", "orientation": "h", "width": 0.9 * pitch} if is_bar else {"mode": "markers"}
            trace |= {"x": [p.y for p in points], "y": y, "name": _text(series.name), "showlegend": bool(series.name)}
            trace |= {"marker": {"color": series.colour} | ({} if is_bar else {"size": 8})}
            trace |= {
                "hovertext": [f"{_text(p.x)}: {self._hover(p)}" for p in points],
                "hoverinfo": "text+name" if series.name else "text",
            }
            if any(p.ends[0] != p.ends[1] for p in points):
                reach = {"array": [p.ends[1] - p.y for p in points], "arrayminus": [p.y - p.ends[0] for p in points]}
                trace["error_x"] = reach | {"color": INK if is_bar else series.colour, "thickness": 1.2, "width": 3}
            values: Json = {"x": [max(p.y, p.ends[1], 0) for p in points], "y": y, "textposition": "middle right"}
            values |= {"text": [f" {self._written(p.y)}" for p in points], "mode": "text", "cliponaxis": False}
            data += [trace, values | {"hoverinfo": "skip", "showlegend": False, "textfont": {"size": 11, "color": INK}}]
        names: Json = {
            "tickvals": list(rows.values()),
            "ticktext": list(map("<br>".join, labels)),
            "range": [len(rows) - 0.5, -0.5],
        }
        names |= {"showgrid": False, "zeroline": False, "automargin": True, "fixedrange": True, "ticklabelstandoff": 6}
        foot = 6 if is_bar else 32
        height = len(rows) * max(14 * count + 14, 15 * max(map(len, labels), default=1) + 4, 32) + 6 + foot
        scale = {"showgrid": False, "showticklabels": False} if is_bar else {"tickangle": 0, "nticks": 4}
        layout = {"xaxis": self._value_axis() | scale, "yaxis": names, "barmode": "overlay"}
        return data, layout | {"height": height, "hovermode": "closest", "margin": {"l": 8, "r": 60, "t": 6, "b": foot}}
