"""Regressions on regions' values: the size of the signals, one unit, and those who define a region."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support_robustness import robust_p, robust_slope

from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.task import Event, Task
from bidsrl.outputs.names import Output
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.region_regressions import qualified
from bidsrl.pipeline.region_rows import RegionRows
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.regression_rows import checked_models, in_subset
from bidsrl.pipeline.regression_runs import run_member
from bidsrl.pipeline.regression_tables import SESSION_OF_ROW
from bidsrl.study.imaging import Glm
from bidsrl.study.regressions import Analysis

N = 60
TASK = Task((Event("cue", {"value": "value"}),))
GLM = FirstLevel("main", Glm(), TASK, list_contrasts(TASK, pd.DataFrame({"condition": [*"ab"], "missed": False}), {}))
COLUMNS = pd.DataFrame({"region": "r", "glm": "main", "contrast": ["valueA", "valueB"], "measure": ["a", "b"]})


@pytest.fixture
def measures():
    """Brains respond per unit. The signals' size goes with caps, and the response itself with age."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(N, 2)), [f"sub-{n}" for n in range(N)], ["caps", "age"])
    for condition, mean in (("a", 1), ("b", 2)):
        sd = mean * np.exp(0.2 * table["caps"] + random.normal(0, 0.15, N))
        table[f"signal_sd_main_value_{condition}"] = sd
        table[f"{condition}_mean"] = sd * (1 + 0.1 * table["age"] + random.normal(0, 0.1, N))
    return table.assign(participant_id=table.index)


def analyse(measures, **settings):
    """The results as they are, and as they are reported."""
    member = plan_regressions({"test": Analysis(**settings)})[0].members[0]
    regions = RegionRows({"main": GLM}, measures, COLUMNS, {"value": {"pre": "a_mean", "post": "b_mean"}})
    rows = measures
    if settings.get("table") == "sessions":
        visits = [{"session": "pre", "value": rows["a_mean"]}, {"session": "post", "value": rows["b_mean"]}]
        rows = pd.concat(measures.assign(**one, **{SESSION_OF_ROW: one["session"]}) for one in visits)
        rows["caps"] += np.random.default_rng(1).normal(0, 0.2, len(rows))
    if settings.get("table") == "regions":
        labels = [{"condition": one, "contrast": f"value{one.upper()}", "mean": rows[f"{one}_mean"]} for one in "ab"]
        rows = pd.concat(measures.assign(region="r", glm="main", **one) for one in labels)
    rows = regions.in_one_unit(member, in_subset(member, rows))
    models = checked_models(member, rows)
    plain = run_member(member, rows, models, 0)[0]
    return plain, qualified(member, rows, models[0], plain, regions, 0)[0]


def terms(results, output=Output.REGRESSIONS):
    return results[output].set_index("term")


def less_size(measures):
    sd = measures["signal_sd_main_value_a"]
    return measures.assign(a_mean=measures["a_mean"] - measures["a_mean"].mean() * (sd / sd.mean() - 1))


def test_a_symptom_must_also_hold_with_the_signals_size_taken_out(measures):
    plain, held = map(terms, analyse(measures, formula="caps ~ a_mean + age"))
    slope, se, df = robust_slope(smf.ols("caps ~ a_mean + age", less_size(measures)).fit())
    assert plain["p"]["a_mean"] < 0.001 < 0.05 < held["p"]["a_mean"]
    assert held["low"]["a_mean"] == pytest.approx(stats.t.ppf(0.025, df, slope, se))
    assert held["high"]["a_mean"] == pytest.approx(max(plain["high"]["a_mean"], stats.t.ppf(0.975, df, slope, se)))
    pd.testing.assert_series_equal(held["estimate"], plain["estimate"])
    pd.testing.assert_series_equal(held.loc["age"], plain.loc["age"])


def test_a_true_effect_stays_and_one_whose_sign_turns_has_none(measures):
    held = terms(analyse(measures, formula="a_mean ~ caps + age")[1])
    both = [smf.ols("a_mean ~ age + caps", table).fit() for table in (measures, less_size(measures))]
    assert held["p"]["age"] == pytest.approx(max(map(robust_p, both)))
    assert held["p"]["age"] < 0.01 < 0.05 < held["p"]["caps"]
    wider = measures.assign(unshrunk_sd_value_a=2 * measures["signal_sd_main_value_a"] - 1)
    held = analyse(wider, formula="a_mean ~ caps + age", without="caps")[1]
    assert terms(held)["p"]["caps"] == terms(held, Output.ANOVA)["p"]["caps"] == 1
    assert held[Output.REGRESSION_COMPARISONS]["p"].tolist() == [1]


def test_each_session_has_its_own_response_and_a_symptom_that_changes_is_held_too(measures):
    measures = measures.assign(b_mean=3 * measures["b_mean"])
    formula = "value ~ session * caps + (1 | participant_id)"
    plain, held = (
        terms(one)["p"][["caps", "sessionpre:caps"]] for one in analyse(measures, formula=formula, table="sessions")
    )
    assert plain.max() < 0.001
    assert held.min() > 0.05


@pytest.mark.parametrize(
    ("settings", "output", "row"),
    [
        ({"correlate": ["caps", "a_mean"]}, Output.CORRELATIONS, 0),
        ({"mediation": ["age", "a_mean", "caps"], "samples": 100}, Output.MEDIATION, 1),
        ({"formula": "caps ~ a_mean + age", "without": "a_mean"}, Output.REGRESSION_COMPARISONS, 0),
        ({"formula": "mean ~ condition * caps + (1 | participant_id)", "table": "regions"}, Output.ANOVA, 1),
    ],
)
def test_every_kind_of_analysis_is_held_to_it(measures, settings, output, row):
    plain, held = analyse(measures, **settings)
    assert plain[output]["p"][row] < 0.001
    assert held[output]["p"][row] > 0.05


def test_conditions_are_compared_in_one_unit(measures):
    held = terms(analyse(measures, formula="mean ~ condition + (1 | participant_id)", table="regions")[1])
    sds = measures.filter(like="signal_sd").to_numpy()
    per_unit = measures[["a_mean", "b_mean"]].to_numpy() / sds
    assert held["estimate"]["conditionb"] == pytest.approx(stats.hmean(sds, axis=1) @ np.diff(per_unit)[:, 0] / N)
    assert held["p"]["conditionb"] > 0.05


def test_the_mean_of_those_who_define_a_region_is_not_tested(measures):
    held = terms(analyse(measures.assign(defines_r=1), formula="a_mean ~ age")[1])
    assert held[["p", "low", "high"]].isna().all(axis=1).tolist() == [True, False]
    mixed = measures.assign(defines_r=np.arange(N) % 2)
    assert terms(analyse(mixed, formula="caps ~ a_mean + age")[1])["p"].isna().tolist() == [False, True, False]
    assert terms(analyse(mixed, formula="a_mean ~ age", subset="defines_r == 0")[1])["p"].notna().all()
