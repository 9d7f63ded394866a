"""Draws the README's chart: each kernel's speed relative to its baseline."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

_LEFT, _TOP, _ROW, _UNIT, _WIDTH = 340, 56, 22, 280, 780
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #24292f } .faint { fill: #656d76 } .title { font-weight: 600 }
.page { fill: #fff } .bar { fill: #2f6fde } line { stroke: #24292f; stroke-dasharray: 3 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .faint { fill: #9198a1 }
  .page { fill: #0d1117 } .bar { fill: #4c8dff } line { stroke: #e6edf3 }
}
"""


class Bar(NamedTuple):
    kernel: str
    baseline: str
    ratio: float


def chart(bars: Sequence[Bar], card: str) -> str:
    bottom, parity = _TOP + _ROW * len(bars), _LEFT + _UNIT
    title = f"Speed of the generated CUDA relative to its baseline, on an {escape(card)}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 12}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        '<rect class="page" width="100%" height="100%"/>',
        f'<text class="title" x="12" y="24">{title}</text>',
    ]
    for position, bar in enumerate(bars):
        y = _TOP + _ROW * position
        parts += [
            f'<text x="12" y="{y + 14}">{escape(bar.kernel)}</text>',
            f'<text class="faint" x="{_LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(bar.baseline)}</text>',
            f'<rect class="bar" x="{_LEFT}" y="{y}" width="{bar.ratio * _UNIT:.0f}" height="18" rx="2"/>',
            f'<text x="{_LEFT + max(bar.ratio, 1) * _UNIT + 8:.0f}" y="{y + 14}">{bar.ratio:.2f}</text>',
        ]
    parts += [
        f'<line x1="{parity}" x2="{parity}" y1="{_TOP - 6}" y2="{bottom}"/>',
        f'<text class="faint" x="{parity}" y="{_TOP - 11}" text-anchor="middle">the baseline</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
