"""One unit for both sides of a contrast, and what the size of people's signals accounts for."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support_robustness import TR, VOLUMES, evoked, noise

from bidsrl.design.accounts import accounts_of
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.design.units import ContrastSum, Modulator, SignalSizes, in_one_unit, signal_sds
from bidsrl.glm.series import SeriesRun
from bidsrl.outputs.stats_model import stats_model
from bidsrl.robustness.refit import Refit
from bidsrl.robustness.shrinkage import unshrink
from bidsrl.robustness.variants import Variants
from bidsrl.simulate.region import measure

TASK = Task((Event("cue", {"value": "value"}),))
NAMED = {"difference": ["cue_x_value_a - cue_x_value_b"], "both": ["cue_x_value"]}


def participant(conditions):
    """The value swings three times as widely in b. The response per unit is 5 in a, and 3 in b."""
    random = np.random.default_rng(0)
    trials = pd.DataFrame({"condition": conditions, "run": np.repeat(["1", "2"], 70), "missed": False})
    trials["value"] = random.normal(0, np.where(trials["condition"] == "a", 0.1, 0.3))
    trials["onset_cue"] = np.tile(8 + 8.5 * np.arange(70), 2)
    heights = heights_of(trials, ["value"], "z")
    timing = Timing(VOLUMES, TR, 0.0)
    runs = {}
    for run, rows in trials.groupby("run"):
        design = build_design(
            task_columns(TASK, rows, heights, timing), timing, pd.DataFrame(), np.zeros(VOLUMES, bool), 128
        )
        bold = evoked(rows["onset_cue"], rows["value"] * np.where(rows["condition"] == "a", 5, 3))
        runs[run] = SeriesRun(design, bold[:, None] + noise(random, (VOLUMES, 1), 0.001))
    return trials, runs, {contrast.label: contrast for contrast in list_contrasts(TASK, trials, NAMED)}


@pytest.mark.parametrize("conditions", [list("ab") * 70, sorted("ab" * 70)], ids=["mixed", "a run each"])
def test_a_difference_between_conditions_is_per_unit_of_the_signal(conditions):
    trials, runs, contrasts = participant(conditions)
    sds = trials.groupby("condition")["value"].std()
    expected = (5 - 3) * stats.hmean(sds)
    sizes = SignalSizes(signal_sds(TASK, trials), True)
    designs = {name: run.design for name, run in runs.items()}
    series = {name: run.series[..., None] for name, run in runs.items()}

    def effect(label):
        return measure(designs, series, [in_one_unit(contrasts[label], sizes)], 1).effect.item()

    assert effect("valueA") - effect("valueB") < 0
    assert effect("difference") == pytest.approx(expected, rel=0.02)
    weights = ContrastSum.of({"valueA": 1, "valueB": -1}, contrasts.values()).in_one_unit(sizes)
    assert sum(weight * effect(label) for label, weight in weights.items()) == pytest.approx(expected, rel=0.02)

    refit = Refit(Variants(TASK, False, "rw", {"rw": []}, 0, []), trials, trials, runs)
    z_scored, centred = refit.effects([contrasts["difference"]])["difference"].ravel()
    assert [z_scored, centred] == pytest.approx([expected, 5 - 3], rel=0.02)


def test_what_cannot_be_put_in_one_unit_is_recognised():
    contrasts = participant(list("ab") * 70)[2].values()
    assert ContrastSum.of({"both": 1, "valueA": -1}, contrasts).inconvertible == ["both"]
    assert not ContrastSum.of({"both": 1, "difference": -1, "cueOnset": 1}, contrasts).inconvertible
    exported = stats_model("main", "task", TASK, list(contrasts))["Nodes"][0]["Contrasts"]
    assert [contrast["Name"] for contrast in exported] == ["valueA", "valueB", "cueOnset", "both"]


A, B = Modulator("value", "a"), Modulator("value", "b")


def left_over(weights, effects, sizes, under=None):
    """The sum of the effects, less what the account per SD explains, and less that per unit."""
    contrasts = list(participant(list("ab") * 70)[2].values())
    summed = ContrastSum.of(weights, contrasts)
    effects = {label: values[:, None] for label, values in effects.items()}
    total = sum(weight[:, None] * effects[label] for label, weight in summed.in_one_unit(sizes).items())
    under = np.ones((len(total), 1)) if under is None else under
    return [(total - account.explained(effects, under))[:, 0] for account in accounts_of(summed, contrasts, sizes)]


@pytest.mark.parametrize("z_scored", [True, False])
@pytest.mark.parametrize("weights", [{"valueA": 2}, {"valueA": 1, "valueB": -1}, {"both": 1}, {"difference": 1}])
def test_nothing_is_left_of_brains_that_respond_alike_under_their_own_account(weights, z_scored):
    fitted_a, fitted_b, true_a, true_b = np.random.default_rng(0).uniform(1, 2, (4, 12))
    sizes = SignalSizes({A: fitted_a, B: fitted_b}, np.full(12, z_scored), {A: true_a, B: true_b})
    common = stats.hmean([fitted_a, fitted_b])
    for brain, (a, b) in enumerate([(np.full(12, 5.0), np.full(12, 3.0)), (5 * true_a, 3 * true_b)]):
        a, b = (a, b) if z_scored else (a / fitted_a, b / fitted_b)
        difference = common * (a / fitted_a - b / fitted_b) if z_scored else a - b
        effects = {"valueA": a, "valueB": b, "both": (a + b) / 2, "difference": difference}
        spreads = [values.std() for values in left_over(weights, effects, sizes)]
        assert spreads[brain] < 1e-12
        assert spreads[1 - brain] > 0.1


def test_someone_who_lacks_a_condition_has_the_others_whole_weight():
    sd = np.random.default_rng(0).uniform(1, 2, 12)
    lacking = np.where(np.arange(12) < 6, np.nan, sd)
    effects = {"valueA": 5 * sd, "valueB": 5 * lacking, "both": 5 * sd}
    assert left_over({"both": 1}, effects, SignalSizes({A: sd, B: lacking}, np.full(12, True)))[1].std() < 1e-12


def test_under_an_interaction_each_group_has_a_response_of_its_own():
    sd = np.random.default_rng(0).uniform(1, 2, 12)
    group = np.arange(12) % 2
    sizes = SignalSizes({A: sd}, np.full(12, True))
    effects = {"valueA": sd * (1 + 4 * group)}
    assert left_over({"valueA": 1}, effects, sizes, np.column_stack([np.ones(12), group]))[1].std() < 1e-12


def test_an_account_matters_only_where_people_differ_under_it():
    contrasts = list(participant(list("ab") * 70)[2].values())

    def matter(label, sd):
        accounts = accounts_of(ContrastSum.of({label: 1}, contrasts), contrasts, SignalSizes({A: sd}, np.ones(3, bool)))
        return [account.matters for account in accounts]

    assert matter("valueA", np.array([1, 2, np.nan])) == [False, True]
    assert matter("valueA", np.array([1, 1.001, 1])) == [False, False]
    assert matter("cueOnset", np.array([1, 2, 3])) == [False, False]


def test_unshrinking_restores_a_difference_between_groups():
    random = np.random.default_rng(0)
    group = np.arange(20_000) % 2
    truth = 0.4 * group + random.normal(0, 1, len(group))
    reliability = truth.var() / (truth.var() + 4)
    fitted = pd.Series(reliability * (truth + random.normal(0, 2, len(group))))
    drawn = pd.DataFrame(random.normal(fitted, np.sqrt(4 * reliability), (100, len(group))).T)
    assert fitted.groupby(group).mean().diff()[1] < 0.1
    assert unshrink(drawn, 0).groupby(group).mean().diff()[1] == pytest.approx(0.4, abs=0.08)
    np.testing.assert_allclose(unshrink(pd.concat([fitted] * 3, axis=1), 0), fitted)
