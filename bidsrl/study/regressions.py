"""The study file's sections about measures and regressions."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Name, Section

Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
BuiltIn = Literal[
    "response_time",
    "switching_history",
    "switching_condition",
    "switching_associability",
    "switching_activity",
    "switching_surprise",
]


class Measures(Section):
    tables: list[str] = []
    """Tables with a `participant_id` column, or from FreeSurfer's `asegstats2table`."""


class Analysis(Section):
    """An entry of [regressions]. It has exactly one of the first four keys."""

    formula: str | None = None
    """A linear or logistic model, with or without random effects, in [lme4's notation](regressions.md#formulas)."""
    analysis: BuiltIn | None = None
    """A [built-in analysis of trials](regressions.md#built-in-analyses-of-trials)."""
    correlate: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    """Two columns to correlate."""
    mediation: Annotated[list[str], Field(min_length=3, max_length=3)] | None = None
    """A predictor, a mediator and an outcome."""

    table: str = "measures"
    """`measures`, `sessions`, `regions`, `trials` or a [file](regressions.md#tables). Not with `analysis`."""
    subset: str | None = None
    """A condition such as `age >= 18 & site != 'b'`. A row where it is unknown is left out."""
    each: dict[Name, Annotated[list[str], Field(min_length=1)]] = {}
    """Lists of values for `{placeholders}`, which make a [family](regressions.md#families)."""
    correction: Literal["bonferroni", "holm", "fdr"] = "bonferroni"
    """How `p_family` corrects over the family; `fdr` is Benjamini and Hochberg's."""
    errors: Literal["robust", "classical"] = "robust"
    """`robust` [tests](regressions.md#tests) hold under unequal variances and missing random slopes. `classical` gives
    those of R's `lm`, `glm` and lme4 for the formula as written, to re-run a paper."""

    family: Literal["gaussian", "binomial"] = "gaussian"
    """With `formula`: `binomial` is logistic, for an outcome of 0 and 1, or of two labels of which the second counts as
    1."""
    reml: bool = True
    """With `formula`: `false` fits a linear mixed model by maximum likelihood."""
    without: Texts = []
    """With `formula` or `analysis`: terms, each of which makes a rival without the fixed terms that contain it."""
    against: Texts = []
    """With `formula`: the whole formulas of rivals."""
    jackknife: bool = False
    """With `formula` or `analysis`: repeat each comparison without each participant in turn."""
    imputations: Annotated[int, Field(ge=2, le=1000)] | None = None
    """With `formula`: the number of multiple imputations; 50 is usually enough. By default only complete rows are
    used."""
    per_participant: bool = False
    """With `formula`: fit a linear model in each participant, and t-test the coefficients across them."""

    activity: Texts = []
    """With `switching_activity`: the measures of brain activity."""
    symptom: Texts = []
    """With `switching_activity`: the symptoms."""
    random_slope: bool = True
    """With `analysis`: `false` gives Brown's form, which has only a random intercept and, unless `errors` is given,
    classical errors."""

    method: Literal["spearman", "pearson"] = "spearman"
    """With `correlate`: the kind of correlation."""

    covariates: Texts = []
    """With `analysis` or `mediation`: columns to adjust for."""
    samples: Annotated[int, Field(ge=100, le=100_000)] = 5000
    """With `mediation`: the number of random samples behind the indirect path's interval."""


Regressions: TypeAlias = dict[
    str, Annotated[Analysis, BeforeValidator(lambda value: {"formula": value} if isinstance(value, str) else value)]
]
