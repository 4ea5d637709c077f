"""The `plot()` method of library results, which draws the same figures as the report."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import pandas as pd
from pandas.plotting import PlotAccessor

from epicurves.core.errors import InputError, format_suggestion
from epicurves.core.results import Tables

# Keywords of `DataFrame.plot` that go to the report's figure. Any other selects pandas' own plot.
FIGURE_OPTIONS = {"region", "most"}


def plot_result(method: str, tables: Tables, figure: str, **options: Any) -> Any:
    """Draw one figure of a method for interactive use.

    Parameters
    ----------
    method : str
        The name of a module in `epicurves.plots.methods`.
    tables : Tables
        The result's tables, in the form in which the method's script returns them.
    figure : str
        A key of that module's `FIGURES`.
    **options
        Keyword arguments of the figure's function.

    Returns
    -------
    figure : matplotlib.figure.Figure or None
        None if the result has no data for this figure.
    """
    # The module names are computed, so that a fit neither imports matplotlib nor reruns for a new style.
    figures = import_module(f"epicurves.plots.methods.{method}").FIGURES
    if figure not in figures:
        raise InputError(f"there is no figure '{figure}'. {format_suggestion(figure, figures)}")
    saving = import_module(".saving", "epicurves.plots")
    return saving.create_notebook_figure(lambda: figures[figure](tables, **options))


class _ResultPlotAccessor(PlotAccessor):
    def __init__(
        self, table: pd.DataFrame, method: str, figure: str, build_tables: Callable[[], Tables]
    ) -> None:
        super().__init__(table)
        self._method, self._figure, self._build_tables = method, figure, build_tables

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Draw the report's figure or, given any of pandas' own arguments, pandas' plot."""
        if arguments or options.keys() - FIGURE_OPTIONS:
            return super().__call__(*arguments, **options)
        return plot_result(self._method, self._build_tables(), self._figure, **options)


def attach_plot(
    table: pd.DataFrame, method: str, figure: str, build_tables: Callable[[], Tables]
) -> pd.DataFrame:
    """Make `table.plot()` call `plot_result(method, build_tables(), figure)`, and return `table`."""
    # Set on the instance, because a subclass would fail users' checks of type and equality.
    vars(table)["plot"] = _ResultPlotAccessor(table, method, figure, build_tables)
    return table
