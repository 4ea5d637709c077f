"""A figure that holds only a message."""

from matplotlib.figure import Figure

from epicurves.plots.style import GREY, create_figure


def create_message_figure(message: str) -> Figure:
    """Create a figure that shows `message` instead of data."""
    figure, axes = create_figure(height=0.6)
    axes.set_axis_off()
    axes.text(0.5, 0.5, message, ha="center", va="center", color=GREY)
    return figure
