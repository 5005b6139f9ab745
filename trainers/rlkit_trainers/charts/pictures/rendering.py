"""Users' text in a picture, and the picture as bytes."""

import warnings

from matplotlib.figure import Figure

from rlkit_trainers.runs.curves import to_png


def plain(text: str, most: int = 40) -> str:
    """Users' text, which must neither be read as mathematics nor crowd the picture."""
    shown = "".join(char if char.isprintable() else " " for char in text)
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def render(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A name in a script that the font lacks shows as boxes.
        return to_png(figure)
