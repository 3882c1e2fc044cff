"""Draws slowdown against the local share, as SVG."""

import math

WIDTH, HEIGHT = 640, 360
LEFT, RIGHT, TOP, BOTTOM = 64, 500, 24, 304
MAX_GRID_LINES = 8
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"]


def label(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{text}</text>'


def slowdown(local_percents: list[int], curves: dict[str, list[float]]) -> str:
    highest = max((value for curve in curves.values() for value in curve), default=1)
    step = math.ceil(2 * highest / MAX_GRID_LINES) / 2
    steps = math.ceil(highest / step)
    xs = [LEFT + (RIGHT - LEFT) * i / (len(local_percents) - 1) for i in range(len(local_percents))]

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / (steps * step)

    shapes = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for value in (i * step for i in range(steps + 1)):
        shapes.append(f'<path d="M{LEFT} {y_of(value):.1f}H{RIGHT}" stroke="#ddd"/>')
        shapes.append(label(LEFT - 8, y_of(value) + 4, f"{value:g}×", "end"))
    shapes += [label(x, BOTTOM + 20, f"{percent}%") for x, percent in zip(xs, local_percents)]
    shapes.append(label((LEFT + RIGHT) / 2, HEIGHT - 12, "Share of the program's peak memory that is local"))
    shapes.append(
        label(-(TOP + BOTTOM) / 2, 18, "Time, relative to plain memory", more='transform="rotate(-90)"')
    )

    slowest_first = sorted(curves, key=lambda name: -curves[name][-1])
    for place, (name, colour) in enumerate(zip(slowest_first, COLOURS)):
        points = [(x, y_of(value)) for x, value in zip(xs, curves[name])]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in points]
        shapes.append(label(RIGHT + 20, TOP + 12 + 20 * place, name, "start", f'fill="{colour}"'))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])
