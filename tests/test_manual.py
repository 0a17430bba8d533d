"""The manual's commands, study files and Python are taken from its pages, so they cannot drift from the product.

The small study stands in for `/bids` and for the demo.

| what | is |
| --- | --- |
| the tutorial | followed in order: its study file is written, and its commands are run |
| python.md | run, block by block |
| every `bidsrl` command line | parsed by the real parser |
| every TOML block | validated; those of DRY_RUN are also checked against the small study, by `group --dry-run` |

These are not run:

- `bidsrl demo`, which takes over a minute; .ci/check-install runs it.
- `simulate`, `power` and the papers' commands, which write or fit whole studies, and have test modules of their own.
- Commands that install, or need a container, Slurm or a scheduler: see the end of docs/clusters.md.
- The TOML of events.md and regions.md, which describes other datasets and atlases.
- Python outside python.md, which is compiled, and whose names are looked up. The model in models.md is a copy of
  examples/own_model, which other tests fit.
"""

import ast
import inspect
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import tomli_w
from support import REPOSITORY, bidsrl_cli, edit_tsv, read_tsv

import bidsrl
from bids_app.arguments import parse
from bidsrl.core.problems import Exit
from bidsrl.outputs.names import Output
from bidsrl.study import Study

DOCS = REPOSITORY / "docs"
PAGES = {page.name: page.read_text() for page in [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]}
GENERATE = runpy.run_path(str(DOCS / "generate.py"))
WRITTEN = "\n".join(text.partition(GENERATE["MARKER"])[0] for text in PAGES.values())
DRY_RUN = ["first-level.md", "second-level.md", "regressions.md"]
# The small study's columns, as the tutorial and the README call them.
RENAMED = {"choice": "chosen", "option_1": "left", "option_2": "right", "outcome": "amount", "block": "game"}
RENAMED |= {"condition": "valence", "outcome_onset": "feedback_onset", "response_time": "rt"}
# What may stand before bidsrl's own arguments: nothing, uv, or a container's runner with the image's name.
LAUNCHER = re.compile(r"(?:uv run (?:--extra \w+ )*|(?:docker|apptainer) run .*? )?bidsrl(?:\.sif)? (.*)")


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def everywhere(language):
    return [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        for number, (_, text) in enumerate(blocks(page, language), 1)
    ]


