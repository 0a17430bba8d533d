"""examples/homan2019, on the authors' data."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, bidsrl_cli, read_tsv

import bidsrl
from bidsrl.fitting.comparison import participant_criteria
from bidsrl.fitting.descriptives import reversal_indices
from bidsrl.inputs.layout import find_runs
from bidsrl.inputs.study_file import read_study
from bidsrl.inputs.trials import read_behaviour
from bidsrl.regression.formula import parse

HOMAN = REPOSITORY / "examples/homan2019/bidsrl.toml"
# Half of the last digit: the paper prints two decimals, and R's values are stored to four.
PRINTED, STORED = 0.005, 5.1e-5
# lme4's default search stops short of the optimum, so F and df have the tolerance of the stored reference cases.
MIXED = 1e-3


@pytest.fixture(scope="module")
def out(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("homan")
    shutil.copytree(real_data / "homan2019", root / "data", copy_function=shutil.copyfile)
    bids = root / "data/bids"
    bids.chmod(0o755)
    (bids / "code").mkdir()
    # Sampling the rivals and the effect as well would take minutes; their maximum likelihoods are tested below.
    (bids / "code/bidsrl.toml").write_text(re.sub(r"(compare|effects) = .*", r"\1 = []", HOMAN.read_text()))
    for level in ("participant", "group"):
        result = bidsrl_cli(bids, root / "out", level)
        assert result.code == 0, result.text
        assert "behaviour only" in result.text
    return root / "out"


def test_behaviour_only(real_data, out):
    assert len(list(out.glob("sub-*.html"))) == 54
    ours = pd.concat(map(read_tsv, sorted(out.glob("sub-*/beh/*_desc-modulators_events.tsv"))), ignore_index=True)
    assert ours["log_likelihood"].count() == 54 * 56
    assert ours["prediction_error"].corr(read_tsv(real_data / "homan2019/trajectories.tsv")["pe"]) > 0.9
    assert read_tsv(out / "group/parameters.tsv")["converged"].all()
    excluded = read_tsv(out / "group/exclusions.tsv").groupby("scope")["reason"].agg(list)
    assert excluded["the regression refit_with_depression"] == ["There is no value for bdi."]
    assert excluded["the regression eta_in_men"] == ["No row meets the subset gender == 'M'."] * 5


def test_reversal_indices_equal_the_authors(real_data):
    trials = read_behaviour(find_runs(real_data / "homan2019/bids", None)[1], read_study(HOMAN), None, False).trials
    ours, theirs = reversal_indices(trials), read_tsv(real_data / "homan2019/measures.tsv").set_index("participant_id")
    assert ours.shape == (54, 3)
    np.testing.assert_allclose(ours, theirs.loc[ours.index, ours.columns], atol=1e-8)


def our_value(out, row):
    """Our n, estimate, statistic and degrees of freedom for a row of published.tsv."""

    def results(file, **wanted):
        table = read_tsv(out / f"group/{file}.tsv").set_index("regression")
        return table[(table[list(wanted)].fillna("all") == pd.Series(wanted)).all(axis=1)]

    if (pd.notna(row.note) and "mediation path" in row.note) or row.term.startswith("indirect"):
        path = "indirect" if row.term.startswith("indirect") else row.note.split()[-1].replace("'", "_prime")
        found = results("mediation", path=path).loc["mediation"]
        return found["n"], found["standardized"], found["statistic"], [found["df"]]
    fits = results("regression_fits", subset=row.rows)
    if row.statistic in ("spearman", "pearson"):
        found = results("correlations", x="caps", y=row.term, method=row.statistic)
        (name,) = found.index.intersection(fits.index)
        return found["n"][name], found["estimate"][name], np.nan, []
    (name,) = fits.index[(fits["formula"] == str(parse(row.formula))) & fits["method"].isin(["OLS", "REML"])]
    if row.statistic == "F":
        found = results("anova", term=row.term).loc[name]
        assert fits["singular"][name] or "singular" not in str(row.note)
        return found["n"], np.nan, found["F"], [found["num_df"], found["den_df"]]
    found = results("regressions", term=row.term).loc[name]
    estimate = found["estimate" if row.term == "(Intercept)" else "standardized"]
    return found["n"], estimate, found["statistic"], [found["df"]]


def test_all_53_published_values(real_data, out):
    published = read_tsv(real_data / "homan2019/published.tsv")
    assert (published["match"] == "yes").sum() == 53
    for row in published.itertuples():
        n, estimate, statistic, df = our_value(out, row)
        assert n == row.n
        for ours, printed, stored in (
            (estimate, row.published_estimate, row.recomputed_estimate),
            (statistic, row.published_statistic, row.recomputed_statistic),
        ):
            assert np.isnan(printed) or abs(ours - printed) <= PRINTED, row
            tolerance = {"rel": MIXED} if row.statistic == "F" else {"abs": STORED}
            assert ours == pytest.approx(stored, nan_ok=True, **tolerance), row
        if pd.notna(row.recomputed_df):
            assert df == pytest.approx(list(map(float, row.recomputed_df.split(","))), rel=MIXED), row


def test_the_bootstrap_interval_is_the_published_one(out):
    indirect = read_tsv(out / "group/mediation.tsv").set_index(["regression", "path"]).loc["mediation", "indirect"]
    # Printed to two decimals, from other random samples: the upper end varies by an SD of 0.003 between seeds.
    assert indirect[["standardized_low", "standardized_high"]].tolist() == pytest.approx([0.02, 0.20], abs=0.011)


def test_a_blind_refit_does_not_find_the_published_effect(out):
    terms = read_tsv(out / "group/regressions.tsv").set_index(["regression", "term"])
    assert terms["p"]["refit", "associability_weight"] > 0.05 > 1e-4 > terms["p"]["eta", "eta"]


def test_maximum_likelihoods_reach_those_of_a_grid_search(real_data):
    study = read_study(HOMAN)
    trials = read_behaviour(find_runs(real_data / "homan2019/bids", None)[1], study, None, False).trials
    expected = {"pavlovian_rw": -744.25, "hybrid_value": -601.31, "hybrid_associability": -530.91, "hybrid": -371.17}
    criteria = {name: participant_criteria(bidsrl.fit(trials, name, "mle")).sum() for name in expected}
    assert {name: found["log_likelihood"] for name, found in criteria.items()} == pytest.approx(expected, abs=3)
    assert min(criteria, key=lambda name: criteria[name]["bic"]) == "hybrid"
