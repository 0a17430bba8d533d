"""Run one analysis, and give its rows of the output tables."""

import numpy as np
import pandas as pd

from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.pipeline.regression_plan import Member
from bidsrl.regression.comparison import compare
from bidsrl.regression.correlation import correlate
from bidsrl.regression.imputation import regress_imputed
from bidsrl.regression.linear import Regression, estimate
from bidsrl.regression.mediation import mediate
from bidsrl.regression.per_participant import mean_coefficients, own_coefficients
from bidsrl.regression.specification import PARTICIPANT, Specification

Results = dict[Output, pd.DataFrame]


def run_member(
    member: Member, rows: pd.DataFrame, models: list[Specification], seed: int
) -> tuple[Results, list[Note]]:
    settings, model, notes = member.settings, models[0], []
    about = {"method": settings.method, "n": len(model.outcome), "participants": model.participants.nunique()}
    if settings.correlate:
        x, y = settings.correlate
        results = {Output.CORRELATIONS: correlate(x, y, rows, settings.method, settings.errors)}
    elif settings.mediation:
        x, mediator, y = settings.mediation
        paths = mediate(x, mediator, y, rows, settings.covariates, settings.samples, seed, settings.errors)
        results = {Output.MEDIATION: paths}
        about["method"] = "mediation"
        if failed := settings.samples - int(results[Output.MEDIATION]["samples"].max()):
            notes.append(Note(f"Regression {member.name}: {failed} bootstrap samples could not be estimated."))
    elif settings.imputations:
        pooled = regress_imputed(str(model.formula), rows, settings.family, settings.imputations, seed, settings.errors)
        results, about["method"] = {Output.REGRESSIONS: pooled}, "imputed"
    elif settings.per_participant:
        own = own_coefficients(model)
        results = {Output.REGRESSIONS: mean_coefficients(model, own)}
        about = {"method": "per_participant", "n": model.participants.isin(own.index).sum(), "participants": len(own)}
        reason, scope = "Their rows cannot estimate every coefficient.", f"the regression {member.name}"
        notes += [Note(reason, person, scope) for person in model.participants.difference(own.index)]
    else:
        fit = estimate(model, settings.reml)
        results = {Output.REGRESSIONS: fit.coefficients, Output.ANOVA: fit.anova.assign(n=len(fit.outcome))}
        results |= {Output.RANDOM_EFFECTS: _random_effects(fit)} if model.random else {}
        about |= {"method": fit.method, "log_likelihood": fit.log_likelihood, "aic": fit.aic, "bic": fit.bic}
        about |= {"residual_variance": fit.residual_variance, "singular": fit.singular if model.random else None}
        if models[1:]:
            results |= _comparisons(member, estimate(model, False) if fit.method == "REML" else fit, models[1:], notes)
    described = {"formula": str(model.formula), "table": settings.table, "subset": settings.subset}
    centres = ", ".join(f"{variable} = {centre:.8g}" for variable, centre in model.centres.items())
    described |= {"family": settings.family, "errors": settings.errors, "centres": centres or None}
    return {Output.REGRESSION_FITS: pd.DataFrame([described | about])} | results, notes


def _random_effects(fit: Regression) -> pd.DataFrame:
    """A row for each variance, and for each covariance that was estimated."""
    covariance, (second, first) = fit.random_covariance, np.nonzero(fit.rows.free)
    values, sd = covariance.to_numpy()[first, second], np.sqrt(np.diag(covariance))
    spread = np.where((first != second) & (sd[first] * sd[second] > 0), sd[first] * sd[second], np.nan)
    return pd.DataFrame(
        {
            "group": fit.specification.formula.group,
            "term": covariance.columns[first],
            "other_term": covariance.columns[second].where(first != second),
            "covariance": values,
            "sd": np.where(first == second, sd[first], np.nan),
            "correlation": values / spread,
        }
    )


def _comparisons(member: Member, fit: Regression, rivals: list[Specification], notes: list[Note]) -> Results:
    fits = {str(rival.formula): estimate(rival, reml=False) for rival in rivals}
    tests, left_out = compare(fit, fits, member.settings.jackknife)
    if len(untested := tests.loc[tests["chi2"].notna() & tests["p"].isna(), "rival"]):
        notes.append(
            Note(
                f"Regression {member.name} has no p-value against {listing(untested)}: they differ in both fixed and "
                "random effects, or in a term that rests on one participant."
            )
        )
    if left_out.empty:
        return {Output.REGRESSION_COMPARISONS: tests}
    lost_p = left_out["p"].isna() & left_out["rival"].isin(tests.loc[tests["p"].notna(), "rival"])
    if len(needed := left_out.loc[left_out["aic_difference"].isna() | lost_p, PARTICIPANT].unique()):
        notes.append(Note(f"Regression {member.name} cannot be tested without {listing(needed)}: see its jackknife."))
    by_rival = left_out.groupby("rival")
    extremes = {"jackknife_chi2_min": by_rival["chi2"].min(), "jackknife_chi2_max": by_rival["chi2"].max()}
    tests = tests.join(pd.DataFrame(extremes | {"jackknife_p_max": by_rival["p"].max()}), on="rival")
    return {Output.REGRESSION_COMPARISONS: tests, Output.JACKKNIFE: left_out}
