import re
import subprocess
import sys

from support import REPOSITORY, bidsrl_cli

from bidsrl.models.registry import BUILT_IN


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bids_app", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "participant|group" in result.stdout
    assert not re.search(r"\| +(numpy|pandas|jax|numba)$", result.stderr, re.MULTILINE)


def test_models_are_listed_and_documented():
    listed, manual = bidsrl_cli("models").text, (REPOSITORY / "docs/models.md").read_text()
    for model in BUILT_IN.values():
        for name in (model.name, *model.parameters, *model.signals):
            assert name in listed
            assert f"`{name}`" in manual


def test_the_manual_shows_the_example_model_as_it_is():
    assert (REPOSITORY / "examples/own_model/pearce_hall.py").read_text() in (REPOSITORY / "docs/models.md").read_text()
