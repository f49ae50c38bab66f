"""The results of a fit: its numbers, with the summary and the plots that show them."""

from __future__ import annotations

from .errors import check_alpha, warn
from .labelled.bootstrap import BootstrapResults
from .labelled.curves import CurveResults
from .labelled.exclusion import ExclusionResults
from .labelled.sectors import ShiftShareResults
from .labelled.weak import WeakInstrumentResults
from .report import curve_plots, design_plots, paper_plots, plots
from .report.cautions import cautions
from .report.summary import summarise
from .report.tables import Summary


class NPIVResults(
    BootstrapResults, CurveResults, WeakInstrumentResults, ShiftShareResults, ExclusionResults
):
    """The results of `NPIV.fit`.

    They can be pickled and copied, for the same version of the package. `to_frame` is the
    lasting output. Each ``plot_*`` method takes an ``ax`` and returns it, and its `target`
    defaults to the first headline target.

    Attributes
    ----------
    model : NPIV
        The model that was fitted.
    diagnostics : Diagnostics
        The tests of the instruments, and the reach of each target.
    selection : Selection or None
        The sizes that `NPIV.select_sieve` tried and chose.
    """

    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimates with their default intervals, and the evidence on the instruments.

        A linear fit stands beside OLS, the first stage and the reduced form. A sieve fit stands
        beside the plug-in estimators, with the paper's diagnostics in words.
        """
        check_alpha(alpha)
        return summarise(self, alpha)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _announce(self) -> None:
        for message, category in cautions(self):
            warn(message, category)

    def _prepare_summary(self) -> None:
        self.summary()

    plot_first_stage = paper_plots.plot_first_stage
    plot_reduced_form = paper_plots.plot_reduced_form
    plot_leave_one_out = paper_plots.plot_leave_one_out
    plot_curve = curve_plots.plot_curve
    plot_effect = curve_plots.plot_effect
    plot_surface = curve_plots.plot_surface
    plot_compare = plots.plot_compare
    plot_singular_values = plots.plot_singular_values
    plot_path = plots.plot_path
    plot_implied_weights = curve_plots.plot_implied_weights
    plot_primary_residual = plots.plot_primary_residual
    plot_secondary_residual = plots.plot_secondary_residual
    plot_sensitivity = plots.plot_sensitivity
    plot_exclusion_sensitivity = design_plots.plot_exclusion_sensitivity
    plot_rotemberg_weights = design_plots.plot_rotemberg_weights
