"""Context size by step, as SVG."""

from statistics import mean

COLOURS = ("#777777", "#d9730d", "#1a73e8")
WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM = 720, 340, 50, 40, 100, 40


def plot(sizes_by_mode):
    """The mean over the runs that reached each step, as far as a fifth of them did."""
    curves = {}
    for mode, runs in sizes_by_mode.items():
        columns = [[run[step] for run in runs if step < len(run)] for step in range(max(map(len, runs)))]
        curves[mode] = [mean(column) for column in columns if len(column) * 5 >= len(runs)]
    steps, top = max(map(len, curves.values())), max(map(max, curves.values()))

    def x(step):
        return round(LEFT + step / steps * (WIDTH - LEFT - RIGHT), 1)

    def y(tokens):
        return round(HEIGHT - BOTTOM - tokens / top * (HEIGHT - TOP - BOTTOM), 1)

    parts = ["<style>.plot { font: 13px sans-serif }</style>", '<rect width="100%" height="100%" fill="white"/>']
    parts.append(f'<text x="{LEFT}" y="22" font-weight="bold">Mean prompt tokens by step (replayed runs)</text>')
    for tokens in range(0, int(top) + 1, 10_000):
        parts.append(f'<path d="M{LEFT} {y(tokens)}H{x(steps)}" stroke="#ddd"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y(tokens) + 4}" text-anchor="end">{tokens // 1000}k</text>')
    parts += [
        f'<text x="{x(step)}" y="{HEIGHT - 18}" text-anchor="middle">{step}</text>' for step in range(0, steps + 1, 10)
    ]
    for (mode, curve), colour in zip(curves.items(), COLOURS, strict=True):
        points = " ".join(f"{x(step)},{y(tokens)}" for step, tokens in enumerate(curve, 1))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<text x="{x(steps) + 8}" y="{y(curve[-1]) + 4}" fill="{colour}">{mode}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" class="plot">'
    return "\n".join([head, *parts, "</svg>\n"])
