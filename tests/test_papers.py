"""The two papers' examples on simulated cohorts of their own size. They take minutes: run them with `-m papers`."""

import os
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
import pytest
from support import REPOSITORY, bidsrl_cli, only, read_json, read_tsv

from bidsrl.simulate.dataset import Simulation

STUDIES = {
    "brown": REPOSITORY / "examples/brown2018/bidsrl.toml",
    "homan": REPOSITORY / "examples/homan2019/imaging.toml",
}


@pytest.mark.parametrize("paper", STUDIES)
def test_the_examples_suit_the_simulated_cohorts(paper, tmp_path):
    Simulation(root := tmp_path / "bids", participants=16, voxel_size=10).of_task(paper, cohorts=True)
    (study := tmp_path / "study.toml").write_text(STUDIES[paper].read_text().replace("switching_below = 0.1", ""))
    result = bidsrl_cli(root, tmp_path / "out", "group", "--study", study, "--dry-run")
    assert result.code == 0, result.text


def analyse(paper, tmp_path_factory):
    """PAPERS_DIR keeps the studies, to look at or to resume."""
    folder = Path(os.environ.get("PAPERS_DIR") or tmp_path_factory.mktemp("papers")) / paper
    if not (folder / "bids").exists():
        Simulation(folder / "bids").of_task(paper, cohorts=True)
    for level in ("participant", "group"):
        result = bidsrl_cli(folder / "bids", folder / "out", level, "--study", STUDIES[paper])
        assert result.code == 0, result.text
    return folder


@pytest.fixture(scope="module")
def brown(tmp_path_factory):
    return analyse("brown", tmp_path_factory)


@pytest.fixture(scope="module")
def homan(tmp_path_factory):
    return analyse("homan", tmp_path_factory)


def table(folder, name, *index):
    found = read_tsv(folder / f"out/group/{name}.tsv")
    return found.set_index(list(index)).sort_index() if index else found


def peaks(folder, contrast):
    planted = read_json(folder / "bids/sourcedata/truth/truth.json")["planted"]
    return [effect for effect in planted if effect["contrast"] == contrast]


def found_at(folder, test, place, direction="positive", by_peak=True):
    """Whether a cluster there passes FDR and permutation, and if `by_peak` the permutation test of voxels."""
    clusters, tops = (
        table(folder, name).query(f"{test} and direction == '{direction}'") for name in ("clusters", "peaks")
    )
    passing = clusters.query("q_fdr < 0.05 and p_permutation < 0.05")["cluster"]
    tops = tops[tops["cluster"].isin(passing) & ((tops["p_permutation"] < 0.05) | (not by_peak))]
    return (np.linalg.norm(tops[["x", "y", "z"]] - place, axis=1) < 12).any()


@pytest.mark.papers
def test_homans_maps_and_regions(homan):
    (amygdala, cingulate), (striatum,) = (peaks(homan, contrast) for contrast in ("value", "associability"))
    for contrast, planted in (("value", amygdala), ("value", cingulate), ("associability", striatum)):
        assert found_at(homan, f"contrast == '{contrast}' and effect == 'mean'", planted["peak"])
        assert found_at(homan, f"contrast == '{contrast}' and effect == 'caps'", planted["peak"], "negative") == bool(
            planted["slope"]
        )
    for name, planted in (("amygdala", amygdala), ("dacc", cingulate), ("striatum", striatum)):
        mask = nibabel.load(only(homan, f"out/group/*desc-{name}_mask.nii.gz"))
        centre = nibabel.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata()).mean(axis=0))
        assert np.linalg.norm(centre - planted["peak"]) < 4


@pytest.mark.papers
def test_homans_regressions(homan):
    terms = table(homan, "regressions", "regression", "term")
    for name, region in (("[amygdala]", "amygdala"), ("[own_amygdala]", "own_amygdala"), ("_in_men", "amygdala")):
        own = terms.loc[f"structure_function{name}"].loc[["volume_amygdala_right", f"{region}_one_value_mean"]]
        assert (own["high"] < 0).all()
    assert terms["low"]["weight", "associability_weight"] > 0
    assert table(homan, "effects").query("tested and low > 0")["parameter"].tolist() == ["associability_weight"]
    assert (table(homan, "correlations")["high"] < 0).all()
    anova = table(homan, "anova", "regression", "term")["p"]
    assert max(anova["value_by_region", "region:caps"], anova["components", "signal:caps"]) < 0.001
    assert table(homan, "mediation", "path")["low"]["indirect"] > 0
    assert table(homan, "comparison").query("best")["model"].tolist() == ["hybrid"]


@pytest.mark.papers
def test_browns_maps(brown):
    for planted in peaks(brown, "associabilityLoss"):
        for glm, effect in product(["associability", "both"], ["mean", "group", "caps"]):
            test = f"analysis == 'main' and glm == '{glm}' and contrast == 'associabilityLoss' and effect == '{effect}'"
            assert found_at(brown, test, planted["peak"], by_peak=effect != "group")
    (striatum,) = peaks(brown, "predictionErrorLoss")
    assert found_at(brown, "glm == 'error' and effect == 'mean'", striatum["peak"])
    for direction in ("positive", "negative"):
        assert not found_at(brown, "glm == 'error' and effect == 'caps'", striatum["peak"], direction, by_peak=False)
    clusters = table(brown, "clusters")
    assert clusters.query("role == 'confirmatory' and p_family < 0.05")["size"].count() == 2
    assert clusters.query("analysis == 'depression'")["p_permutation"].min() > 0.05


@pytest.mark.papers
def test_browns_behaviour_and_regions(brown):
    terms = table(brown, "regressions", "regression", "term")
    for name in ("response_time", "response_time.per_participant"):
        assert terms["low"][name, "associability"] > 0
    assert terms["high"]["history", "better_lag1"] < 0
    signals = table(brown, "regression_comparisons").query("regression == 'signals'")
    assert (signals["chi2"] > 3 * signals["df"]).all()
    assert signals["p"].isna().all()
    severity = terms.xs("caps", level="term").filter(like="regions[", axis=0)["p_family"]
    assert [name[8:15] for name in severity.index[severity < 0.05]] == ["amygdal", "insular"]
    assert table(brown, "comparison").query("best and condition != 'gain'")["model"].tolist() == ["associability"] * 2
    shifts = table(brown, "effects").query("tested and effect == 'group' and condition == 'loss'")
    assert shifts.set_index("parameter")["low"]["associability_weight"] > 0
    diagnosis = terms.xs("groupptsd", level="term")["p_family"]
    assert diagnosis.index[diagnosis < 0.05].tolist() == ["parameters[associability_weight]"]
