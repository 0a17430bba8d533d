import re
import subprocess
import sys
import tomllib

from support import REPOSITORY, bidsrl_cli

from bidsrl.inputs.study_file import sections_in
from bidsrl.models.registry import BUILT_IN
from bidsrl.study import Study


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


def keys(section):
    for name, field in section.model_fields.items():
        yield field.alias or name
        for inner in sections_in(field.annotation):
            yield from keys(inner)


def test_every_key_of_the_study_file_is_documented_and_the_examples_are_valid():
    manual = "".join(page.read_text() for page in REPOSITORY.glob("docs/*.md"))
    assert [key for key in keys(Study) if not re.search(rf"`\[?{key}(\.NAME)?\]?`", manual)] == []
    pages = manual + (REPOSITORY / "README.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    assert len(examples) > 1
    for example in examples:
        Study.model_validate(tomllib.loads(example))


def test_the_manual_shows_the_example_model_as_it_is():
    assert (REPOSITORY / "examples/own_model/pearce_hall.py").read_text() in (REPOSITORY / "docs/models.md").read_text()
