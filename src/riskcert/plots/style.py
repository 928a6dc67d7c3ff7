"""The house style, and figures as files or as text. Nothing here touches pyplot's state."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from riskcert.errors import bad_argument
from riskcert.formats.files import PathLike, staged

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
RED = "#d55e00"
SKY = "#56b4e9"
_CYCLE = [BLUE, RED, "#009e73", "#e69f00", "#cc79a7", SKY]  # For lines that name no colour.
GREY = "#9aa0a6"
INK = "#24292f"

# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={_CYCLE})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#eceef1",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "savefig.dpi": 150,
    "svg.hashsalt": "riskcert",
    "text.color": INK,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}
_style_lock = threading.RLock()


@contextmanager
def new_figure(width: float = 6.4, height: float = 4.0) -> Iterator[Figure]:
    """Yield an empty figure, sized in inches. What is drawn in the block has the house style."""
    with _use_house_style():
        yield Figure(figsize=(width, height), layout="constrained")


def plain(text: object) -> str:
    """Return a user's text as a label in which dollar signs do not start a formula."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure as PNG, SVG or PDF, by the path's suffix; whole, or not at all."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _METADATA:
        raise bad_argument("path", "a name that ends in .png, .svg or .pdf", str(path))
    with _use_house_style(), staged(path) as scratch:
        figure.savefig(scratch, format=kind, metadata=_METADATA[kind])


def inline_svg(figure: Figure) -> str:
    """Return a figure as an ``<svg>`` element for an HTML page. Its text is drawn as shapes."""
    text = io.StringIO()
    with _use_house_style():
        figure.savefig(text, format="svg", metadata=_METADATA["svg"])
    return "<svg" + text.getvalue().partition("<svg")[2]


@contextmanager
def _use_house_style() -> Iterator[None]:
    # Matplotlib's settings are the process's, so threads take turns.
    with _style_lock, matplotlib.style.context(_STYLE, after_reset=True):
        yield
