import io

import numpy as np
from rich.cells import cell_len
from rich.console import Console

from heedful import Axes
from heedful.heatmap import Heatmap


def draw(weights, queries, keys, **settings):
    console = Console(file=io.StringIO(), **{"width": 80, "color_system": None} | settings)
    console.print(Heatmap(np.float32(weights)[None, None], Axes([5], [2], queries, keys)))
    return console.file.getvalue()


def test_wide_and_combining_characters_line_up():
    weights = [[1, 0, 0], [0, 0.75, 0.25], [0, 0.25, 0.75]]
    picture = draw(weights, ["▁the", "▁출구", "."], ["▁출구", "e\u0301t", "."])
    assert picture.splitlines() == [
        "     출e\u0301",
        "     구t .",
        " the ██     1.00 출구",
        "출구   ▓▓░░ 0.75 e\u0301t",
        "   .   ░░▓▓ 0.75 .",
        "",
        "   0   ░░▒▒▓▓██ 1.00  layer 5, head 2",
    ]


def test_hangul_that_was_cut_into_bytes_is_put_together():
    picture = draw([[0, 1, 0], [1, 0, 0]], ["Ġcaf", "Ã©"], ["Ġì¶", "ľêµ¬", "Ġ"])
    assert picture.splitlines()[:4] == [
        "      출",
        "    출구▁",
        "caf   ██   1.00 출구",
        "  é ██     1.00 출",
    ]


def test_a_wide_map_is_drawn_in_bands_with_nothing_lost():
    picture = draw(np.full((1, 100), 0.01), ["a" * 40], ["long" * 9] * 100, width=60)
    *grid, _legend = picture.splitlines()
    assert max(map(cell_len, grid)) <= 60
    assert "".join(grid).count("██") == 100


def test_escape_codes_and_markup_are_shown_not_run():
    picture = draw([[1]], ["\x1b[2J[red]"], ["\x9b\n"])
    assert r"\x1b[2J[red]" in picture
    assert r"\x9b\n" in picture
    assert not {"\x1b", "\x9b"} & set(picture)


def test_colour_runs_from_dark_to_bright():
    picture = draw([[0, 1]], ["q"], ["a", "b"], color_system="truecolor", no_color=False)
    assert "\x1b[48;2;18;18;38m  \x1b[0m\x1b[48;2;252;244;170m  " in picture
