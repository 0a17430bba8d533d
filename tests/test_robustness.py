"""Robustness in a simulated study whose truth is known, region by region."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import contents, edit_tsv
from support_robustness import REGIONS, STUDY, check, read, robust_p, robust_slope, write_study

from bidsrl.outputs.names import Output

VARIANTS = "main posterior_draws group_parameters model:kalman centred trial_in_block response_time outcome"
VARIANTS = [*VARIANTS.split(), "voxelwise", "model_fit", "leave_one_out"]


@pytest.fixture(scope="module")
def two_groups(tmp_path_factory):
    root = write_study(tmp_path_factory.mktemp("two_groups") / "bids", seed=0)
    return root, root.parent / "out", check(root, root.parent / "out")


@pytest.fixture
def recheck(two_groups, tmp_path):
    """The same participants' results, under a changed study file."""
    root, out = two_groups[0], shutil.copytree(two_groups[1], tmp_path / "out")

    def run(text):
        (tmp_path / "study.toml").write_text(text)
        return check(root, out, tmp_path / "study.toml")

    return out, run


def finding(out, region, effect, analysis="main", contrast="value"):
    def own(table):
        keys = table[["region", "effect", "analysis", "contrast"]]
        return table[(keys == [region, effect, analysis, contrast]).all(axis=1)]

    return own(read(out)).set_index("variant"), own(read(out, Output.ROBUSTNESS_VERDICTS)).iloc[0]


def with_and_without_size(column, terms, measures, times=1):
    size = measures["unshrunk_sd_value"] / measures["unshrunk_sd_value"].mean()
    values = times * measures[column]
    return [smf.ols(f"y ~ {terms}", measures.assign(y=y)).fit() for y in (values, values - values.mean() * (size - 1))]


def test_a_group_difference_that_is_only_in_the_signals_spread_is_no_finding(two_groups):
    _, out, checked = two_groups
    plain = smf.ols("artefact_main_value_mean ~ group", checked.measures).fit()
    assert plain.pvalues.iloc[1] < 0.001
    rows, verdict = finding(out, "artefact", "group")
    assert rows.loc["voxelwise", "estimate"] == pytest.approx(plain.params.iloc[1])
    assert rows.loc[["main", "posterior_draws", "centred", "voxelwise"], "p"].min() > 0.05
    assert verdict.verdict == "absent"
    # Per unit of signal, everyone was given about 10.
    assert finding(out, "artefact", "mean")[0].loc["centred", "estimate"] == pytest.approx(10, rel=0.1)


def test_a_planted_group_difference_survives_every_variant(two_groups):
    _, out, checked = two_groups
    rows, verdict = finding(out, "genuine", "group")
    assert list(rows.index) == VARIANTS
    assert (rows["low"].drop("outcome") > 0).all()
    assert verdict.verdict == "holds"
    assert verdict.sentence in checked.html


def test_habituation_is_told_from_a_learning_signal(two_groups):
    rows, verdict = finding(two_groups[1], "habituating", "mean")
    assert rows.loc["main", "p"] < 0.001
    assert "trial_in_block" in verdict.depends_on


def test_the_comparison_picks_what_generated_each_region(two_groups):
    table = read(two_groups[1], Output.NEURAL_COMPARISON)
    favoured = table[table["protected_exceedance"] > 0.95].set_index("region")["model"].to_dict()
    assert favoured.pop("silent", "none") == "none"
    assert favoured == {"artefact": "rw", "genuine": "rw", "habituating": "trial_in_block", "kalman": "kalman"}


@pytest.mark.parametrize("region", REGIONS)
def test_the_main_variant_is_the_regression_of_the_regions_mean(two_groups, region):
    _, out, checked = two_groups
    rows = finding(out, region, "group")[0]
    model, accounted = with_and_without_size(f"{region}_main_value_mean", "group", checked.measures)
    ends = [stats.t.interval(0.95, df, slope, se) for slope, se, df in map(robust_slope, (model, accounted))]
    expected = [model.params.iloc[1], np.min(ends), np.max(ends)]
    np.testing.assert_allclose(rows.loc["voxelwise", ["estimate", "low", "high"]].astype(float), expected, rtol=1e-8)
    # The maps have a noise model per voxel, and the series one for all regions.
    main = rows.loc["main", ["estimate", "low", "high"]].astype(float)
    np.testing.assert_allclose(main, expected, atol=0.3 * model.bse.iloc[1])


def test_reliability_is_high_only_where_people_differ(two_groups):
    table = read(two_groups[1], Output.RELIABILITY).set_index("measure")
    assert list(table.index) == ["learning_rate", "genuine_main_value_mean", "silent_main_value_mean"]
    assert (table["reliability"][:2] > 0.7).all()
    assert table.loc["silent_main_value_mean", "low"] == 0


