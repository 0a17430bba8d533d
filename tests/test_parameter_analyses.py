"""Fitted parameters in a study's analyses, through the command line."""

import nibabel
import numpy as np
import pytest
from support import bidsrl_cli, only, read_tsv

import bidsrl
from bidsrl.core.options import Options
from bidsrl.models.registry import find_model
from bidsrl.pipeline.behaviour import main_request
from bidsrl.pipeline.model_checks import like_main
from bidsrl.pipeline.plan import make_plan
from bidsrl.robustness.verdicts import VOXELWISE


def test_a_parameter_is_unmixed_in_regressions_maps_and_robustness(study, results):
    file = study / "code/bidsrl.toml"
    group = 'effects = ["learning_rate_loss"]\ncontrasts = ["predictionErrorLoss"]'
    settings = file.read_text().replace('effects = ["caps"]', group)
    file.write_text(
        f"""{settings}
        rate = "caps ~ learning_rate_loss + age"
        slow = {{ formula = "learning_rate_loss ~ caps", subset = "learning_rate_loss < 1 & learning_rate_loss > 0" }}
        region = "amygdala_main_prediction_error_loss_mean ~ learning_rate_loss"
        paths = {{ mediation = ["caps", "learning_rate_loss", "bdi"] }}
        ranks = {{ correlate = ["caps", "learning_rate_loss"] }}
        choices = {{ formula = "switch ~ learning_rate_loss + (1 | participant_id)", table = "trials" }}
        """
    )
    result = bidsrl_cli(study, results, "group")
    assert result.code == 0, result.text
    plan = make_plan(Options(study, results))
    # In this study the evidence is for perseveration, so the tests allow for it.
    assert read_tsv(results / "group/comparison.tsv").query("best")["model"].iloc[-1] == "rw+perseveration"
    habitual = find_model("rw+perseveration")
    fit = like_main(plan, main_request(plan).load(), habitual, "map").load()
    measures = read_tsv(results / "group/measures.tsv")
    found = read_tsv(results / "group/regressions.tsv").set_index("regression")
    for name, formula in {"rate": "caps ~ learning_rate_loss + age", "slow": "learning_rate_loss ~ caps"}.items():
        seed = plan.options.random_seed
        expected = bidsrl.regress_parameters(formula, measures, fit, seed=seed).coefficients
        columns = ["estimate", "low", "high", "p", "n"]
        np.testing.assert_allclose(found.loc[name, columns].to_numpy(float), expected[columns], rtol=1e-3)
    assert found.loc["choices", "p"].isna().all()
    assert "unmixed values of learning_rate_loss" in (results / "group.html").read_text()

    # The region's slope is the same in the regression, in the robustness tests and in the mean of the group's map.
    slope = found.loc["region", "estimate"].iloc[1]
    variants = read_tsv(results / "group/robustness.tsv").set_index(["effect", "variant"])["estimate"]
    assert variants["learning_rate_loss", VOXELWISE] == pytest.approx(slope, rel=1e-3)
    effect = nibabel.load(only(results, "group/**/*learningRateLoss*stat-effect*.nii.gz")).get_fdata()
    mask = nibabel.load(only(results, "group/**/*amygdala*mask.nii.gz")).get_fdata() > 0
    assert np.nanmean(effect[mask]) == pytest.approx(slope, rel=1e-3)
