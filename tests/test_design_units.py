"""One unit for both sides of a contrast, and the covariates for the size of people's signals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support_robustness import TR, VOLUMES, evoked, noise

from bidsrl import InputError
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.design.units import ContrastSum, SignalSizes, in_one_unit, signal_sds
from bidsrl.glm.series import SeriesRun
from bidsrl.outputs.stats_model import stats_model
from bidsrl.pipeline.signal_sizes import adjusted_design
from bidsrl.robustness.refit import Refit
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


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame({"group": list("ab") * 10, "caps": random.normal(size=20), "sd": random.uniform(1, 2, 20)})


@pytest.mark.parametrize(
    ("effect", "covariates", "size", "added"),
    [
        ("caps", [], "sd", ["size"]),
        ("mean", [], "sd", []),
        ("caps", [], "1 + sd / 1000", []),
        ("caps", ["sd"], "2 * sd", []),
        ("caps:group", [], "sd", ["size", "size:caps", "size:groupb"]),
    ],
)
def test_the_size_is_a_covariate_where_it_can_matter(people, effect, covariates, size, added):
    design = adjusted_design(effect, covariates, people, people.eval(size).to_frame("size"))
    assert sorted(design.table.filter(like="size")) == added


def test_an_effect_that_is_the_size_itself_is_refused(people):
    with pytest.raises(InputError, match="size"):
        adjusted_design("group", [], people, (1.0 + (people["group"] == "a")).to_frame("size"))