def test_further_analyses_and_regions_of_the_group_level(recheck):
    out, run = recheck
    further = """
        found = { contrast = "value", within = "genuine", p = 0.01 }
        [group.analyses.older]
        subset = "age > 25"
        covariates = ["age"]
        contrasts = ["twice", "cueOnset"]
        [group.paired]
        twice = "2 * value"
    """
    measures = run(STUDY.replace("silent_main", "found_main") + further).measures
    rows, verdict = finding(out, "found", "group", "older", "twice")
    assert list(rows["p"].dropna().index) == ["main", "model_fit", "leave_one_out"]
    assert rows["note"].dropna().str.contains("only at the group level").all()
    assert verdict.variants == 2
    assert verdict.sentence.endswith("Its regressors were not varied.")
    older = measures[measures["age"] > 25]
    for variant, terms in {"main": "group + age", "model_fit": "group + age + model_fit"}.items():
        models = with_and_without_size("found_main_value_mean", terms, older, times=2)
        expected = [models[0].params.iloc[1], max(map(robust_p, models)), len(older)]
        np.testing.assert_allclose(rows.loc[variant, ["estimate", "p", "n"]].astype(float), expected)
    formula = "I(2 * found_main_value_mean) ~ group + age"
    without = {person: smf.ols(formula, older.drop(index=person)).fit() for person in older.index}
    worst = min(without, key=lambda person: without[person].tvalues.iloc[1])
    assert rows.loc["leave_one_out", "left_out"] == worst
    assert rows.loc["leave_one_out", "estimate"] == pytest.approx(without[worst].params.iloc[1])
    assert rows.loc["leave_one_out", "p"] >= robust_p(without[worst]) * (1 - 1e-9)

    circular = read(out).query("region == 'found' and effect == 'mean'")
    assert set(circular["analysis"]) == {"main", "older"}
    assert circular["p"].isna().all()
    assert circular["note"].str.contains("circular").all()

    paired = finding(out, "genuine", "group", "older", "twice")[0]
    assert paired.loc["main", "estimate"] == pytest.approx(paired.loc["voxelwise", "estimate"], rel=0.02)
    event = finding(out, "genuine", "mean", "older", "cueOnset")[0]
    assert list(event["note"].dropna().index) == ["centred", "outcome"]
    assert "no time series" in read(out, Output.RELIABILITY)["note"].iloc[-1]


def test_a_paper_can_ask_for_the_plain_test_and_a_mixed_sample_is_circular(recheck):
    out, run = recheck
    further = 'found = { contrast = "value", within = "genuine", p = 0.01, subset = "group == \'control\'" }'
    measures = run(STUDY.replace("[group]", "[group]\nadjust_for_signal_sd = false") + further).measures
    plain = smf.ols("artefact_main_value_mean ~ group", measures).fit()
    assert finding(out, "artefact", "group")[0].loc["voxelwise", "p"] == pytest.approx(robust_p(plain))
    assert measures["defines_found"].tolist() == (measures["group"] == "control").tolist()
    assert read(out).query("region == 'found'")["note"].str.contains("circular").tolist() == [True, True]


def test_blocks_get_a_mean_each_or_are_the_units(two_groups, tmp_path):
    root, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in two_groups[:2])
    edit_tsv(root / "participants.tsv", lambda table: table.assign(site=[f"site{n % 5}" for n in range(len(table))]))
    blocks = STUDY.replace("[group]", '[group]\nblocks = "site"\nadjust_for_signal_sd = false')
    (root / "code/bidsrl.toml").write_text(blocks + "[group.analyses.whole]\nwhole_blocks = true")
    measures = check(root, out).measures
    within = smf.ols("genuine_main_value_mean ~ group + site", measures).fit()
    assert finding(out, "genuine", "group")[0].loc["voxelwise", "p"] == pytest.approx(robust_p(within))
    by_site = measures.groupby("site")["genuine_main_value_mean"].mean()
    whole = finding(out, "genuine", "mean", "whole")[0].loc["voxelwise", "p"]
    assert whole == pytest.approx(stats.ttest_1samp(by_site, 0).pvalue)


def test_an_unrelated_change_redoes_nothing_and_turning_it_off_leaves_nothing(recheck):
    out, run = recheck
    before = {file: file.stat().st_mtime_ns for file in out.glob("group/r[eo][lb]*")}
    assert len(before) == 6
    html = run(STUDY.replace("[regions]", 'other = "age ~ group"\n[regions]')).html
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert html.count("<img") >= 6
    assert "Robustness" not in run(STUDY + "[robustness]\nenabled = false").html
    assert not contents(out, "group/r[eo][lb]*") | contents(out, "group/neural*")


def test_a_changed_phenotype_is_tested_afresh(two_groups, tmp_path):
    root, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in two_groups[:2])
    swap = {"control": "patient", "patient": "control"}
    edit_tsv(root / "participants.tsv", lambda table: table.assign(group=table["group"].map(swap)))
    check(root, out)
    before, after = (finding(folder, "genuine", "group")[0]["estimate"] for folder in (two_groups[1], out))
    pd.testing.assert_series_equal(after, -before)


def test_the_group_level_checks_robustness_by_default(small_results):
    table, verdicts = read(small_results), read(small_results, Output.ROBUSTNESS_VERDICTS)
    assert list(table)[:9] == ["region", "glm", "contrast", "effect", "variant", "estimate", "low", "high", "p"]
    assert set(verdicts["effect"]) == {"mean", "caps"}
    assert (table["p"].isna() == table["note"].notna()).all()
    assert "Robustness" in (small_results / "group.html").read_text()
