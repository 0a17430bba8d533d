"""What [group] can ask for, through the command line, against statsmodels on the participants' written maps."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm
from support import bidsrl_cli, edit_text, edit_tsv, only, read_json, read_tsv

from bidsrl.pipeline.effects import design_for

GROUP = """[atlases]
halves = { image = "halves.nii.gz" }

[group]
contrasts = ["predictionErrorLoss", "valence"]
paired = { valence = "predictionErrorLoss - prediction_error_gain" }
covariates = ["age"]
cluster_forming_p = 0.01
primary = [["predictionErrorLoss", "mean"], { contrast = "valence", effect = "caps" }]
analyses.sites.effects = ["site", "caps:group", "caps + bdi"]
analyses.sites.covariates = []
analyses.sites.contrasts = "predictionErrorLoss"
analyses.sites.mean = false
analyses.some = { subset = "site != 'c'", effects = [], contrasts = "predictionErrorLoss", tfce = true }
analyses.paper = { inference = "random_field", effects = [], contrasts = "predictionErrorLoss" }
analyses.small = { within = "amygdala", blocks = "site", mean = false, direction = "positive" }
"""
VOXEL = 8, 4, 7


def run_group(study, out):
    result = bidsrl_cli(study, out, "group")
    assert result.code == 0, result.text
    return out / "group"


@pytest.fixture(scope="module")
def group(small_study, small_results, tmp_path_factory):
    root = tmp_path_factory.mktemp("maps")
    study, out = shutil.copytree(small_study, root / "bids"), shutil.copytree(small_results, root / "out")
    edit_text(study / "code/bidsrl.toml", "[group]", GROUP)
    edit_tsv(study / "participants.tsv", lambda table: table.assign(site=list("aabbacbc")))
    affine = nibabel.affines.from_matvec(np.diag([-200, 400, 400]), [100, 0, 0])
    nibabel.Nifti1Image(np.array([7, 3], np.int16).reshape(2, 1, 1), affine).to_filename(study / "code/halves.nii.gz")
    (study / "code/halves.tsv").write_text("index\tname\n3\tleft\n7\tright\n")
    return run_group(study, out)


def table_at(group, voxel=VOXEL):
    table = read_tsv(group / "measures.tsv")
    for condition in ("loss", "gain"):
        files = sorted(group.parent.glob(f"sub-*/func/*-predictionError{condition.title()}_stat-effect_*.nii.gz"))
        table[condition] = [nibabel.load(file).get_fdata()[voxel] for file in files]
    sds = table[[f"signal_sd_main_prediction_error_{condition}" for condition in ("loss", "gain")]].to_numpy()
    per_unit = table[["loss", "gain"]].to_numpy() / sds
    return table.assign(valence=stats.hmean(sds, axis=1) * (per_unit[:, 0] - per_unit[:, 1]))


def written(group, names, stat, analysis=""):
    pattern = f"*Asym_{analysis}contrast-{names}_stat-{stat}_desc-main_statmap.nii.gz"
    return nibabel.load(only(group, pattern)).get_fdata()


def test_each_kind_of_effect_equals_statsmodels(group):
    table = table_at(group)

    def fit(formula, rows=table):
        return smf.ols(formula, rows).fit()

    expected = {
        ("predictionErrorLoss_effect-mean", "t", ""): fit("loss ~ 1").tvalues["Intercept"],
        ("valence_effect-caps", "t", ""): fit("valence ~ caps + age").tvalues["caps"],
        ("valence_effect-caps", "effect", ""): fit("valence ~ caps + age").params["caps"],
        ("predictionErrorLoss_effect-site", "F", "analysis-sites_"): anova_lm(fit("loss ~ site"))["F"]["site"],
        ("predictionErrorLoss_effect-capsByGroup", "t", "analysis-sites_"): fit("loss ~ caps * group").tvalues.iloc[-1],
        ("predictionErrorLoss_effect-capsPlusBdi", "F", "analysis-sites_"): fit("loss ~ caps + bdi").fvalue,
        ("predictionErrorLoss_effect-mean", "t", "analysis-some_"): fit(
            "loss ~ 1", table.query("site != 'c'")
        ).tvalues.iloc[0],
    }
    assert {key: written(group, *key)[VOXEL] for key in expected} == pytest.approx(expected, rel=1e-4)
    about = read_json(only(group, "*capsByGroup_stat-t_*.json"))
    assert about["PositiveMeans"] == "the effect rises with caps, to a degree that is larger in ptsd than in control"
    assert read_tsv(group / "exclusions.tsv").query("scope == 'the group maps in some'")["participant_id"].tolist() == [
        "sub-06",
        "sub-08",
    ]


def test_the_tested_statistic_is_the_weakest_with_and_without_the_signals_size(group):
    names = "predictionErrorLoss_effect-capsByGroup"
    plain, weakest = (written(group, names, stat, "analysis-sites_") for stat in ("t", "tWeakest"))
    voxel = np.unravel_index(np.nanargmax(np.abs(plain - weakest) * (weakest != 0)), plain.shape)
    table = table_at(group, voxel)
    under = smf.ols("loss ~ caps + group", table).exog
    sized = under * table[["unshrunk_sd_prediction_error_loss"]].to_numpy()
    left = table["loss"] - sized @ np.linalg.solve(under.T @ sized, under.T @ table["loss"])
    expected = smf.ols("left ~ caps * group", table.assign(left=left)).fit().tvalues.iloc[-1]
    assert weakest[voxel] == pytest.approx(expected, rel=1e-3)
    assert np.nanmax(np.abs(weakest) - np.abs(plain)) <= 0
    peaks = read_tsv(group / "peaks.tsv").query("effect == 'caps:group'")
    assert peaks["peak_t"].max() == pytest.approx(np.nanmax(weakest), rel=1e-5)


def test_the_family_is_the_confirmatory_tests(group, small_results):
    clusters, maps = read_tsv(group / "clusters.tsv"), read_tsv(group / "maps.tsv")
    tests = maps.drop_duplicates(["analysis", "contrast", "effect"])
    assert tests["role"].value_counts().to_dict() == {"exploratory": 9, "confirmatory": 2}
    primary = clusters["role"] == "confirmatory"
    assert clusters.loc[~primary, "p_family"].isna().all()
    assert clusters.loc[primary, "p_family"].min() < 0.1
    np.testing.assert_allclose(
        clusters.loc[primary, "p_family"], (2 * clusters.loc[primary, "p_permutation"]).clip(upper=1)
    )
    exploratory = clusters[~primary].query("analysis != 'paper'")
    np.testing.assert_allclose(exploratory["p_study"], (11 * exploratory["p_permutation"]).clip(upper=1))
    assert (clusters["finding"] == (clusters["p_study"] <= 0.05)).all()
    assert "2 confirmatory maps (in an exploratory map, over all 11)" in (group / "methods.txt").read_text()

    unnamed = read_tsv(small_results / "group/clusters.tsv")
    np.testing.assert_allclose(unnamed["p_family"], (12 * unnamed["p_permutation"]).clip(upper=1))
    assert "corrected over 12 maps cannot reach 0.05" in (small_results / "group.html").read_text()
    assert not list(group.glob("*outcomeOnset*"))  # they were made before the contrasts were chosen


def test_peaks_are_the_maps_own_and_have_the_atlass_labels(group):
    peaks = read_tsv(group / "peaks.tsv").query("analysis == 'some'")
    image = nibabel.load(only(group, "*analysis-some*stat-t_*.nii.gz"))
    voxels = tuple(
        nibabel.affines.apply_affine(np.linalg.inv(image.affine), peaks[["x", "y", "z"]]).round().astype(int).T
    )
    for column, stat in (("peak_t", "t"), ("p_permutation", "pVoxel"), ("p_tfce", "pTfce")):
        np.testing.assert_allclose(
            peaks[column], written(group, "predictionErrorLoss_effect-mean", stat, "analysis-some_")[voxels], rtol=1e-6
        )
    sided = read_tsv(group / "peaks.tsv").query("x != 0")
    assert len(sided) > 10
    assert (sided["label_halves"] == np.where(sided["x"] < 0, "left", "right")).all()


def test_a_small_volume_is_searched_alone(group):
    region = nibabel.load(only(group, "*desc-amygdala_mask.nii.gz")).get_fdata() > 0
    small = written(group, "valence_effect-caps", "t", "analysis-small_")
    np.testing.assert_array_equal(np.isfinite(small), region)
    voxel = tuple(np.argwhere(region)[0])
    table = table_at(group, voxel)
    assert small[voxel] == pytest.approx(smf.ols("valence ~ caps + age + site", table).fit().tvalues["caps"], rel=1e-4)


def test_random_fields_decide_only_where_the_study_asks(group):
    names = ["p_uncorrected", "p_fwe", "q_fdr"]
    clusters = read_tsv(group / "clusters.tsv").query("contrast == 'predictionErrorLoss' and effect == 'mean'")
    paper, main = (clusters[clusters["analysis"] == name] for name in ("paper", "main"))
    by_fields = main[[f"{name}_rft" for name in names]].to_numpy()
    np.testing.assert_array_equal(paper[names], by_fields)
    np.testing.assert_allclose(paper["p_study"], (11 * paper["p_fwe_rft"]).clip(upper=1))
    assert (main[names].to_numpy() != by_fields).any(axis=0).all()
    np.testing.assert_array_equal(main["p_fwe"], main["p_size"])
    for table, analysis in ((paper, "analysis-paper_"), (main, "")):
        for stat, column in (("tFdr", "q_fdr"), ("tFwe", "p_fwe")):
            voxels = np.count_nonzero(np.nan_to_num(written(group, "predictionErrorLoss_effect-mean", stat, analysis)))
            assert voxels == table.loc[table[column] <= 0.05, "size"].sum()
    drawn = np.nan_to_num(written(group, "predictionErrorLoss_effect-mean", "tFindings")) != 0
    numbers = written(group, "predictionErrorLoss_effect-mean", "cluster")[drawn]
    assert pd.Series(numbers).value_counts().to_dict() == main[main["finding"]].set_index("cluster")["size"].to_dict()


def test_an_interaction_is_also_tested_on_the_parameters(study, results):
    edit_text(study / "code/bidsrl.toml", 'effects = ["caps"]', 'effects = ["caps:group"]\ncontrasts = []')
    least = read_tsv(results / "group/measures.tsv")["model_fit"].min()
    edit_text(study / "code/bidsrl.toml", "[group]", f'[group]\nsubset = "model_fit > {least + 1e-6}"')
    effects = read_tsv(run_group(study, results) / "effects.tsv")
    assert effects.groupby("term")["tested"].all().to_dict() == {"caps": False, "caps:groupptsd": True, "group": False}
    assert {*effects["n"], *read_tsv(results / "group/behaviour_checks.tsv")["n"]} == {7}
    assert not list(results.glob("group/*statmap*")) + list(results.glob("group/clusters.*"))


def test_a_poorly_covered_brain_is_named_and_can_be_left_out(study, results):
    for file in study.glob("derivatives/fmriprep/sub-03/func/*mask.nii.gz"):
        image = nibabel.load(file)
        nibabel.Nifti1Image(
            np.asarray(image.dataobj) * (np.arange(image.shape[2]) > 7).astype(np.uint8), image.affine
        ).to_filename(file)
    edit_text(study / "code/bidsrl.toml", 'effects = ["caps"]', 'contrasts = "cueOnset"')
    assert bidsrl_cli(study, results, "participant").code == 0
    assert "The least covered are sub-03" in bidsrl_cli(study, results, "group").text
    share, fewer = read_tsv(results / "group/coverage.tsv")["brain_coverage"], read_tsv(results / "group/maps.tsv")
    edit_text(study / "code/bidsrl.toml", "[group]", "[group]\nleast_coverage = 0.8")
    maps = read_tsv(run_group(study, results) / "maps.tsv")
    assert (fewer["n"][0], maps["n"][0]) == (8, 7)
    assert fewer["voxels"][0] / maps["voxels"][0] == pytest.approx(share[2])
    assert (
        "sub-03"
        in read_tsv(results / "group/exclusions.tsv")
        .query("scope == 'the group maps and the regions'")["participant_id"]
        .tolist()
    )


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ('covariates = ["age", "months"]', "age, months are constant or linearly dependent"),
        ("subset = \"gender != 'men'\"", "no row of gender is 'men'"),
        ('primary = [["cueOnset", "cap"]]', "Did you mean 'caps'"),
        ('contrasts = ["cueOnsets"]', "Did you mean 'cueOnset'"),
        ('paired = { d = "cueOnset - outcomeOnsets" }', "Did you mean 'outcomeOnset'"),
        ('within = "amygdale"', "Did you mean 'amygdala'"),
        ('analyses.a = { effect = "age" }', "Did you mean 'effects'"),
        ('analyses.a = { effects = "group", blocks = "group" }', "differences between the blocks"),
    ],
)
def test_bad_settings_are_refused(study, results, settings, phrase):
    edit_tsv(study / "participants.tsv", lambda table: table.assign(months=12 * table["age"]))
    edit_text(study / "code/bidsrl.toml", "[group]", f"[group]\n{settings}")
    result = bidsrl_cli(study, results, "group")
    assert (result.code, phrase in result.text) == (65, True), result.text


def test_the_report_draws_only_findings_and_says_where_there_is_none(group, study, results):
    clusters, page = read_tsv(group / "clusters.tsv"), (group.parent / "group.html").read_text()
    by_map = clusters.groupby(["analysis", "contrast", "effect"])
    with_findings = by_map["finding"].any().sum()
    assert 0 < with_findings < (by_map["p_permutation"].min() <= 0.05).sum()
    assert page.count("The same as a glass brain") / 2 == with_findings
    assert len(list(group.glob("*Findings*.nii.gz"))) == with_findings

    edit_text(study / "code/bidsrl.toml", 'effects = ["caps"]', 'contrasts = "cueOnset"\ncluster_forming_p = 1e-15')
    assert read_tsv(run_group(study, results) / "clusters.tsv").empty
    assert pd.isna(read_tsv(results / "group/maps.tsv")["p_set"]).sum() == 0
    assert "Nothing survives correction in any map" in (results / "group.html").read_text()


def test_a_slope_beside_its_interaction_is_the_samples_average_whatever_the_levels_are_called():
    table = pd.DataFrame({"caps": np.tile([1.0, 2, 3, 4], 3), "gender": ["f"] * 4 + ["m"] * 8})
    values = table["caps"] * np.where(table["gender"] == "f", 4, -1)
    for own in (table, table.replace("f", "w")):
        design = design_for("caps", ["caps:gender"], own)
        assert (design.weights @ np.linalg.lstsq(design.table, values)[0]).item() == pytest.approx((4 - 1 - 1) / 3)
    assert design_for("caps + caps:gender", [], table).tested == ["caps", "caps:genderm"]
    assert design_for("caps * gender", [], table).tested == ["caps:genderm"]
