import os
import shutil
from pathlib import Path

import pytest
from support import bidsrl_cli

from bidsrl.simulate.dataset import Simulation

SHARED = Path(__file__).parents[2] / "shared/data"


@pytest.fixture(scope="session")
def real_data():
    """Public datasets that are not part of the repository."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public datasets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """Eight coarse brains, with a model that fits in seconds. Do not change it: use `study`."""
    root = tmp_path_factory.mktemp("small") / "bids"
    Simulation(root, participants=8, voxel_size=10).of_task("brown")
    (root / "code/bidsrl.toml").write_text(
        """
        [model]
        name = "rw"
        method = "map"
        compare = ["rw+perseveration"]
        [group]
        effects = ["caps"]
        permutations = 50
        [regions]
        amygdala = { mask = "amygdala_right.nii.gz" }
        [regressions]
        symptoms = "caps ~ volume_amygdala_right + amygdala_main_prediction_error_loss"
        """
    )
    return root


@pytest.fixture(scope="session")
def small_results(small_study):
    """Both levels of the small study. Do not change them: use `results`."""
    out = small_study.parent / "out"
    for level in ("participant", "group"):
        assert bidsrl_cli(small_study, out, level).code == 0
    return out


@pytest.fixture
def study(small_study, tmp_path):
    return shutil.copytree(small_study, tmp_path / "bids")


@pytest.fixture
def results(small_results, tmp_path):
    return shutil.copytree(small_results, tmp_path / "out")
