"""A small line plot in SVG. nbval cannot compare a bitmap, and this one follows the theme."""

import math
from collections.abc import Mapping

from retrylab.draw.markup import Figure, render

LEFT, RIGHT, TOP, BOTTOM = 62, 385, 12, 190  # the plot area, in the SVG's own units


def plot(series: Mapping[str, Mapping[float, float]], *, x: str, y: str) -> Figure:
    """Draw up to four named series, each a mapping from x to y, with both axes from zero."""
    points = [point for values in series.values() for point in values.items()]
    if not points or len(series) > 4 or min(min(point) for point in points) < 0:
        raise ValueError("plot takes one to four series of points, none of them below zero.")
    x_ticks = _ticks(max(px for px, _ in points))
    y_ticks = _ticks(max(py for _, py in points))

    def across(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * value / x_ticks[-1], 1)

    def up(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / y_ticks[-1], 1)

    title = f"{y}, by {x}"
    lines = [
        f"{name}: " + ", ".join(f"{px:g}: {py:,.10g}" for px, py in values.items())
        for name, values in series.items()
    ]
    body = render(
        "plot",
        title=title,
        x=x,
        lines=lines,
        box=(LEFT, RIGHT, BOTTOM),
        x_ticks={f"{tick:,.10g}": across(tick) for tick in x_ticks},
        y_ticks={f"{tick:,.10g}": up(tick) for tick in y_ticks},
        series={
            name: [(across(px), up(py)) for px, py in values.items()]
            for name, values in series.items()
        },
    )
    return Figure(body, "\n".join([title, *lines]), ("plot",))


def _ticks(largest: float) -> list[float]:
    largest = largest or 1
    scale = 10 ** math.floor(math.log10(largest / 6))
    step = next(scale * factor for factor in (1, 2, 5, 10) if largest / (scale * factor) <= 6)
    return [step * index for index in range(math.ceil(largest / step) + 1)]