def commands(script):
    """The arguments of each bidsrl command, and any file that its output is sent to."""
    for line in re.split(r"\n| && ", script.replace("\\\n", " ")):
        if found := LAUNCHER.fullmatch(line.strip()):
            words = shlex.split(re.sub(r"\$\(.*\)", "01", found[1]), comments=True)
            yield (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def run(script, **places):
    """Each command's output. `/bids` and `/out` become the `places` of those names."""

    def placed(word):
        return re.sub(r"^/(bids|out)\b", lambda found: str(places[found[1]]), word)

    for words, target in commands(script):
        result = bidsrl_cli(*map(placed, words))
        assert result.code == 0, result.text
        if target:
            Path(placed(target)).write_text(result.text)
        yield result.text


@pytest.fixture
def own_study(study):
    for file in study.glob("sub-*/func/*_events.tsv"):
        edit_tsv(file, lambda events: events.rename(columns=RENAMED))
    return study


@pytest.fixture
def demo(study, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results.rename(study.rename("demo") / "derivatives/bidsrl")


@pytest.mark.parametrize("page", GENERATE["PAGES"])
def test_generated_pages_are_current(page):
    assert PAGES[page] == GENERATE["generated"](page), "Run `python docs/generate.py`."


def test_every_key_of_the_study_file_is_described():
    lacking = re.findall(r"^\| `(\w+)` .*\|  \|$", PAGES["study-file.md"], re.MULTILINE)
    lacking += re.findall(r"^#+ `(.+)`\n\n\n", PAGES["study-file.md"], re.MULTILINE)
    assert lacking == [], "Give each field of bidsrl/study a docstring."


def test_every_default_with_a_reason_is_gathered():
    stated = len(re.findall(r"^\*\*Default", WRITTEN, re.MULTILINE))
    assert stated == len(re.findall(r"^\| \[", PAGES["defaults.md"], re.MULTILINE)) > 0


def test_the_index_and_the_readme_list_every_page():
    listed = GENERATE["contents"]()
    assert sorted(listed) == sorted(set(PAGES) - {"README.md", "index.md"})
    assert re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", PAGES["README.md"], re.MULTILINE) == listed


def test_every_output_is_documented():
    """By a name in backticks, in which anything may stand for the parts that vary, and a group's folder is optional."""
    names = re.findall(r"`([^`\s]+)`", WRITTEN)

    def documented(output):
        *varying, ending = re.split(r"\{.*?\}", output.value)
        folder = "".join(re.findall(r"^\w+/", output.value))
        if not varying:
            return output.value in names or output.value.removeprefix("group/") in names
        return any(re.fullmatch(rf"{folder or '(?!group|power)'}.+{re.escape(ending)}", name) for name in names)

    assert [output.value for output in Output if not documented(output)] == []


def test_every_exit_code_is_documented():
    assert set(Exit) <= set(map(int, re.findall(r"^\| (\d+) \|", PAGES["running.md"], re.MULTILINE)))


def test_the_citation_and_the_changelog_are_of_this_version():
    assert f"\nversion: {bidsrl.__version__}\n" in (REPOSITORY / "CITATION.cff").read_text()
    assert f"\n## {bidsrl.__version__} " in (REPOSITORY / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("script", [one for one in everywhere("sh") if list(commands(one.values[0]))])
def test_command_lines_parse(script):
    for words, _ in commands(script):
        command, _ = parse(words)
        assert command in words


@pytest.mark.parametrize("text", everywhere("toml"))
def test_study_files_are_valid(text):
    settings = tomllib.loads(text)
    assert Study.model_validate(settings).model_fields_set == set(settings)


@pytest.mark.parametrize("text", everywhere("python"))
def test_python_names_only_public_functions(text):
    attributes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)]
    assert {node.attr for node in attributes if ast.unparse(node.value) == "bidsrl"} <= set(bidsrl.__all__)


def test_every_public_function_and_its_options_are_documented():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", PAGES["python.md"], re.DOTALL))))
    functions = [one for one in (getattr(bidsrl, name) for name in bidsrl.__all__) if inspect.isfunction(one)]
    options = [one for function in functions for one in inspect.signature(function).parameters.values()]
    wanted = {one.__name__ for one in functions} | {one.name for one in options if one.default is not one.empty}
    assert wanted - words == {"progress", "warn"}  # those serve the command line


@pytest.mark.parametrize("page", DRY_RUN)
def test_study_files_suit_a_simulated_study(page, study, tmp_path):
    regions = {name: {"mask": "amygdala_right.nii.gz"} for name in ("amygdala", "striatum")}
    assert blocks(page, "toml")
    for _, text in blocks(page, "toml"):
        settings = {"model": {"name": "associability"}, "regions": regions} | tomllib.loads(text)
        (study / "code/bidsrl.toml").write_text(tomli_w.dumps(settings))
        result = bidsrl_cli(study, tmp_path / "out", "group", "--dry-run")
        assert result.code == 0, result.text


def test_the_readme_starts_on_a_dataset(own_study, tmp_path, monkeypatch):
    """Its commands, with its study file in the draft's place. They stop short of the fit, as the tutorial's do not."""
    monkeypatch.chdir(own_study / "code")
    (_, script), (_, settings) = blocks("README.md", "sh", "toml")[1:3]
    first, others = script.replace("--study", "--dry-run --study").split("\n", 1)
    (draft,) = run(first, bids=own_study)
    assert "feedback_onset" in draft
    Path("study.toml").write_text(settings)
    texts = run(others, bids=own_study, out=tmp_path / "out")
    assert ["choice = chosen" in text for text in texts] == [True] * 3


def test_the_tutorial_can_be_followed(own_study, results, monkeypatch):
    """It starts from the small study's results, so that it repeats only the steps that its study file changes."""
    monkeypatch.chdir(own_study)
    steps, file, settings = blocks("tutorial.md", "sh", "toml"), own_study / "code/bidsrl.toml", ""
    before = read_tsv(results / "group/parameters.tsv")
    for language, text in steps:
        if language == "toml":
            file.write_text(settings := settings + text)
        elif " /bids" in text:
            assert all(run(text, bids=own_study, out=results))
    # The columns have other names, but the same roles.
    assert read_tsv(results / "group/parameters.tsv").equals(before)
    assert "age" in set(read_tsv(results / "group/regressions.tsv")["term"])
    confirmatory = read_tsv(results / "group/maps.tsv").query("role == 'confirmatory'")
    assert set(zip(confirmatory["contrast"], confirmatory["effect"], strict=True)) == {("predictionErrorLoss", "caps")}
    tables = re.findall(r"`(\w+\.tsv)`", PAGES["tutorial.md"].partition("| question")[2])
    assert {file.name for file in results.glob("group/*.tsv")} >= set(tables) != set()


@pytest.mark.usefixtures("demo")
def test_the_demo_has_nothing_more_to_do():
    (script,) = (text for _, text in blocks("tutorial.md", "sh") if "demo/derivatives" in text)
    assert ["already up to date" in text for text in run(script)] == [True, True]


@pytest.mark.usefixtures("demo")
def test_the_python_page_runs(small_results):
    names = {}
    for _, text in blocks("python.md", "python"):
        exec(compile(text, "python.md", "exec"), names)
    # The notebook's fit is the command line's.
    assert names["fit"].parameters["estimate"].tolist() == pytest.approx(
        read_tsv(small_results / "group/parameters.tsv")["estimate"].tolist()
    )
    assert "caps" in set(names["shifted"].population["term"])
    assert names["joint"].t is None
    assert len(names["left_out"]) == len(names["measures"])
