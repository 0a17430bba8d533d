"""The reports, methods text and exports of a study whose names and values are markup."""

import base64
import os
import re
import shutil
from xml.etree import ElementTree

import nibabel
import numpy as np
import pandas as pd
import pytest
from bids import BIDSLayout
from bids.modeling import BIDSStatsModelsGraph
from nilearn.glm.first_level import compute_regressor
from playwright.sync_api import expect, sync_playwright
from scipy.io import loadmat
from support import bidsrl_cli, contents, edit_text, edit_tsv, only, read_json, read_tsv

from bidsrl.design.convolve import Timing, convolve
from bidsrl.fitting.hierarchy import EFFECT_PRIOR_SD

CHROMIUM = shutil.which("chromium")
COLUMN, VALUE = "<img src=x onerror=alert(1)>", "</script><b>&amp;{@x}"
FURTHER = f"""
[glm.main]
[glm.spm]
orthogonalise = true
scale = "raw"
smoothing = 6
durations = {{ cue = "response_time" }}
contrasts = {{ difference = "2 * cue_gain - outcome", either = ["cue_gain", "cue_loss"] }}
[group.analyses.marked]
effects = ["`{COLUMN}`"]
contrasts = ["predictionErrorLoss"]
mean = false
"""
RUN = "sub-01/func/sub-01_task-learning_run-1"


