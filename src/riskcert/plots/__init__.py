"""Pictures of arrays. Each module's functions return a Matplotlib ``Figure``."""

from riskcert.plots.style import inline_svg as inline_svg
from riskcert.plots.style import new_figure as new_figure
from riskcert.plots.style import save_figure

__all__ = ["save_figure"]
