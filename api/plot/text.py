"""Users' names as plain text, and numbers short enough to read."""

import functools
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager

_LONGEST_NAME = 60


def escaped(name: object) -> str:
    """Return a name with escapes for what cannot be printed, much of which an SVG cannot hold."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1]
        for letter in str(name)
    )


def shown(name: object) -> str:
    """Return a name escaped, and cut in the middle if very long."""
    text = escaped(name)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def plain(texts: Iterable[str]) -> dict[str, Any]:
    """Return Text properties under which these are no markup, and have glyphs if a font does."""
    letters = frozenset("".join(texts)) - {"\n"}
    families = list(matplotlib.rcParams["font.family"])
    if not all(letter.isascii() for letter in letters):
        usual = font_manager.findfont(font_manager.FontProperties())
        families += _families_with(_lacking(usual, letters))
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def longest_line(texts: Iterable[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))


def number(value: float) -> str:
    """Spell a number briefly, as in 0.0123, 4,567, 45.7k or 4.57M."""
    rounded = float(f"{value:.3g}") + 0.0
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if max(size, 1e4) <= abs(rounded) < 1e3 * size:
            return f"{rounded / size:.3g}{unit}"
    return f"{value:,.0f}" if 1e3 <= abs(rounded) < 1e4 else f"{rounded:.3g}"


def exact(value: float, is_wide: bool = False) -> str:
    """Spell a float32, or a float64, with the fewest digits that tell it from every other."""
    with np.errstate(over="ignore"):
        value = float(value if is_wide else str(np.float32(value)))
    return repr(value).removesuffix(".0")


def percentage(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


@functools.lru_cache(maxsize=32)
def _families_with(letters: frozenset[str]) -> tuple[str, ...]:
    """Find installed fonts for letters: matplotlib falls back only on those that it is given."""
    families = []
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        is_regular = font.style == "normal" and font.weight in (400, "normal")
        if letters and is_regular and not font.name.startswith("Last Resort"):
            if (left := _lacking(font.fname, letters)) != letters:
                families.append(font.name)
            letters = left
    return tuple(families)


def _lacking(path: str, letters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files.
        return letters
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))
