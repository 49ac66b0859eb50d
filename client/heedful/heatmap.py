"""Draws an attention map on a terminal: `rich.print(Heatmap.cross(result))`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from rich.cells import cell_len, set_cell_size
from rich.color import Color
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.text import Text

from heedful._display.spelling import labels
from heedful.attention import Axes, Weights
from heedful.results import Result

CELL = 2  # columns to a cell: about square, and room for a wide character above it
LABEL = 14  # the most columns for a row's label, and the most lines for a column's
NOTE = LABEL + 7  # columns for the note after a row

# Night blue, through magenta and orange, to pale yellow. Brightness rises all the way.
_STOPS = np.array([(18, 18, 38), (78, 28, 112), (186, 54, 100), (246, 138, 48), (252, 244, 170)])
_RAMP = [
    Style(bgcolor=Color.from_rgb(*(np.interp(x, range(len(_STOPS)), c) for c in _STOPS.T)))
    for x in np.linspace(0, len(_STOPS) - 1, 48)
]
_SHADES = " ░▒▓█"  # where there is no colour
_ASCII_SHADES = " .:*#"


@dataclass(frozen=True)
class Heatmap:
    """A row for each query and a column for each key, averaged over layers and heads.

    A map wider than the terminal is drawn in bands. Beside each row is the key it weighs most.
    """

    weights: Weights  # [layer, head, query, key]
    axes: Axes
    skip: int = 0  # leading keys to leave out

    @classmethod
    def cross(cls, result: Result) -> Self:
        """A result's cross-attention without the prefix, which draws much of the weight."""
        maps = result.attention
        if maps is None or maps.cross is None or maps.cross_axes is None:
            raise ValueError("this result has no cross-attention; ask for attention='cross'")
        prefix = next((i for i, span in enumerate(result.source_spans) if span), 0)
        return cls(maps.cross, maps.cross_axes, prefix)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        weights = self.weights[..., self.skip :].mean(axis=(0, 1), dtype=np.float32)
        queries = labels(self.axes.queries)
        keys = labels(self.axes.keys)[self.skip :]
        margin = min(LABEL, max(map(cell_len, queries))) + 1
        band = max(1, (options.max_width - margin - NOTE) // CELL)
        cells = _cells(console)
        levels = np.rint(weights / (weights.max() or 1) * (len(cells) - 1)).astype(int)

        for start in range(0, len(keys), band):
            columns = range(start, min(start + band, len(keys)))
            for letters in _upright([keys[column] for column in columns]):
                yield _line(Text(" " * margin + letters))
            for query, row, level in zip(queries, weights, levels, strict=True):
                line = Text(_right_aligned(query, margin - 1) + " ")
                line.append_tokens(cells[level[column]] for column in columns)
                if (peak := int(row.argmax())) in columns:
                    line.append(f" {row[peak]:.2f} {_fitted(keys[peak], LABEL)}", "dim")
                yield _line(line)
            yield Text()

        legend = Text(" " * (margin - 2) + "0 ")
        legend.append_tokens(cells[:: max(1, len(cells) // 8)])
        yield legend.append(f" {weights.max():.2f}  ").append(self._caption(), "dim")

    def _caption(self) -> str:
        layers, heads = self.axes.layers, self.axes.heads
        caption = f"{_count(layers, 'layer')}, {_count(heads, 'head')}"
        if len(layers) * len(heads) > 1:
            caption = f"mean of {caption}"
        return f"{caption}; prefix not shown" if self.skip else caption


def _cells(console: Console) -> list[tuple[str, Style | None]]:
    """How to draw a cell, from the least weight to the most."""
    if console.color_system in ("256", "truecolor") and not console.no_color:
        return [(" " * CELL, style) for style in _RAMP]
    shades = _ASCII_SHADES if console.options.ascii_only else _SHADES
    return [(shade * CELL, None) for shade in shades]


def _upright(names: list[str]) -> Iterator[str]:
    """Lines that spell the labels downwards, each ending just above its column."""
    columns = [_glyphs(label) for label in names]
    columns = [c if len(c) <= LABEL else [*c[: LABEL - 1], "…"] for c in columns]
    for height in range(max(map(len, columns)), 0, -1):
        glyphs = (column[-height] if height <= len(column) else "" for column in columns)
        yield "".join(set_cell_size(glyph, CELL) for glyph in glyphs).rstrip()


def _glyphs(label: str) -> list[str]:
    """The characters of a label, with each combining mark or joined emoji kept on its base."""
    glyphs: list[str] = []
    for character in label:
        if glyphs and (cell_len(character) == 0 or glyphs[-1].endswith("\u200d")):
            glyphs[-1] += character
        else:
            glyphs.append(character)
    return glyphs


def _fitted(label: str, width: int) -> str:
    return label if cell_len(label) <= width else set_cell_size(label, width - 1) + "…"


def _right_aligned(label: str, width: int) -> str:
    label = _fitted(label, width)
    return " " * (width - cell_len(label)) + label


def _line(text: Text) -> Text:
    text.no_wrap, text.overflow = True, "crop"
    return text


def _count(indices: list[int], noun: str) -> str:
    return f"{noun} {indices[0]}" if len(indices) == 1 else f"{len(indices)} {noun}s"
