"""Both levels on simulated studies of the two tasks, against what was planted."""

import nibabel
import numpy as np
import pytest
from support import bidsrl_cli, edit_text, only, read_json, read_tsv


@pytest.fixture(scope="module", params=["brown", "homan"])
def analysed(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    if request.param == "brown":
        assert bidsrl_cli("demo", root).text.endswith(f"Report: {root}/derivatives/bidsrl/group.html\n")
    else:
        assert bidsrl_cli("simulate", root, "--task", "homan", "--participants", 24, "--voxel-size", 6).code == 0
        edit_text(root / "code/bidsrl.toml", "permutations = 10000", "permutations = 2000")
        edit_text(root / "code/bidsrl.toml", '"hybrid"', '"hybrid"\nmethod = "map"\ncompare = []')
        # As a further analysis, caps needs no NUTS.
        further = "[group]\nanalyses.caps.mean = false\nanalyses.caps.effects"
        edit_text(root / "code/bidsrl.toml", "[group]\neffects", further)
        for level in ("participant", "group"):
            assert bidsrl_cli(root, root / "derivatives/bidsrl", level).code == 0
    return root / "sourcedata/truth", root / "derivatives/bidsrl/group"


def test_planted_clusters_are_found_at_their_places(analysed):
    truth, group = read_json(analysed[0] / "truth.json"), analysed[1]
    clusters, signs = read_tsv(group / "clusters.tsv"), list(truth["caps_signs"].values())
    assert len(truth["planted"]) >= 5
    for planted in truth["planted"]:
        for effect, sign in [("mean", 1), ("caps", signs[1])][: 2 if planted["slope"] else 1]:
            own = clusters[(clusters["contrast"] == planted["contrast"]) & (clusters["effect"] == effect)]
            own = own[np.linalg.norm(own[["x", "y", "z"]] - planted["peak"], axis=1) < truth["fwhm"]]
            best = own.loc[own["size"].idxmax()]
            assert np.sign(best["peak_t"]) == sign
            assert best[["q_fdr", "p_fwe", "p_permutation", "p_family"]].max() < 0.05
            for stat in ("tFdr", "tPermutation"):
                image = nibabel.load(only(group, f"*-{planted['contrast']}_effect-{effect}_stat-{stat}_*.nii.gz"))
                voxel = nibabel.affines.apply_affine(np.linalg.inv(image.affine), planted["peak"]).round().astype(int)
                assert sign * image.get_fdata()[tuple(voxel)] > 3


def test_nothing_is_found_where_nothing_was_planted(analysed):
    truth, clusters = read_json(analysed[0] / "truth.json"), read_tsv(analysed[1] / "clusters.tsv")
    sloped = {planted["contrast"] for planted in truth["planted"] if planted["slope"]}
    unplanted = {planted["contrast"] for planted in truth["planted"]} - sloped
    null = clusters["contrast"].isin(truth["null_contrasts"])
    null |= clusters["contrast"].isin(unplanted) & (clusters["effect"] == "caps")
    assert null.sum() > 20
    # Over this many null maps, one may pass a per-map threshold by chance; none may pass the study's.
    assert clusters.loc[null, "p_family"].min() > 0.05
    best = clusters[null].groupby(["contrast", "effect"])[["q_fdr", "p_permutation"]].min()
    assert ((best < 0.05).sum() <= 1).all()


def test_planted_signs_of_volume_and_activity(analysed):
    terms = read_tsv(analysed[1] / "regressions.tsv").set_index("term")
    for term, sign in read_json(analysed[0] / "truth.json")["caps_signs"].items():
        assert np.sign(terms["standardized"][term]) == sign
        assert terms["p"][term] < 0.05


def test_measures_are_the_planted_ones(analysed):
    truth, measures = read_tsv(analysed[0] / "participants.tsv"), read_tsv(analysed[1] / "measures.tsv")
    for name in ("participant_id", "caps", "age", "gender", "icv", "volume_amygdala_left", "volume_amygdala_right"):
        assert measures[name].tolist() == truth[name].tolist()
    activity = list(read_json(analysed[0] / "truth.json")["caps_signs"])[1]
    assert measures[[activity, f"{activity}_mean"]].corrwith(truth["activity"]).min() > 0.8
    assert read_tsv(analysed[1] / "parameters.tsv")["converged"].all()
