"""chart.py bar|line|pie OUT.png TITLE draws the CSV on standard input, large enough to read on a phone.

rsvg-convert sets the text, so every script is shaped, and taken from whichever font has it.
"""

import csv
import io
import math
import re
import subprocess
import sys
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from html import escape
from pathlib import Path

WIDTH, MARGIN, SIZE, LINE = 1200, 40, 28, 42
PLOT_HEIGHT = 600
COLOURS = ["#2b6cb0", "#e8871e", "#2f9e6e", "#c8453b", "#8461b5", "#8a6249", "#dc7fbd", "#59b8d4", "#a8a832", "#777"]
MOST_BARS, MOST_ROWS = 100, 50_000


@dataclass
class Data:
    labels: list[str]
    names: list[str]
    # A list for each series. None is a gap.
    series: list[list[float | None]]


def read(text: str) -> Data:
    header, *rows = [
        [it.strip() for it in row] for row in csv.reader(io.StringIO(text, newline="")) if "".join(row).strip()
    ] or [[]]
    if not 1 < len(header) <= len(COLOURS) + 1 or not 0 < len(rows) <= MOST_ROWS:
        sys.exit(f"Give CSV with commas: a header, and up to {MOST_ROWS} rows of a label and 1 to 10 numbers.")
    if all(map(is_number, header)) or all(map(is_number, header[1:])) and any("." in it for it in header[1:]):
        sys.exit("The first row must be a header, which names the series.")
    for row in rows:
        if len(row) != len(header):
            sys.exit(
                f"The row {row[0]!r} has {len(row)} values and the header {len(header)}. Write numbers like 1234.5."
            )
        if wrong := [it for it in row[1:] if it and not is_number(it)]:
            sys.exit(f"{wrong[0]!r} in the row {row[0]!r} is not a number like 1234.5.")
    series = [[float(row[at]) if row[at] else None for row in rows] for at in range(1, len(header))]
    return Data([row[0] for row in rows], header[1:], series)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d{1,18}\.?\d*|\.\d+)(e[-+]?\d\d?)?", text, re.I))


def figure(number: float) -> str:
    """A narrow space parts the thousands, since a comma is the decimal mark in much of the world."""
    text = f"{number:,.2f}".rstrip("0").rstrip(".") if abs(number) >= 1 else f"{number + 0:.3g}"
    return text.replace(",", "\u202f" if abs(number) >= 10_000 else "")


