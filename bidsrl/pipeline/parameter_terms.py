"""Fitted parameters as the outcome or the predictors of a test."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.core.problems import listing, refusal
from bidsrl.models.model import Model
from bidsrl.models.registry import find_model
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.regression_sessions import in_sessions, session_columns
from bidsrl.regression.formula import Variable, parse
from bidsrl.regression.linear import Regression, regress

if TYPE_CHECKING:
    from bidsrl.fitting.unmixing import Unmixed


class ParameterTerms:
    """Puts unmixed values in the place of a fit's estimates. They are computed once, when a test first needs them."""

    def __init__(self, model: Model, fit: Fit, seed: int, nuisance: Sequence[str] = ()) -> None:
        self.model = model
        self.fit = fit
        self.seed = seed
        self.nuisance = nuisance  # parameters to allow for that the fit left out, such as perseveration
        self._name_of_row = pd.Index(column_names(fit.parameters))
        self.names = list(self._name_of_row.unique())
        sessions = fit.parameters["session"].dropna().unique() if "session" in fit.parameters else []
        self.by_session = session_columns(self.names, sessions)
        self._columns = {name: [name] for name in self.names}
        self._columns |= {name: list(columns.values()) for name, columns in self.by_session.items()}

    def among(self, columns: Iterable[str]) -> list[str]:
        """The parameters' columns that these name. A name without its session stands for every session's."""
        return list(dict.fromkeys(name for column in columns for name in self._columns.get(column, [])))

    def substitute(
        self, measures: pd.DataFrame, predictors: Sequence[Variable], outcomes: Sequence[Variable] = ()
    ) -> pd.DataFrame:
        """Return the measures, which are indexed by participant, as one test should see them.

        Choose the test's rows from the original measures: a subset on a parameter means its estimate.
        """
        variables = [one for one in (*predictors, *outcomes) if one.column in self._columns]
        if not variables:
            return measures
        _check_transforms(variables)
        predicts = self._name_of_row.isin(self.among(variable.column for variable in predictors))
        self._check_adjustment(predictors, outcomes)
        unmixed: dict[str, pd.Series] = {}
        for variable in variables:
            if variable.transform == "log":
                values = np.exp(self._unmixed.values(predicts, np.log))
            else:
                values = self._unmixed.values(predicts)
            # Someone with no estimate has no responses, and their value would be the population's mean.
            values = pd.Series(values, self.fit.parameters["participant_id"])
            values = values.where(self.fit.parameters["estimate"].notna().to_numpy())
            unmixed |= {name: values[self._name_of_row == name] for name in self._columns[variable.column]}
        return measures.assign(**unmixed)

    def trade_off(self, one: Variable, other: Variable) -> bool:
        """Whether these are parameters that the same trials inform."""
        first, second = (self._unmixed.cells[0][self._name_of_row.isin(self.among([v.column]))] for v in (one, other))
        return bool(np.isin(first, second).any())

    def _check_adjustment(self, predictors: Sequence[Variable], outcomes: Sequence[Variable]) -> None:
        """An outcome loses the error that it shares with other parameters, and with it whatever shifts those."""
        for outcome in outcomes:
            related = [one for one in predictors if self.trade_off(outcome, one)]
            if related and len(related) < len(predictors):
                cause = f"{outcome} is estimated together with {listing(map(str, related))}, and cannot be adjusted"
                remedy = "Leave that out: the test already allows for the model's other parameters."
                raise refusal(f"{cause} for that while something else is tested.", remedy)

    def widen(self, coefficients: pd.DataFrame, predictors: Sequence[Variable]) -> pd.DataFrame:
        """Widen the intervals of the slopes on parameters, whose scale is itself estimated. No p changes."""
        # A slope per rank or per SD is on the scale of the values themselves.
        scaled = [one for one in predictors if one.column in self._columns and one.transform not in ("rank", "scale")]
        if not scaled:
            return coefficients
        from bidsrl.fitting.unmixing import widened

        errors = {str(one): self._average(self._unmixed.scale_error, one.column) for one in scaled}
        squares = [sum(errors.get(part, 0) ** 2 for part in term.split(":")) for term in coefficients["term"]]
        estimate, low, high = coefficients[["estimate", "low", "high"]].to_numpy(float).T
        low, high = widened(estimate, low, high, np.sqrt(squares))
        touched = np.array(squares) > 0
        return coefficients.assign(
            low=coefficients["low"].mask(touched, low), high=coefficients["high"].mask(touched, high)
        )

    def reliability(self, columns: Iterable[str]) -> dict[str, float]:
        """For each parameter among the columns, the share of its unmixed values' variance that is true."""
        return {name: self._average(self._unmixed.reliability, name) for name in columns if name in self._columns}

    def _average(self, by_row: np.ndarray, column: str) -> float:
        return float(by_row[self._name_of_row.isin(self._columns[column])].mean())

    @cached_property
    def _unmixed(self) -> "Unmixed":
        from bidsrl.fitting.unmixing import unmix_fit

        return unmix_fit(self.model, self.fit, self.seed, self.nuisance)


def regress_parameters(
    formula: str, table: pd.DataFrame, fit: Fit, model: Model | None = None, seed: int = 0, **options: Any
) -> Regression:
    """Fit a regression that names some of a fit's parameters, so that a difference in one cannot pass for another.

    `table` has the other variables, and a column or an index of `participant_id`. A parameter is named as in
    measures.tsv, such as `learning_rate_loss`; if the table has a column `session`, the name may leave the session out.
    `model` is needed only if it is your own. `options` are those of `regress`.
    """
    parsed = parse(formula)
    terms = ParameterTerms(model or find_model(fit.model), fit, seed)
    if not terms.among(parsed.columns):
        raise refusal(f"{formula!r} names no fitted parameter.", f"The fit has {listing(terms.names)}.")
    people = pd.Index(table.get("participant_id", table.index))
    fitted = pd.DataFrame(index=fit.parameters["participant_id"].unique())
    if not people.isin(fitted.index).any():
        raise refusal("Nobody in the table is in the fit.", "Give it a column `participant_id`, spelled as in the fit.")

    outcome, *predictors = parsed.variables
    values = terms.substitute(fitted, predictors, [outcome])
    columns = {}
    for name in parsed.columns:
        if name in values:
            columns[name] = values[name].reindex(people).to_numpy()
        elif name in terms.by_session and "session" in table:
            columns[name] = in_sessions(values, terms.by_session[name], table["session"].set_axis(people)).to_numpy()
        elif name in terms.by_session:
            remedy = f"Give the table a column `session`, or name one of {listing(terms.among([name]))}."
            raise refusal(f"There is a {name} for each session.", remedy)
    regression = regress(formula, table.assign(**columns), **options)
    # The table is cached, so this is the one that the regression shows from here on.
    regression.coefficients[["low", "high"]] = terms.widen(regression.coefficients, predictors)[["low", "high"]]
    return regression


def _check_transforms(variables: list[Variable]) -> None:
    logged = {variable.column for variable in variables if variable.transform == "log"}
    for variable in variables:
        if variable.transform in ("sqrt", "factor"):
            remedy = f"Use {variable.column} itself, or its log."
            raise refusal(f"{variable} cannot be tested, because {variable.column} is a fitted parameter.", remedy)
        if variable.column in logged and variable.transform != "log":
            raise refusal(f"{variable.column} is a fitted parameter, and is used with and without log.", "Choose one.")