@pytest.fixture(scope="module")
def marked(small_study, small_results, tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    study, out = shutil.copytree(small_study, root / "bids"), shutil.copytree(small_results, root / "out")
    edit_tsv(study / "participants.tsv", lambda table: table.assign(**{COLUMN: [VALUE, "plain"] * 4}))
    file = study / "code/bidsrl.toml"
    edit_text(file, "permutations = 50", 'permutations = 300\nglms = "main"\ncontrasts = "cueOnset"')
    edit_text(file, '"caps ~ volume_amygdala_right +', f'"caps ~ `{COLUMN}` +')
    file.write_text(file.read_text() + FURTHER)
    mask = nibabel.load(only(study, f"derivatives/fmriprep/{RUN}*mask.nii.gz"))
    (anat := study / "derivatives/fmriprep/sub-01/anat").mkdir()
    mask.to_filename(anat / "sub-01_space-MNI152NLin2009cAsym_desc-preproc_T1w.nii.gz")
    (anat := study / "derivatives/fmriprep/sub-02/anat").mkdir()
    mask.to_filename(anat / "sub-02_desc-preproc_T1w.nii.gz")
    for level in ("participant", "group"):
        result = bidsrl_cli(study, out, level, "--nprocs", 1)
        assert result.code == 0, result.text
    return study, out


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a report, which must then neither complain nor ask for anything."""
    page, events = browser.new_page(offline=True), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    opened = []

    def open_report(file):
        opened.append(file.as_uri())
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert events == opened


@pytest.mark.parametrize(("name", "figures"), [("sub-01.html", 15), ("group.html", 9)])
def test_every_figure_shows_offline_with_a_caption(marked, visit, name, figures):
    page = visit(marked[1] / name)
    shown = page.locator("img").evaluate_all("all => all.map(i => [i.naturalWidth, i.nextElementSibling.innerText])")
    assert len(shown) >= figures
    assert all(width > 0 and len(caption) > 20 for width, caption in shown)
    assert page.locator("h2").first.inner_text() == "Needs attention"
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_markup_shows_as_text(marked, visit):
    page = visit(marked[1] / "group.html")
    expect(page.locator("td", has_text=f"{COLUMN}: {VALUE}")).to_have_count(1)
    page.select_option("[name=map]", page.locator("option", has_text=COLUMN).get_attribute("value"))
    expect(page.locator(".legend")).to_contain_text(f"is larger in plain than in {VALUE}")
    assert page.locator("b, img[src=x]").count() == 0
    figure = ElementTree.parse(only(marked[1], "group/figures/regressions-symptoms_1.svg"))
    assert "<img src=x" in "".join(figure.getroot().itertext())


def test_the_viewer_reads_out_the_map_as_it_is_moved(marked, visit):
    page = visit(marked[1] / "group.html")
    image = nibabel.load(only(marked[1], "group/*cueOnset_effect-mean_stat-t_*.nii.gz"))
    peaks = read_tsv(marked[1] / "group/peaks.tsv").query("contrast == 'cueOnset' and effect == 'mean'")
    peak = peaks.loc[peaks["peak_t"].idxmax(), ["x", "y", "z"]].to_numpy(float)
    readout, axial = page.locator("output"), page.locator("canvas").nth(2)

    def expect_at(*steps):
        x, y, z = place = peak + 10 * np.array(steps)
        t = image.get_fdata()[
            tuple(nibabel.affines.apply_affine(np.linalg.inv(image.affine), place).round().astype(int))
        ]
        value = f"t = {round(t, 1) + 0:.1f}," if np.isfinite(t) else "not tested"
        expect(readout).to_contain_text(f"x = {x:g}, y = {y:g}, z = {z:g} mm: {value}".replace("-", "−"))

    page.select_option("[name=map]", page.locator("option", has_text="cueOnset: mean").get_attribute("value"))
    expect_at(0, 0, 0)
    expect(readout).to_contain_text("passes")
    before = axial.evaluate("canvas => canvas.toDataURL()")
    axial.press("ArrowRight")
    expect_at(1, 0, 0)
    axial.press("ArrowUp")
    axial.press("PageDown")
    expect_at(1, 1, -1)
    assert axial.evaluate("canvas => canvas.toDataURL()") != before
    axial.hover()
    page.mouse.wheel(0, -100)
    expect_at(1, 1, 0)
    axial.click(position={"x": 2, "y": 2})
    expect(readout).to_contain_text(re.compile(r"x = −\d+, y = \d+, .* not tested"))


def test_each_figure_is_saved_and_nothing_differs_on_a_rerun(marked, tmp_path):
    study, out = marked
    shown = re.findall(r'svg\+xml;base64,([^"]+)".*?<code>(.*?)</code>', (out / "group.html").read_text(), re.S)
    saved = {file.name: file.read_bytes() for file in (out / "group/figures").iterdir()}
    assert {name: base64.b64decode(data) for data, name in shown} == saved

    again = shutil.copytree(out, tmp_path / "out")
    for record in ("group", "sub-01_summary"):
        (again / f"logs/{record}.json").unlink()
    for level in ("participant", "group"):
        assert bidsrl_cli(study, again, level).code == 0
    assert contents(again) == contents(out)


def test_regions_are_drawn_on_an_anatomical_only_in_the_maps_space(marked):
    for participant, image in (("sub-01", "anatomical"), ("sub-02", "mean functional")):
        assert f"outline on this participant&#39;s {image} image" in (marked[1] / f"{participant}.html").read_text()


def test_the_methods_say_what_ran_and_cite_only_that(marked):
    text, bibtex = ((marked[1] / f"group/methods.{ending}").read_text() for ending in ("txt", "bib"))
    common, main, spm = text.split("First-level analysis")[1].split("\n\n")[1:4]
    assert "6 mm FWHM" in common
    assert "z-scored within participant and condition over all runs, and not orthogonalised" in main
    assert "left raw, and serially orthogonalised" in spm
    assert "cue, lasting for response time" in spm
    for phrase in ("Of 8 participants", "empirical Bayes", "up to 300 resamples", "random seed 0"):
        assert phrase in text
    assert f"Shifts had Normal(0, {EFFECT_PRIOR_SD:g}) priors" in text
    cited = re.findall(r"[(;] ?([A-Z]\w+)(?: et al\.| and \w+)?, (\d{4})", text.split("\nReferences\n")[0])
    keys = re.findall(r"^@\w+\{(\w+),", bibtex, re.M)
    assert sorted({name.lower() + year for name, year in cited}) == keys
    assert {"davidson2008", "rescorla1972"} <= set(keys)
    assert not {"smith2009", "brown2018", "vehtari2021", "satterthwaite1946", "esteban2019"} & set(keys)


def design_of(out, glm):
    design, start = read_tsv(out / f"{RUN}_desc-{glm}_design.tsv"), read_json(out / f"{RUN}_desc-{glm}_design.json")
    return design, design[read_tsv(out / f"{RUN}_desc-{glm}_vif.tsv")["regressor"]], start["StartTime"]


@pytest.mark.parametrize("glm", ["main", "spm"])
def test_spm_files_rebuild_the_design_at_spm_s_own_timing(marked, glm):
    (design, task, _), columns = design_of(marked[1], glm), {}
    saved = loadmat(marked[1] / f"exports/{glm}/{RUN}_conditions.mat")
    for name, onsets, durations, pmod, orth in zip(
        *(saved[key][0] for key in ("names", "onsets", "durations", "pmod", "orth")), strict=True
    ):
        assert [order.item() for order in pmod["poly"].flat] == [1] * pmod["name"].size
        heights = np.hstack([np.ones_like(onsets), *pmod["param"].flat])
        built = convolve(onsets[:, 0], heights, Timing(len(design), 2.0), durations[:, 0], orthogonalise=orth.item())
        columns |= dict(zip((one.item() for one in (name, *pmod["name"].flat)), built.T, strict=True))
    pd.testing.assert_frame_equal(pd.DataFrame(columns), task, atol=1e-9)
    nuisance = design.drop(columns=[*task, "constant", *design.filter(regex="^drift_")])
    np.testing.assert_allclose(np.loadtxt(marked[1] / f"exports/{glm}/{RUN}_regressors.txt"), nuisance, atol=1e-9)


@pytest.mark.parametrize("glm", ["main", "spm"])
def test_three_column_files_rebuild_the_design_in_nilearn(marked, glm):
    _, task, start = design_of(marked[1], glm)
    assert len(list(marked[1].glob(f"exports/{glm}/{RUN}_ev-*.txt"))) == len(task.columns)
    for name, ours in task.items():
        events = np.loadtxt(marked[1] / f"exports/{glm}/{RUN}_ev-{name}.txt", ndmin=2)
        theirs = compute_regressor(events.T, "spm", start + 2.0 * np.arange(len(task)), oversampling=200)[0][:, 0]
        # The two place events on different fine grids. Half a second's error would give about 0.98.
        assert np.corrcoef(ours, theirs)[0, 1] > 0.995, name


def test_the_stats_model_rebuilds_the_design_in_pybids(marked):
    study, out = marked
    layout = BIDSLayout(study, validate=False, derivatives=[study / "derivatives/fmriprep", out / "exports/spm"])
    graph = BIDSStatsModelsGraph(layout, read_json(out / "exports/spm/model-spm_smdl.json"))
    graph.load_collections(subject="01", run=1)
    (run,) = graph.root_node.run(group_by=graph.root_node.group_by)
    design, task, _ = design_of(out, "spm")
    built = run.X.rename(columns=lambda name: re.sub("^(bidsrl|nuisance)_", "", name.replace("intercept", "constant")))
    assert sorted(built) == sorted(design)
    np.testing.assert_allclose(built[design.columns.drop(task.columns)], design.drop(columns=task.columns), atol=1e-6)
    for name, ours in task.items():
        # pybids ignores StartTime and resamples, so its columns are up to a second off. Another column gives under 0.9.
        assert np.corrcoef(ours, built[name])[0, 1] > 0.97, name
    weights = {
        one.name: dict(zip(one.conditions, np.transpose(one.weights).tolist(), strict=True)) for one in run.contrasts
    }
    assert weights["difference"] == {"bidsrl_cue_gain": 2, "bidsrl_outcome_gain": -0.5, "bidsrl_outcome_loss": -0.5}
