"""Tests on fitted parameters, where a symptom goes with another parameter than the one that is tested.

Unmixed values do not depend on the fit's method, so every fit is by `map`, which is quick. Fits are still dear, so each
serves several draws of the symptoms, given the true parameters.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import bidsrl
from bidsrl.core.fit import Fit
from bidsrl.models.registry import find_model
from bidsrl.models.sample import sample_choices, sample_responses
from bidsrl.outputs.names import Output
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.regression.formula import Variable, parse
from nulls.case import ALPHA, Case, coverage, false_positives, for_comparison, power

Random = np.random.Generator
Outcomes = dict[str, Any]

PEOPLE = pd.RangeIndex(68, name="participant_id")
STUDIES = 200
REPEATS = 3  # draws of the symptoms for one fit
SHIFT = 0.4  # of the log of the inverse temperature, per SD of the symptom
RATE_MEAN = 0.3  # of the learning rate's logit
RATE_SPREAD = 0.7

P = {Output.REGRESSIONS: "p"}
INTERVAL = {Output.REGRESSIONS: "low high"}


class Analyst:
    """Fits a study, and runs its regressions as the pipeline does."""

    def __init__(self, trials: pd.DataFrame, model: str, **settings: Any) -> None:
        fit = bidsrl.fit(trials, model, "map", outcome_scale=1, warn=False, **settings)
        named = fit.parameters.assign(name=column_names(fit.parameters))
        self.estimates = named.pivot(index="participant_id", columns="name", values="estimate")
        self.terms = ParameterTerms(find_model(model), fit, seed=0)

    def regress(self, formula: str, people: pd.DataFrame) -> pd.DataFrame:
        outcome, *predictors = parse(formula).variables
        coefficients = bidsrl.regress(formula, self.terms.substitute(people, predictors, [outcome])).coefficients
        return self.terms.widen(coefficients, predictors).set_index("term")

    def finds(self, formula: str, people: pd.DataFrame, term: str) -> bool:
        return self.regress(formula, people)["p"][term] < ALPHA

    def finds_in_estimates(self, formula: str, people: pd.DataFrame, term: str) -> bool:
        return bidsrl.regress(formula, people.join(self.estimates)).coefficients.set_index("term")["p"][term] < ALPHA

    def covers(self, formula: str, people: pd.DataFrame, term: str, truth: float) -> bool:
        row = self.regress(formula, people).loc[term]
        return row["low"] <= truth <= row["high"]


class Shifted:
    """What a skewed symptom shifts: the symptom, whose SD is 1, plus normal noise of SD `noise`."""

    def __init__(self, index: pd.Index, noise: float, random: Random) -> None:
        self.index = index
        self.noise = noise
        self.random = random
        self.values = random.exponential(size=len(index)) - 1 + noise * random.normal(size=len(index))

    def people(self) -> pd.DataFrame:
        """Draw the symptom given the values, with a diagnosis for 30% and two covariates that go with it."""
        centre = self.values - self.noise**2
        caps = stats.truncnorm.rvs((-1 - centre) / self.noise, np.inf, centre, self.noise, random_state=self.random)
        severity = related(caps, 0.9, self.random)
        columns = {
            "caps": caps,
            "group": np.where(severity > np.quantile(severity, 0.7), "patient", "control"),
            "age": related(caps, 0.5, self.random),
            "volume": related(caps, -0.3, self.random),
        }
        return pd.DataFrame(columns, self.index)


def related(values: np.ndarray, correlation: float, random: Random) -> np.ndarray:
    """Draw a variable that has this correlation with the values. Both have an SD of 1."""
    return correlation * values + np.sqrt(1 - correlation**2) * random.normal(size=len(values))


def averaged(outcomes: Callable[[], Outcomes]) -> Outcomes:
    return pd.DataFrame([outcomes() for _ in range(REPEATS)]).mean().to_dict()


def long_form(truth: pd.DataFrame) -> pd.DataFrame:
    return truth.rename_axis(columns="parameter").stack().reset_index(name="estimate")


def play(model: str, truth: pd.DataFrame, random: Random, blocks: int = 4) -> pd.DataFrame:
    """Choices between two options that lose 0.25 or 0.75, in blocks of 15 trials. `truth` has a row per learner."""
    steps = pd.MultiIndex.from_product([range(blocks), range(15)], names=["block", "trial"]).to_frame(index=False)
    trials = truth.index.to_frame(index=False).merge(steps, how="cross").assign(option_1="a", option_2="b")
    payoffs = np.where(random.random((len(trials), 1)) < 0.75, [-0.25, -0.75], [-0.75, -0.25])
    return sample_choices(trials, payoffs, model, long_form(truth), random, outcome_scale=1)


def rw_decay_study(rate: np.ndarray, log_temperature: np.ndarray, random: Random) -> Analyst:
    """`rate` is in SDs of its population."""
    truth = {
        "learning_rate": special.expit(RATE_MEAN + RATE_SPREAD * rate),
        "decay": special.expit(random.normal(1.5, 0.6, len(PEOPLE))),
        "inverse_temperature": np.exp(log_temperature),
    }
    return Analyst(play("rw_decay", pd.DataFrame(truth, PEOPLE), random), "rw_decay")


def unrelated_to_rate(analyst: Analyst, people: pd.DataFrame) -> Outcomes:
    return {
        "predictor": analyst.finds("caps ~ learning_rate + volume + age", people, "learning_rate"),
        "outcome": analyst.finds("learning_rate ~ caps", people, "caps"),
        "groups": analyst.finds("learning_rate ~ group + age", people, "grouppatient"),
        "estimates": analyst.finds_in_estimates("learning_rate ~ caps", people, "caps"),
    }


UNRELATED_TO_RATE = {
    "predictor": false_positives("the learning rate in `caps ~ learning_rate + volume + age`", P),
    "outcome": false_positives("`learning_rate ~ caps`", P),
    "groups": false_positives("the group in `learning_rate ~ group + age`, with 30% patients", P),
    "estimates": for_comparison("`learning_rate ~ caps` on the fit's own estimates"),
}


def rate_slopes(analyst: Analyst, rate: np.ndarray, random: Random) -> Outcomes:
    """Whether intervals hold the true slopes between the learning rate and scores that follow it."""
    everyone = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    rates = special.expit(RATE_MEAN + RATE_SPREAD * everyone)
    in_sds = special.expit(RATE_MEAN + RATE_SPREAD * rate) / rates.std()
    scores = pd.DataFrame({"result": related(in_sds, 0.5, random), "cause": related(rate, 0.5, random)}, PEOPLE)
    return {
        "slope": analyst.covers("result ~ learning_rate", scores, "learning_rate", 0.5 / rates.std()),
        "effect": analyst.covers("learning_rate ~ cause", scores, "cause", 0.5 * np.mean(rates * everyone)),
    }


RATE_SLOPES = {
    "slope": coverage("the slope of a score on the true learning rate, where they correlate 0.5", INTERVAL),
    "effect": coverage("the slope of the true learning rate on such a score", INTERVAL),
}


def choice_noise(random: Random) -> Outcomes:
    shifted = Shifted(PEOPLE, 1, random)
    rate = random.normal(size=len(PEOPLE))
    analyst = rw_decay_study(rate, 1.5 + SHIFT * shifted.values, random)

    def outcomes() -> Outcomes:
        people = shifted.people().assign(score=related(rate, 0.5, random), brain=related(rate, 0.5, random))
        as_outcome = analyst.terms.substitute(people, [], [Variable("learning_rate")])
        paths = bidsrl.mediate("caps", "learning_rate", "score", as_outcome).set_index("path")
        both = "learning_rate + inverse_temperature"
        further = {
            "decay": analyst.finds("decay ~ caps", people, "caps"),
            "log": analyst.finds("log(learning_rate) ~ caps", people, "caps"),
            "spearman": bidsrl.correlate("caps", "learning_rate", as_outcome)["p"][0] < ALPHA,
            "mediation": paths["p"]["indirect"] < ALPHA,
            "two_parameters": analyst.finds(f"caps ~ {both}", people, "learning_rate"),
            "two_reversed": analyst.finds(f"score ~ {both}", people, "inverse_temperature"),
            "one_on_another": analyst.finds("learning_rate ~ inverse_temperature", people, "inverse_temperature"),
            "interaction": analyst.finds("score ~ learning_rate * group", people, "learning_rate:grouppatient"),
            "brain": analyst.finds("caps ~ learning_rate + brain + age", people, "brain"),
            "brain_beyond": analyst.finds("score ~ learning_rate + brain", people, "brain"),
            "power": analyst.finds("score ~ learning_rate", people, "learning_rate"),
            "power_of_estimates": analyst.finds_in_estimates("score ~ learning_rate", people, "learning_rate"),
        }
        return unrelated_to_rate(analyst, people) | rate_slopes(analyst, rate, random) | further

    return averaged(outcomes)


def correlated(random: Random) -> Outcomes:
    correlation = random.choice([-0.7, 0.7])
    shifted = Shifted(PEOPLE, np.sqrt(1 - correlation**2), random)
    rate = random.normal(size=len(PEOPLE))
    analyst = rw_decay_study(rate, 1.5 + SHIFT * (shifted.values + correlation * rate), random)
    return averaged(lambda: unrelated_to_rate(analyst, shifted.people()) | rate_slopes(analyst, rate, random))


def associability_trials(shifted: Shifted, random: Random) -> pd.DataFrame:
    truth = {
        "learning_rate": special.expit(random.normal(0.8, 0.6, len(PEOPLE))),
        "associability_weight": special.expit(random.normal(-0.5, 0.7, len(PEOPLE))),
        "decay": special.expit(random.normal(1.9, 0.5, len(PEOPLE))),
        "sensitivity": random.lognormal(0.06, 0.2, len(PEOPLE)),
        "inverse_temperature": np.exp(1.5 + SHIFT * shifted.values),
    }
    return play("associability", pd.DataFrame(truth, PEOPLE), random)


@cache
def earlier_two_stages() -> Fit:
    random = np.random.default_rng(0)
    trials = associability_trials(Shifted(PEOPLE, 0.75, random), random)
    return bidsrl.fit(trials, "associability", "map", outcome_scale=1, two_stage=True)


def two_stages(random: Random) -> Outcomes:
    shifted = Shifted(PEOPLE, 0.75, random)
    analyst = Analyst(associability_trials(shifted, random), "associability", frozen=earlier_two_stages())

    def outcomes() -> Outcomes:
        people = shifted.people()
        others = ["associability_weight", "decay", "sensitivity"]
        return unrelated_to_rate(analyst, people) | {
            one: analyst.finds(f"{one} ~ caps", people, "caps") for one in others
        }

    return averaged(outcomes)


def sessions(random: Random) -> Outcomes:
    shifted = Shifted(PEOPLE[:30], 1, random)
    levels = [shifted.index, ["post", "pre"], ["calm", "threat"]]
    learners = pd.MultiIndex.from_product(levels, names=["participant_id", "session", "condition"])
    person = learners.get_level_values("participant_id")
    rate = related(random.normal(size=len(shifted.index))[person], 0.8, random)
    later = learners.get_level_values("session") == "post"
    truth = {
        "learning_rate": special.expit(RATE_MEAN + RATE_SPREAD * rate),
        "decay": 0.8,
        "inverse_temperature": np.exp(1.3 + SHIFT * (shifted.values[person] + later)),
    }
    trials = play("rw_decay", pd.DataFrame(truth, learners), random, blocks=2)
    analyst = Analyst(trials, "rw_decay", fixed={"decay": 0.8}, shared=["inverse_temperature"])

    def outcomes() -> Outcomes:
        people = shifted.people()
        wide = analyst.terms.substitute(people, [], [Variable("learning_rate_threat")])
        names = analyst.terms.by_session["learning_rate_threat"]
        long = pd.concat(people.assign(session=session, rate=wide[name]) for session, name in names.items())
        mixed = bidsrl.regress("rate ~ session + caps + (1 | participant_id)", long.reset_index())
        found = mixed.coefficients.set_index("term")["p"] < ALPHA
        one_session = f"caps ~ {names['post']} + volume + age"
        return {
            "session": found["sessionpre"],
            "symptom": found["caps"],
            "predictor": analyst.finds(one_session, people, names["post"]),
            "estimates": analyst.finds_in_estimates(one_session, people, names["post"]),
        }

    return averaged(outcomes)


def hybrid_trials(shifted: Shifted, noise: np.ndarray, random: Random) -> pd.DataFrame:
    count = len(shifted.index)
    truth = {
        "learning_rate": special.expit(random.normal(-0.6, 0.5, count)),
        "associability_weight": special.expit(random.normal(-1.4, 0.5, count)),
        "initial_associability": special.expit(random.normal(0.8, 0.5, count)),
        "value_slope": 0.9 + 0.2 * shifted.values,
        "associability_slope": random.lognormal(-0.2, 0.2, count),
        "intercept": random.normal(0.1, 0.1, count),
        "noise": 0.15 * np.exp(0.15 * shifted.values + 0.3 * noise),
    }
    trials = pd.MultiIndex.from_product([shifted.index, range(60)], names=["participant_id", "trial"]).to_frame(False)
    trials["cue"] = random.choice(["a", "b"], len(trials))
    reinforced = trials["cue"] == np.where(trials["trial"] < 30, "a", "b")
    trials["outcome"] = (reinforced & (random.random(len(trials)) < 1 / 3)) * 1.0
    return sample_responses(trials, "hybrid", long_form(pd.DataFrame(truth, shifted.index)), random)


@cache
def earlier_responses() -> Fit:
    random = np.random.default_rng(0)
    return bidsrl.fit(hybrid_trials(Shifted(PEOPLE[:54], 1, random), random.normal(size=54), random), "hybrid", "map")


def responses(random: Random) -> Outcomes:
    shifted = Shifted(PEOPLE[:54], 1, random)
    noise = random.normal(size=54)
    analyst = Analyst(hybrid_trials(shifted, noise, random), "hybrid", frozen=earlier_responses())

    def outcomes() -> Outcomes:
        people = shifted.people().assign(score=related(noise, 0.5, random))
        return unrelated_to_rate(analyst, people) | {
            "associability_weight": analyst.finds("associability_weight ~ caps", people, "caps"),
            "power": analyst.finds("score ~ noise", people, "noise"),
            "power_of_estimates": analyst.finds_in_estimates("score ~ noise", people, "noise"),
        }

    return averaged(outcomes)


CASES = [
    Case(
        "choice_noise",
        "68 people make 60 choices as `rw_decay`. A skewed symptom, `caps`, raises only their log inverse temperature, "
        "by 0.4 per SD. A `score` and a `brain` measure each correlate 0.5 with the true learning rate.",
        choice_noise,
        {
            **UNRELATED_TO_RATE,
            "decay": false_positives("`decay ~ caps`", P),
            "log": false_positives("`log(learning_rate) ~ caps`", P),
            "spearman": false_positives("the rank correlation of `caps` and the rate", {Output.CORRELATIONS: "p"}),
            "mediation": false_positives("the path from `caps` through the rate to `score`", {Output.MEDIATION: "p"}),
            "two_parameters": false_positives("the rate in `caps ~ learning_rate + inverse_temperature`", P),
            "two_reversed": false_positives("the temperature in `score ~ learning_rate + inverse_temperature`", P),
            "one_on_another": false_positives("`learning_rate ~ inverse_temperature`", P),
            "interaction": false_positives("the interaction in `score ~ learning_rate * group`", P),
            "brain": false_positives("`brain` in `caps ~ learning_rate + brain + age`", P),
            "brain_beyond": for_comparison(
                "`brain` in `score ~ learning_rate + brain`: it does predict the score, but only through the true rate"
            ),
            **RATE_SLOPES,
            "power": power("`score ~ learning_rate`"),
            "power_of_estimates": power("the same on the fit's own estimates, which also follow choice noise"),
        },
        STUDIES,
    ),
    Case(
        "correlated",
        "As in `choice_noise`, but among people with the same symptom, the true learning rate and inverse temperature "
        "correlate 0.7 or −0.7.",
        correlated,
        UNRELATED_TO_RATE | RATE_SLOPES,
        STUDIES,
    ),
    Case(
        "two_stages",
        "68 people make 60 choices as `associability`, whose parameters are hard to tell apart, under a population "
        "frozen from a fit in two stages. A skewed symptom raises only the inverse temperature, which is fixed.",
        two_stages,
        {
            **UNRELATED_TO_RATE,
            "associability_weight": false_positives("`associability_weight ~ caps`", P),
            "decay": false_positives("`decay ~ caps`", P),
            "sensitivity": false_positives("`sensitivity ~ caps`", P),
        },
        STUDIES,
    ),
    Case(
        "sessions",
        "30 people make 30 choices in each of two conditions and two sessions. The decay is fixed, and the conditions "
        "share an inverse temperature, which rises with a skewed symptom and in the second session.",
        sessions,
        {
            "session": false_positives("the session, in a mixed model of one condition's learning rate", P),
            "symptom": false_positives("the symptom, in that model", P),
            "predictor": false_positives("one session's learning rate in `caps ~ learning_rate + volume + age`", P),
            "estimates": for_comparison("the same on the fit's own estimates"),
        },
        STUDIES,
    ),
    Case(
        "responses",
        "54 people respond to 60 cues as `hybrid`, under a frozen population. A skewed symptom raises only their slope "
        "on value and their noise. A `score` goes with the noise, which trades off with no other parameter.",
        responses,
        {
            **UNRELATED_TO_RATE,
            "associability_weight": false_positives("`associability_weight ~ caps`", P),
            "power": power("`score ~ noise`", beside="power_of_estimates"),
            "power_of_estimates": power("the same on the fit's own estimates"),
        },
        STUDIES,
    ),
]
