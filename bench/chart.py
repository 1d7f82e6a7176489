"""A bar chart of speed ratios, as SVG."""

import math
from html import escape

LEFT, TOP, ROW, WIDTH = 210, 34, 22, 420


def ratio_chart(title: str, ratios: dict[str, float]) -> str:
    """One bar for each name, and a line at 1."""
    scale = WIDTH / max(math.ceil(2 * max(ratios.values())) / 2, 1)
    height = TOP + ROW * len(ratios) + 22
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, round(ratio * scale)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="{ROW - 5}" fill="#4878a8"/>',
            f'<text x="{LEFT + length + 5}" y="{y + 13}">{ratio:.2f}</text>',
        ]
    even = LEFT + round(scale)
    parts += [
        f'<path d="M{even} {TOP - 4}V{height - 20}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{even}" y="{height - 6}" text-anchor="middle">equal speed</text>',
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
