"""The two papers' examples on simulated cohorts of their own size. They take minutes: run them with `-m papers`."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import REPOSITORY, bidsrl_cli, read_json, read_tsv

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


def found_at(folder, test, place, direction="positive"):
    """Whether a cluster there passes FDR and permutation, and its peak the permutation test of voxels."""
    clusters, tops = (
        table(folder, name).query(f"{test} and direction == '{direction}'") for name in ("clusters", "peaks")
    )
    passing = clusters.query("q_fdr < 0.05 and p_permutation < 0.05")["cluster"]
    tops = tops[tops["cluster"].isin(passing) & (tops["p_permutation"] < 0.05)]
    return (np.linalg.norm(tops[["x", "y", "z"]] - place, axis=1) < 10).any()
