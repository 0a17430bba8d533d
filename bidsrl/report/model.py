"""The sections of the group's report that are about the learning model."""

from collections.abc import Mapping

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.report import model_figures
from bidsrl.report.behaviour_figures import criteria, parameter_strips
from bidsrl.report.methods import held_at
from bidsrl.report.page import Page

METHODS = {
    "hierarchical": "hierarchically, by NUTS",
    "map": "by empirical Bayes",
    "mle": "by maximum likelihood, to each participant alone",
}


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna(axis=1, how="all")
    return table.assign(r_hat=table["r_hat"].map("{:.3f}".format)) if "r_hat" in table else table


class ModelPage(Page):
    def add_model(self, model: Model, fit: Fit, checks: Mapping[Output, pd.DataFrame]) -> None:
        self._add_fit(model, fit)
        self._add_predictions(model, checks)
        self._add_comparison(checks)

    def _add_fit(self, model: Model, fit: Fit) -> None:
        section, checks = self["Model"], fit.diagnostics
        fixed = ", ".join(f"{name} = {held_at(value)}" for name, value in fit.fixed.items())
        scaled = f", with outcomes divided by {fit.outcome_scale:g}" * (fit.outcome_scale != 1)
        section.text(
            f"{fit.model}: {model.summary} It was fitted {METHODS[fit.method]}{scaled}. Fixed: {fixed or 'nothing'}."
        )
        verdict = f"The fit {'converged' if fit.converged else 'did not converge'}"
        if "r_hat" in checks:
            verdict += f": R-hat at most {checks['r_hat']:.3f}, bulk effective sample size at least "
            verdict += f"{checks['ess_bulk']:.0f}, and {checks['divergences']} divergences in {checks['draws']} draws"
        section.text(f"{verdict}.")
        section.figure(parameter_strips(fit.parameters), "Each dot is one participant's estimate.")
        if len(fit.population):
            caption = "The population's mean and spread, on the scale of each parameter's link, with any 95% intervals."
            section.table(_tidy(fit.population), caption)

    def _add_predictions(self, model: Model, checks: Mapping[Output, pd.DataFrame]) -> None:
        section = self["Model checks"]
        caption = "The group's mean behaviour, and its mean and 95% band in studies simulated from the fit."
        caption += "" if model.pavlovian else " The best option is the one that paid most over the block."
        section.figure(model_figures.predictive_curves(checks[Output.PREDICTIVE], model.pavlovian), caption)
        caption = "Calibration, in five bins of the model's prediction. A calibrated model lies on the grey line."
        section.figure(model_figures.calibration(checks[Output.CALIBRATION], model.pavlovian), caption)
        if Output.PERFORMANCE in checks:
            caption = "Simulated performance when everyone is given one value of a parameter, and keeps their others."
            section.figure(model_figures.performance(checks[Output.PERFORMANCE]), caption)
        section.heading("How well can these trials recover each parameter?")
        caption = (
            "People like these were simulated on these trials, and fitted again. The grey line is perfect recovery."
        )
        section.figure(model_figures.recovery(checks[Output.RECOVERY_PAIRS]), caption)
        caption = (
            "Rank correlations of true and recovered values. Where recovery is poor, differences between people's "
        )
        section.table(_tidy(checks[Output.RECOVERY]), caption + "estimates are mostly noise.")

    def _add_comparison(self, checks: Mapping[Output, pd.DataFrame]) -> None:
        section, comparison = self["Model comparison"], checks[Output.COMPARISON]
        shown = _tidy(comparison.drop(columns=["frequency", "elpd_loo_se", "parameters", "n"]))
        shown.columns = shown.columns.str.replace("_", " ")
        section.table(shown, "Lower is better for AICc, BIC and DIC; higher for the log-likelihood and elpd_loo.")
        if len(whole := comparison.drop_duplicates("model", keep="last")) > 1:
            caption = "Each criterion, over all conditions, less that of the model which does best by it."
            section.figure(criteria(whole), caption)
        if Output.LIKELIHOOD_RATIOS in checks:
            caption = "Likelihood-ratio tests of nested models, summed over participants."
            section.table(_tidy(checks[Output.LIKELIHOOD_RATIOS]), caption)
        if Output.MODEL_RECOVERY in checks:
            shares = checks[Output.MODEL_RECOVERY].pivot_table("share_best", "simulated", "fitted", sort=False)
            caption = (
                "Model recovery: of people simulated from each model (rows), the share whom each fits best by AICc."
            )
            section.table(shares.reset_index(), caption)

    def add_effects(self, effects: pd.DataFrame, quality: pd.DataFrame) -> None:
        section = self["Symptoms and learning"]
        section.text(
            "Each effect was put inside the hierarchy, with the covariates, on every parameter at once. This is the "
            "primary test of whether it shifts a parameter. The intervals are not corrected for their number."
        )
        for effect, rows in effects[effects["tested"]].groupby("effect", sort=False):
            section.heading(str(effect))
            section.figure(model_figures.effect_intervals(rows), "Posterior means and 95% intervals.")
            caption = "Shifts on the link's scale, per unit of the predictor; the standardized ones are per SD."
            section.table(_tidy(rows.drop(columns=["effect", "tested"])), caption)
        if len(quality):
            section.heading("Could the quality of behaviour explain an effect?")
            caption = "Whether the model fits better or worse with each effect, and whether anyone excluded differs."
            section.table(quality, caption)
