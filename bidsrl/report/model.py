"""The sections of the group's report that are about the learning model."""

from collections.abc import Mapping

import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.fitting.effects import ALPHA
from bidsrl.models.model import Model
from bidsrl.outputs.names import Output
from bidsrl.report import model_figures
from bidsrl.report.behaviour_figures import leads, parameter_strips
from bidsrl.report.look import spoken
from bidsrl.report.methods import held_at, series
from bidsrl.report.page import Page

METHODS = {
    "hierarchical": "hierarchically, by NUTS",
    "map": "by empirical Bayes",
    "mle": "by maximum likelihood, to each participant alone",
}
DECIDING = ["log_evidence", "lead", "lead_se", "protected_exceedance"]
DESCRIBING = ["log_likelihood", "aicc", "bic", "dic", "elpd_loo", "unreliable_trials"]


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna(axis=1, how="all")
    return table.assign(r_hat=table["r_hat"].map("{:.3f}".format)) if "r_hat" in table else table


def _spaced(table: pd.DataFrame) -> pd.DataFrame:
    """With headings that can wrap."""
    return _tidy(table).rename(columns=lambda name: name if name.startswith("p_") else name.replace("_", " "))


def _verdict(effect: str, rows: pd.DataFrame) -> str:
    found = rows[rows["p_family"] < ALPHA].drop_duplicates(["parameter", "condition"])
    if found.empty:
        return f"No parameter was found to shift with {effect}."
    shifts = []
    for row in found.itertuples():
        where = "" if pd.isna(row.condition) else f" in {row.condition}"
        shifts.append(f"{spoken(row.parameter)}{where} (corrected p = {row.p_family:.2g})")
    return f"These shift with {effect}: {series(shifts)}."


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
            "One study of people like these was simulated on these trials, and fitted again. Each panel gives "
            "the rank correlation of its dots, and the grey line is perfect recovery."
        )
        section.figure(model_figures.recovery(checks[Output.RECOVERY_PAIRS], checks[Output.RECOVERY]), caption)
        caption = (
            "Rank correlations of true and recovered values. Where recovery is poor, differences between people's "
        )
        section.table(_tidy(checks[Output.RECOVERY]), caption + "estimates are mostly noise.")

    def _add_comparison(self, checks: Mapping[Output, pd.DataFrame]) -> None:
        section = self["Model comparison"]
        comparison = checks[Output.COMPARISON]
        whole = comparison.drop_duplicates("model", keep="last")
        if len(whole) > 1:
            section.text(
                f"The evidence chooses {whole.query('best')['model'].item()}. A model's evidence is how well a "
                "population that is fitted to the other participants predicts each one. The best is the simplest "
                "model that no other leads by more than a standard error and more than 3."
            )
            caption = "Each model's log evidence, over all conditions, less the best one's, ± one standard error."
            section.figure(leads(whole), caption)
            shown = comparison[["model", "condition", "best", *DECIDING, "converged"]]
            section.table(_spaced(shown), "Higher is better. Protected exceedance comes from the same evidence.")
        caption = (
            "Other criteria, which decide nothing. Lower is better for AICc, BIC and DIC; higher for the "
            "log-likelihood and elpd_loo."
        )
        section.table(_spaced(comparison[["model", "condition", *DESCRIBING]]), caption)
        if Output.LIKELIHOOD_RATIOS in checks:
            caption = "Likelihood ratios of nested models, summed over participants. Such sums have no p-value."
            section.table(_tidy(checks[Output.LIKELIHOOD_RATIOS]), caption)
        if Output.MODEL_RECOVERY in checks:
            caption = "Model recovery: a study was simulated from each model, and judged by the same evidence."
            section.table(_spaced(checks[Output.MODEL_RECOVERY]), caption)

    def add_effects(self, effects: pd.DataFrame, quality: pd.DataFrame) -> None:
        section = self["Symptoms and learning"]
        section.text(
            f"Each effect was put inside the hierarchy of {effects['model'].iloc[0]}, with the covariates, on every "
            f"parameter at once. It counts as shifting a parameter if p_family, which is corrected for the number of "
            f"parameters, is under {ALPHA}."
        )
        for effect, rows in effects[effects["tested"]].groupby("effect", sort=False):
            section.heading(str(effect))
            section.text(_verdict(str(effect), rows))
            caption = "Posterior means, with 95% intervals for each (thick) and for all at once (thin)."
            section.figure(model_figures.effect_intervals(rows), caption)
            caption = "Shifts on the link's scale, per unit of the predictor; the standardized ones are per SD."
            section.table(_spaced(rows.drop(columns=["effect", "tested", "model", "r_hat", "ess"])), caption)
        if len(quality):
            section.heading("Could the quality of behaviour explain an effect?")
            caption = "Whether the model fits better or worse with each effect, and whether anyone excluded differs."
            section.table(quality, caption)
