"""Inline SVG charts, so that the report is one file with no script."""

from collections.abc import Mapping, Sequence
from html import escape
from io import BytesIO

import numpy as np

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
_WIDTH, _HEIGHT = 720, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 700, 12, 204


def histogram(scores: Sequence[float], metric: str) -> str:
    """An SVG histogram of the tasks' scores. Negative ones count in the first bar."""
    counts, _ = np.histogram(np.clip(scores, 0, 1), bins=20, range=(0, 1))
    top = 4 * int(np.ceil(counts.max() / 4))
    width = (_RIGHT - _LEFT) / len(counts)
    bars = []
    for place, count in enumerate(counts):
        height = (_BOTTOM - _TOP) * count / top
        bars.append(
            f'<rect x="{_LEFT + place * width + 1:.1f}" y="{_BOTTOM - height:.1f}" '
            f'width="{width - 2:.1f}" height="{height:.1f}" fill="{_COLOURS[0]}">'
            f"<title>{count} tasks</title></rect>"
        )
    name = f"{metric.replace('_', ' ').capitalize()} (%)"
    return _frame("".join(bars), name, (0, 100), "Tasks", (0, top))


def running_mean_png(accuracies: Sequence[float]) -> bytes:
    """A plot of the mean accuracy so far, which the 2021 protocol writes as a file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="tight")
    axes = figure.subplots()
    counts = np.arange(1, len(accuracies) + 1)
    axes.plot(counts, np.cumsum(accuracies) / counts, color=_COLOURS[0])
    axes.set(xlabel="Test tasks", ylabel="Mean accuracy so far")
    encoded = BytesIO()
    figure.savefig(encoded, format="png")
    return encoded.getvalue()


def curves(series: Mapping[str, Sequence[tuple[float, float]]], seconds: float) -> str:
    """One line of (second, accuracy) points for each name."""
    lowest = min(accuracy for points in series.values() for _, accuracy in points)
    floor = min(96, 4 * int(lowest * 25))
    marks, legend = [], []
    for place, (name, points) in enumerate(series.items()):
        colour = _COLOURS[place % len(_COLOURS)]
        spots = [
            (
                round(_LEFT + (_RIGHT - _LEFT) * second / seconds, 1),
                round(_BOTTOM - (_BOTTOM - _TOP) * (100 * accuracy - floor) / (100 - floor), 1),
            )
            for second, accuracy in points
        ]
        line = " ".join(f"{x},{y}" for x, y in spots)
        marks.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in spots]
        legend.append(f'<span><b style="color:{colour}">●</b> {escape(name)}</span>')
    chart = _frame("".join(marks), "Seconds", (0, seconds), "Accuracy (%)", (floor, 100))
    return f'{chart}<p class="legend">{" ".join(legend)}</p>'


def _frame(
    marks: str, x_name: str, x_range: tuple[float, float], y_name: str, y_range: tuple[float, float]
) -> str:
    axes = []
    for share in np.linspace(0, 1, 5):
        x, y = _LEFT + (_RIGHT - _LEFT) * share, _BOTTOM - (_BOTTOM - _TOP) * share
        x_value, y_value = (low + (high - low) * share for low, high in (x_range, y_range))
        axes.append(
            f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{y_value:.0f}</text>'
            f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{x_value:.0f}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{y_name} by {x_name}">'
        f"{''.join(axes)}{marks}"
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{x_name}</text>'
        f'<text transform="translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)" '
        f'text-anchor="middle">{y_name}</text></svg>'
    )
