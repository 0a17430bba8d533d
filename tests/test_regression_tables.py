"""What regressions are given to fit, in a study of two sessions, with stand-ins for the fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support_events import write

import bidsrl
from bidsrl.core.options import Options
from bidsrl.outputs.names import Output
from bidsrl.pipeline.measures import read_known
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import make_plan
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.regression_tables import Tables
from bidsrl.pipeline.regressions import check_regressions, run_regressions
from bidsrl.study import Study
from bidsrl.study.regressions import Analysis

PEOPLE, SESSIONS = [f"sub-{number}" for number in range(1, 9)], ["pre", "post"]
RANDOM = np.random.default_rng(0)
LONG = pd.DataFrame(
    RANDOM.random((16, 3)),
    pd.MultiIndex.from_product([PEOPLE, SESSIONS], names=["participant_id", "session"]),
    ["caps", "learning_rate", "roi_mean"],
)
WIDE = pd.DataFrame(RANDOM.random((8, 6)), PEOPLE, ["age", "bdi", "bdi_pre", "m1", "m2", "iq1"]).assign(
    dx=["case", "control"] * 4,
    **{
        name.replace("*", f"_ses_{session}"): LONG[name.replace("*", "")].xs(session, level=1)
        for name in ("learning_rate*", "roi*_mean")
        for session in SESSIONS
    },
)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("sessions") / "bids", np.random.default_rng(1)
    for person, session in LONG.index:
        events = pd.DataFrame(random.random((20, 2)) + 0.5, columns=["response_time", "load"])
        events = events.assign(choice=random.choice(["a", "b"], 20), outcome=random.integers(2, size=20))
        name = f"{person}/ses-{session}/beh/{person}_ses-{session}_task-x_run-02_beh.tsv"
        write(root, name, events.assign(block=np.repeat([1, 10], 10)).to_csv(sep="\t", index=False))
    caps = LONG["caps"].rename_axis(["participant_id", "session_id"]).rename("ses-{}".format, level=1)
    write(root, "phenotype/caps.tsv", caps.to_csv(sep="\t"))
    write(root, "code/bidsrl.toml", 'model.name = "associability"')
    return make_plan(Options(root, root.parent / "out"))


def having(plan, entry, **study):
    return replace(plan, study=Study.model_validate({"regressions": {"r": entry}, **study}))


NO_REGIONS = pd.DataFrame(columns=["region", "glm", "contrast", "measure"])


def stand_ins(plan):
    trials, names = plan.behaviour.trials, list(plan.behaviour.model.signals)
    signals = pd.DataFrame(np.random.default_rng(2).random((len(trials), len(names))), columns=names)
    return read_known(plan).table.join(WIDE), signals


def run(plan, study=None, **entry):
    measures, signals = stand_ins(plan)
    parameters = LONG.reset_index()[["participant_id", "session"]].assign(parameter="learning_rate")
    fit = SimpleNamespace(signals=signals, parameters=parameters)
    unfitted = ParameterTerms(None, SimpleNamespace(parameters=pd.DataFrame({"parameter": []})), 0)
    return run_regressions(having(plan, entry, **study or {}), fit, measures, NO_REGIONS, unfitted)


def test_trials_need_no_phenotypes(plan):
    entry = {"formula": "response_time ~ load + (1 | participant_id)", "table": "trials"}
    assert check_regressions(having(plan, entry), pd.DataFrame(index=PEOPLE), ["model_fit"]) is None


def test_sessions_are_rows(plan):
    formula = "learning_rate ~ caps + roi_mean + age + session + (1 | participant_id)"
    (finding,), notes = run(plan, formula=formula, table="sessions")
    expected = bidsrl.regress(formula, LONG.reset_index().join(WIDE["age"], on="participant_id")).coefficients
    pd.testing.assert_frame_equal(finding.tables[Output.REGRESSIONS][expected.columns], expected, rtol=1e-4)
    assert "roi_ses_pre_mean" in finding.columns
    assert any("age has one value for all" in note.text for note in notes)
    with pytest.raises(bidsrl.InputError, match='Give table = "sessions"'):
        run(plan, formula=formula)


def test_trials_and_files_are_joined_on_their_session(plan):
    tables = Tables(plan, *stand_ins(plan), pd.DataFrame())
    trials = tables.get("trials", ["session", "caps", "run", "block"])
    np.testing.assert_allclose(trials["caps"], LONG["caps"][list(zip(trials.index, trials["session"], strict=True))])
    assert (set(trials["run"]), set(trials["block"])) == ({2}, {1, 10})
    visits = tables.get("../phenotype/caps.tsv", ["learning_rate"])
    np.testing.assert_allclose(visits["learning_rate"], LONG["learning_rate"])


def test_the_events_own_run_comes_first(tmp_path):
    write(tmp_path / "bids", "sub-1/beh/sub-1_task-x_run-1_beh.tsv", "choice,outcome,run\na,1,3\nb,0,4\n")
    plan = make_plan(Options(tmp_path / "bids", tmp_path / "out"))
    signals = pd.DataFrame(0.0, range(2), list(plan.behaviour.model.signals))
    assert Tables(plan, pd.DataFrame(index=["sub-1"]), signals, None).get("trials", ["run"])["run"].tolist() == [3, 4]


def test_a_finding_names_the_region_measures_behind_it(plan):
    regions = pd.DataFrame({"region": ["a", "b"], "measure": ["m1", "m2"]})
    regions = regions.assign(glm="main", contrast="value", signal="value", condition=None)
    member = plan_regressions({"a": Analysis(formula="eigenvariate ~ age", table="regions")})[0].members[0]
    tables = Tables(plan, *stand_ins(plan), regions)
    rows = tables.get("regions", member.columns).query("region == 'b'")
    assert {"m1", "m2"}.intersection(tables.behind(member, rows)) == {"m2"}


def test_each_participants_fit_has_the_covariates_that_vary_in_them(plan):
    (_, own), _ = run(plan, analysis="response_time", covariates=["age", "load"], random_slope=False)
    assert own.tables[Output.REGRESSIONS]["term"].tolist() == ["(Intercept)", "associability", "value", "trial", "load"]


@pytest.mark.parametrize(("rows", "message"), [(300, "300 of 320 response times"), (40, "sub-1 seem to be in milli")])
def test_milliseconds_are_refused(plan, rows, message):
    trials = plan.behaviour.trials.copy()
    trials.loc[: rows - 1, "response_time"] *= 1000
    plan = having(replace(plan, behaviour=replace(plan.behaviour, trials=trials)), {"analysis": "response_time"})
    with pytest.raises(bidsrl.InputError, match=message):
        check_regressions(plan, WIDE, [])


@pytest.mark.parametrize(
    ("formula", "values", "term"),
    [("{k} ~ bdi_pre", ["age", "bdi"], "bdi_pre"), ("age ~ m{k} + iq1", ["1", "2"], "iq1")],
)
def test_a_placeholders_value_within_another_name_does_not_split_a_family(plan, formula, values, term):
    (finding,), _ = run(plan, formula=formula, each={"k": values}, correction="fdr")
    table = finding.tables[Output.REGRESSIONS]
    assert table["test"].value_counts().eq(2).all()
    own = table[table["term"] == term]
    np.testing.assert_allclose(own["p_family"], stats.false_discovery_control(own["p"]))


def test_the_modelled_level_is_named(plan):
    (finding,), notes = run(plan, formula="dx ~ age", family="binomial")
    for output in (Output.REGRESSIONS, Output.REGRESSION_FITS):
        assert set(finding.tables[output]["modelled_level"]) == {"control"}
    assert "Regression r models the log odds that dx is 'control'." in map(str, notes)


def test_one_covariate_of_a_mediation_needs_no_list():
    one, listed = (bidsrl.mediate("m1", "m2", "bdi", WIDE, given, samples=100) for given in ("age", ["age"]))
    pd.testing.assert_frame_equal(one, listed)


@pytest.mark.parametrize(
    ("terms", "tested"), [("f + f:g", ["f:g"]), ("m1 + m1:f", ["m1:f"]), ("f + f:m1", ["f", "f:m1"])]
)
def test_a_term_over_which_others_are_nested_has_no_type_three_test(terms, tested):
    table = WIDE.assign(f=list("aabbaabb"), g=list("uvuvuvuv"))
    assert bidsrl.regress(f"age ~ {terms}", table).anova["term"].tolist() == tested


def test_a_covariate_enters_every_product_that_the_symptom_does(plan):
    entry = {"analysis": "switching_activity", "activity": "m1", "symptom": "bdi", "covariates": "age"}
    (member,) = plan_regressions(having(plan, entry).study.regressions)[0].members
    model, rival = ({frozenset(map(str, term)) for term in formula.terms} for formula in member.formulas)
    assert len(model - rival) == 4
    assert all("bdi" in term and term - {"bdi"} | {"age"} in rival for term in model - rival)


@pytest.mark.parametrize(
    ("terms", "keys", "tested"),
    [
        ("switch ~ associability_lag1", {"family": "binomial"}, False),
        ("better ~ value", {}, False),
        ("value ~ switch", {}, False),
        ("switch ~ load", {"subset": "value > 0.2"}, False),
        ("switch ~ better_lag1", {"family": "binomial"}, True),
        ("response_time ~ value + switch", {}, True),
    ],
)
def test_choices_are_not_tested_against_the_signals_fitted_to_them(plan, terms, keys, tested):
    (finding,), notes = run(plan, formula=f"{terms} + (1 | participant_id)", table="trials", **keys)
    evidence = finding.tables[Output.REGRESSIONS][["p", "low", "high"]]
    assert (evidence.notna() == tested).all(axis=None)
    assert any("fitted to the same behaviour" in note.text for note in notes) != tested


def test_classical_errors_name_the_terms_that_lack_a_slope(plan):
    entry = {"formula": "response_time ~ (load + value) * age + (1 + load | participant_id)", "table": "trials"}
    assert any("p-values of value, value:age are" in note.text for note in run(plan, errors="classical", **entry)[1])
    assert not any("too small" in note.text for note in run(plan, **entry)[1])


def test_a_term_that_rests_on_one_participant_has_no_test_and_a_note(plan, monkeypatch):
    monkeypatch.setitem(globals(), "WIDE", WIDE.assign(site=list("aaaaaaab")))
    (finding,), notes = run(plan, formula="age ~ bdi + site")
    assert finding.tables[Output.REGRESSIONS]["p"].isna().tolist() == [False, False, True]
    assert any("no test of siteb" in note.text for note in notes)
