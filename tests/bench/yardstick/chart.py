#!/usr/bin/env python3
"""Draws the leads that `run.py --json` wrote: `chart.py FILE... > performance.svg`."""

import json
import sys
from pathlib import Path

LEFT, PER_ONE, ROW = 190, 130, 34
FIGURES = (("rate", "#2f6fde", "requests a second"), ("per_cpu", "#e08a1e", "requests per server CPU-second"))


def main() -> None:
    leads: dict[str, dict[str, float]] = {}
    for name in sys.argv[1:]:
        leads |= {case: lead for case, lead in json.loads(Path(name).read_text()).items() if lead}
    bottom = 56 + ROW * len(leads)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{bottom + 30}" font-family="sans-serif" font-size="12">')
    print('<rect width="100%" height="100%" fill="#fff"/>')
    print('<text x="12" y="22" font-weight="bold">bidloop over the best of actix-web and axum</text>')
    for place, (figure, colour, label) in enumerate(FIGURES):
        print(f'<text x="{LEFT + 150 * place}" y="44" fill="{colour}">■ {label}</text>')
        for row, lead in enumerate(leads.values()):
            width, y = round(lead[figure] * PER_ONE), 56 + ROW * row + 13 * place
            print(f'<rect x="{LEFT}" y="{y}" width="{width}" height="12" fill="{colour}"/>')
            print(f'<text x="{LEFT + width + 5}" y="{y + 10}">{lead[figure]:.2f}x</text>')
    for row, case in enumerate(leads):
        work, connections = case.split("/")
        print(f'<text x="{LEFT - 8}" y="{73 + ROW * row}" text-anchor="end">{work}, {connections} connected</text>')
    print(f'<path d="M{LEFT + PER_ONE} 50V{bottom}" stroke="#333" stroke-dasharray="3"/>')
    print(f'<text x="{LEFT + PER_ONE}" y="{bottom + 16}" text-anchor="middle">level with the peer</text></svg>')


if __name__ == "__main__":
    main()