def width_of(text: str, size: int = SIZE) -> float:
    """An estimate, on the wide side."""

    def width(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW%жмшщюы":
            return 1
        return (
            0
            if unicodedata.category(letter) == "Mn"
            else 0.36
            if letter in " .,:-fijlt"
            else 0.75
            if letter.isupper()
            else 0.64
        )

    return size * sum(map(width, text))


def wrapped(text: str, room: float, size: int = SIZE) -> list[str]:
    lines, text = [], " ".join(text.split())[:300]
    while width_of(text, size) > room:
        fits = max(1, sum(width_of(text[:end], size) <= room for end in range(1, len(text))))
        end = text.rfind(" ", 0, fits + 1) + 1 or fits
        lines.append(text[:end].strip())
        text = text[end:]
    return [*lines, text]


class Drawing:
    def __init__(self, title: str) -> None:
        self.parts: list[str] = []
        self.bottom: float = MARGIN
        for line in wrapped(title, WIDTH - 2 * MARGIN, 42):
            self.text(WIDTH / 2, self.bottom + 16, line, "middle", 'font-size="36" font-weight="bold"')
            self.bottom += 52

    def text(self, x: float, y: float, text: str, anchor: str = "start", more: str = "") -> None:
        shown = escape(re.sub(r"[\x00-\x1f]", " ", text))
        self.parts.append(f'<text x="{x:.1f}" y="{y + SIZE / 3:.1f}" text-anchor="{anchor}" {more}>{shown}</text>')

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        x, y = min(x, x + width), min(y, y + height)
        self.parts.append(f'<path d="M{x:.1f} {y:.1f}h{abs(width):.1f}v{abs(height):.1f}H{x:.1f}z" fill="{colour}"/>')

    def legend(self, names: list[str], gap: float = 40) -> None:
        x: float = MARGIN
        for name, colour in zip(names, COLOURS, strict=False):
            if x > MARGIN and x + 36 + width_of(name) > WIDTH - MARGIN:
                x, self.bottom = MARGIN, self.bottom + LINE
            self.box(x, self.bottom + 8, 24, 24, colour)
            for at, line in enumerate(wrapped(name, WIDTH - 2 * MARGIN - 36)):
                self.bottom += LINE * bool(at)
                self.text(x + 36, self.bottom + 20, line)
            x += 36 + width_of(name) + gap
        self.bottom += LINE + 10

    def save(self, path: Path) -> None:
        size = f'width="{WIDTH}" height="{self.bottom + MARGIN:.0f}" font-size="{SIZE}"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="DejaVu Sans, sans-serif" fill="#222">'
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            command = ["rsvg-convert", "-b", "white", f"--output={path}"]
            subprocess.run(command, input=(svg + "".join(self.parts) + "</svg>").encode(), check=True)
        except FileNotFoundError:
            sys.exit("Charts need rsvg-convert. Ask the owner to install the Debian package librsvg2-bin.")


def scale(data: Data, from_zero: bool) -> list[float]:
    """Round numbers that span all values."""
    values = [it for series in data.series for it in series if it is not None] or [0]
    values += [0] * from_zero
    low, high = min(values), max(values)
    rough = (high - low or abs(high) or 1) / 6
    step = next(it for n in (1, 2, 5, 10) if (it := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [step * at for at in range(first, max(math.ceil(high / step), first + 1) + 1)]


def axes(drawing: Drawing, ticks: list[float]) -> tuple[float, float]:
    """The plot's left edge and top. The drawing's bottom becomes the plot's."""
    decimals = max(0, -math.floor(math.log10(ticks[1] - ticks[0]) + 1e-6))
    labels = [f"{tick:.{decimals}f}" if decimals else figure(tick) for tick in ticks]
    left, top = MARGIN + max(map(width_of, labels)) + 12, drawing.bottom + LINE
    for tick, label in zip(ticks, labels, strict=True):
        y = top + depth(tick, ticks)
        drawing.box(left, y - 1, WIDTH - MARGIN - left, 2, "#e2e2e2" if tick else "#888")
        drawing.text(left - 12, y, label, "end")
    drawing.bottom = top + PLOT_HEIGHT
    return left, top


def depth(value: float, ticks: list[float]) -> float:
    return PLOT_HEIGHT * (ticks[-1] - value) / (ticks[-1] - ticks[0])


def label_axis(drawing: Drawing, labels: list[str], places: list[float]) -> None:
    """As many as fit side by side."""
    free: float = 0
    for x, label in sorted(zip(places, labels, strict=True)):
        half = width_of(label) / 2
        if x - half >= free and x + half <= WIDTH:
            drawing.box(x - 1, drawing.bottom, 2, 10, "#888")
            drawing.text(x, drawing.bottom + LINE, label, "middle")
            free = x + half + 8
    drawing.bottom += LINE + 10


def lines(drawing: Drawing, data: Data) -> None:
    ticks, steps = scale(data, from_zero=False), [float(at) for at in range(len(data.labels))]
    # Dates and numbers keep their distances.
    with suppress(ValueError):
        steps = [float(it) if is_number(it) else datetime.fromisoformat(it).timestamp() for it in data.labels]
    left, top = axes(drawing, ticks)
    inset = min(200, max(20, width_of(data.labels[-1]) / 2 - MARGIN + 4))
    first, span = min(steps), max(steps) - min(steps) or 1
    places = [left + inset + (WIDTH - MARGIN - left - 2 * inset) * (step - first) / span for step in steps]
    for series, colour in zip(data.series, COLOURS, strict=False):
        path, pen = "", "M"
        for x, value in sorted(zip(places, series, strict=True), key=lambda point: point[0]):
            if value is not None:
                y = top + depth(value, ticks)
                path += f"{pen}{x:.1f} {y:.1f}h0"
                drawing.parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7" fill="{colour}"/>'] * (len(series) <= 40)
            pen = "M" if value is None else "L"
        stroke = f'stroke="{colour}" stroke-width="4" stroke-linejoin="round" stroke-linecap="round"'
        drawing.parts.append(f'<path d="{path}" fill="none" {stroke}/>')
    label_axis(drawing, data.labels, places)


def bars(drawing: Drawing, data: Data) -> None:
    if len(data.labels) * len(data.series) > MOST_BARS:
        sys.exit(f"That is over {MOST_BARS} bars. Draw a line, or add some up.")
    ticks = scale(data, from_zero=True)
    widest = max(width_of(figure(tick)) for tick in ticks)
    if (max(map(width_of, data.labels)) + 8) * len(data.labels) > WIDTH - 2 * MARGIN - widest - 12:
        return lying_bars(drawing, data)
    left, top = axes(drawing, ticks)
    slot, zero = (WIDTH - MARGIN - left) / len(data.labels), top + depth(0, ticks)
    width = min(slot * 0.8 / len(data.series), 180)
    places = [left + slot * (at + 0.5) for at in range(len(data.labels))]
    has_figures = all(width_of(figure(it or 0), 22) <= width + 8 for series in data.series for it in series)
    for number, series in enumerate(data.series):
        for middle, value in zip(places, series, strict=True):
            if value is not None:
                x, y = middle + width * (number - len(data.series) / 2), top + depth(value, ticks)
                drawing.box(x + 1, zero, width - 2, y - zero, COLOURS[number])
                if has_figures:
                    drawing.text(x + width / 2, min(y, zero) - 20, figure(value), "middle", 'font-size="22"')
    label_axis(drawing, data.labels, places)


def lying_bars(drawing: Drawing, data: Data) -> None:
    """For labels that do not fit side by side."""
    values = [0, *(it or 0 for series in data.series for it in series)]
    left = MARGIN + min(440, max(map(width_of, data.labels)))
    unit = (WIDTH - MARGIN - left - 30 - max(width_of(figure(it)) for it in values)) / (max(values) - min(values) or 1)
    zero, top = left + 16 - min(values) * unit, drawing.bottom + 10
    for at, label in enumerate(data.labels):
        rows = wrapped(label, 440)[:3]
        middle = drawing.bottom + 10 + max(len(rows), len(data.series)) * 18
        for number, row in enumerate(rows):
            drawing.text(left, middle + 36 * (number + 0.5 - len(rows) / 2), row, "end")
        for number, series in enumerate(data.series):
            if (value := series[at]) is not None:
                y = middle + 36 * (number - len(data.series) / 2)
                drawing.box(zero, y + 1, value * unit, 34, COLOURS[number])
                drawing.text(zero + max(value, 0) * unit + 10, y + 18, figure(value))
        drawing.bottom = 2 * middle - drawing.bottom
    drawing.box(zero - 1, top, 2, drawing.bottom - top, "#888")


def pie(drawing: Drawing, data: Data) -> None:
    values = [it or 0 for it in data.series[0]]
    if len(data.series) > 1 or len(values) > len(COLOURS) or min(values) < 0 or not any(values):
        sys.exit("A pie takes one series of up to 10 numbers, none below zero. Draw bars instead.")
    start, centre = 0.0, f"{WIDTH / 2} {drawing.bottom + 300}"
    for value, colour in zip(values, COLOURS, strict=False):
        end = start + math.tau * value / sum(values)
        # In two arcs, since one cannot be a whole circle.
        a, b, c = (f"{280 * math.sin(it):.1f} {-280 * math.cos(it):.1f}" for it in (start, (start + end) / 2, end))
        outline = f"M0 0L{a}A280 280 0 0 1 {b}A280 280 0 0 1 {c}z"
        drawing.parts.append(f'<path transform="translate({centre})" d="{outline}" fill="{colour}" stroke="white"/>')
        start = end
    drawing.bottom += 620
    shares = zip(data.labels, values, strict=True)
    drawing.legend([f"\u2068{label}\u2069: {figure(it)} ({it / sum(values):.0%})" for label, it in shares], gap=WIDTH)


def main() -> None:
    kinds = {"bar": bars, "line": lines, "pie": pie}
    if len(sys.argv) != 4 or sys.argv[1] not in kinds:
        sys.exit("Usage: chart.py bar|line|pie OUT.png TITLE, with CSV on standard input")
    try:
        data = read(sys.stdin.buffer.read().decode("utf-8-sig"))
    except (UnicodeError, csv.Error):
        sys.exit("The input is not CSV in UTF-8.")
    drawing = Drawing(sys.argv[3])
    if len(data.names) > 1:
        drawing.legend(data.names)
    kinds[sys.argv[1]](drawing, data)
    drawing.save(Path(sys.argv[2]))
    print(f"Saved as {sys.argv[2]}")


if __name__ == "__main__":
    main()
