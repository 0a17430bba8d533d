"""The reports' parts, on made-up inputs."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from nibabel.affines import from_matvec

from bidsrl.core.grid import Grid
from bidsrl.core.records import Note
from bidsrl.inference.findings import judge
from bidsrl.report import pixels
from bidsrl.report.brain_figures import region_outlines, slice_rows
from bidsrl.report.drawing import Drawing, Plot, round_ticks, span_of
from bidsrl.report.flags import group_flags, participant_flags
from bidsrl.report.map_result import MapResult
from bidsrl.report.maps import add_maps
from bidsrl.report.page import Page, Section
from bidsrl.report.sample import as_in_a_paper, characteristics, exclusions
from bidsrl.report.style import as_svg, panels
from bidsrl.report.volumes import Backdrop, Box, Volume
from bidsrl.study.imaging import Analysis, Group

PEOPLE = [f"sub-{number:04d}" for number in range(1000)]
STORAGE = {"RAS": np.eye(3), "LAS": np.diag([-1, 1, 1]), "PSR": np.array([[0, 0, 1], [-1, 0, 0], [0, 1, 0]])}


def spot(axes):
    """One voxel at (−6, 4, 2) in a cube from −10 to 10 mm."""
    grid = Grid((11, 11, 11), from_matvec(2.0 * axes, -10.0 * axes.sum(axis=1)))
    values = np.zeros(grid.shape, np.float32)
    values[tuple((np.linalg.inv(grid.affine) @ [-6, 4, 2, 1])[:3].round().astype(int))] = 5
    return Volume(values, grid), Backdrop(values + 1, grid, Box.around(values >= 0, grid), "")


@pytest.mark.parametrize("axes", STORAGE.values(), ids=STORAGE)
def test_left_is_on_the_left_and_the_front_at_the_top(axes):
    volume, backdrop = spot(axes)
    svg = slice_rows({"": volume}, backdrop, [2], (3, 5), "t").svg().decode()
    picture = imread(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', svg)[1])))
    warm = np.argwhere(picture[..., 0] > picture[..., 2])
    # The picture runs from x = −12 at its left, and from y = 12 at its top.
    assert warm.tolist() == [[4, 3]]
    assert (picture[4, 3, :3] * 255).round().tolist() == pixels.PALETTE[pixels.COOL - 1].tolist()
    assert ">z = 2 mm<" in svg


@pytest.mark.parametrize("axes", STORAGE.values(), ids=STORAGE)
def test_an_outline_surrounds_its_region(axes):
    volume, backdrop = spot(axes)
    svg = region_outlines({"one": np.flatnonzero(volume.values)}, volume.grid, backdrop).svg()
    root = ElementTree.fromstring(svg)
    assert [one.text for one in root.findall("{*}text")] == ["one", "x = −6 mm", "y = 4 mm", "z = 2 mm"]
    left, top, side = (float(root.findall("{*}image")[-1].get(key)) for key in ("x", "y", "width"))
    starts = np.array(re.findall(r"M([\d.]+) ([\d.]+)", root.findall("{*}path")[-1].get("d")), float)
    corners = (starts - [left, top]) / side * 26 * [1, -1] + [-13, 13]
    np.testing.assert_allclose(corners, [[-7, 3], [-5, 3], [-7, 3], [-7, 5]], atol=0.05)


@pytest.mark.parametrize(("p_permutation", "survives"), [(0.005, True), (0.006, False)])
def test_only_the_deciding_test_makes_a_finding(p_permutation, survives):
    volume, backdrop = spot(STORAGE["RAS"])
    passing = dict.fromkeys(["p_uncorrected", "p_fwe", "q_fdr", "p_size", "p_tfce"], 0.0001)
    passing |= {"cluster": 1, "p_permutation": p_permutation}
    clusters = judge(pd.DataFrame([passing | {"direction": "positive", "size": 1}]), False, 10, 10, 0.05)
    peaks = pd.DataFrame([passing | {"listed": True, "peak_t": 5, "x": -6, "y": 4, "z": 2}])
    numbers = "n df voxels resels fwhm_x fwhm_y fwhm_z expected_clusters expected_size clusters p_set threshold"
    critical = [f"critical_{level}_{rate}" for level in ("peak", "size") for rate in ("fwe", "fdr")]
    summary = dict.fromkeys(numbers.split(), 3) | dict.fromkeys(critical, np.inf)
    summary |= dict.fromkeys(["analysis", "glm", "contrast", "effect"], "main")
    summary = pd.DataFrame([summary | {"statistic": "t", "direction": "positive", "role": "exploratory"}])
    read = {"t": volume.values, "cluster": volume.values / 5}.get
    result = MapResult("map", "it rises", Analysis(), volume.grid, read, clusters, peaks, summary, 0.05)
    add_maps(section := Section(), [result], Group(), 10, 10, backdrop)
    assert ("Nothing survives" not in str(section)) == survives
    assert result.finding_map().max() == 5 * survives


def test_a_plot_puts_values_at_their_ticks_and_breaks_at_gaps():
    plot = Plot(Drawing(100), 10, 20, 100, 50, (0, 10), (-1, 1))
    plot.line([0, 5, 6, 10], [-1, 1, np.nan, 0], "black")
    assert 'd="M10.0 70.0L60.0 20.0M110.0 45.0"' in plot.drawing.elements[0]
    assert list(round_ticks((-0.25, 0.45), 4).values()) == ["−0.2", "0", "0.2", "0.4"]
    for values in ([], [np.nan], [0, 0], [3e6, 3e6], [1e-9, 2e-9], [-0.04, 0.04]):
        assert len(set(round_ticks(span_of(values), 3).values())) > 1


@pytest.mark.filterwarnings("ignore:Glyph")
def test_any_label_gives_a_readable_figure_and_a_safe_file_name():
    label, drawing, (figure, (axis,)) = "<a>&\x01../$x$", Drawing(20), panels(1, 1, 1)
    drawing.text(0, 0, label)
    axis.set_xlabel("<a>&\x01")
    for svg in (drawing.svg(), as_svg(figure)):
        assert "<a>&\ufffd" in "".join(ElementTree.fromstring(svg).itertext())
    page = Page()
    for heading in (label, label.upper()):
        page["Part"].heading(heading)
        page["Part"].figure(drawing, "")
    assert list(page.name_figures()) == ["part-a-x_1", "part-a-x_2"]


def test_rare_and_serious_flags_stand_out_among_thousands():
    notes = [Note(f"{20 + n % 30}% of {who}_task-a_run-{n % 2} are censored.", who) for n, who in enumerate(PEOPLE)]
    notes += [Note("Only 10% of the region roi1 has signal.", PEOPLE[7]), Note("The fit of rw did not converge: no.")]
    notes += [Note("Only 10% of the region roi2 has signal.", PEOPLE[8])]
    *flags, tallies = group_flags([*notes, *(Note(f"Regression {name} uses 5 of 9 rows.") for name in "ab")])
    assert (tallies.text, len(tallies.details)) == ("Rows that were left out of 2 regressions.", 2)
    assert [(flag.text, flag.serious) for flag in flags] == [
        ("The fit of rw did not converge: no.", True),
        ("sub-0007: Only 10% of the region roi1 has signal.", False),
        ("sub-0008: Only 10% of the region roi2 has signal.", False),
        ("20 to 49% of a run are censored: 1,000 participants.", False),
    ]
    assert flags[-1].details[-1] == "And 900 more."
    own = participant_flags(PEOPLE[7], [notes[7], Note("It moved.", PEOPLE[7], "all maps"), notes[1001]])
    assert [flag.text[:12] for flag in own] == ["The fit of r", "left out of ", "27% of sub-0"]


def test_exclusions_are_counted_by_reason_with_whole_people_first():
    notes = [Note("There is no value for bdi.", who, scope) for who in PEOPLE[:300] for scope in ("one", "two")]
    notes += [Note(f"The head moved {n + 3.5} mm, and the limit is 3.", PEOPLE[n], "all maps") for n in range(9)]
    notes += [Note("No trial is left.", who, "everything", whole=True) for who in PEOPLE[-20:]]
    assert [(one.scopes, one.reason, len(one.people)) for one in exclusions(notes)] == [
        (["everything"], "No trial is left.", 20),
        (["all maps"], "The head moved 3.5 to 11.5 mm, and the limit is 3.", 9),
        (["one", "two"], "There is no value for bdi.", 300),
    ]


def test_sample_characteristics():
    measures = pd.DataFrame(
        {"age": [20, 30, 40, np.nan], "sex": ["f", "m", "f", None], "arm": list("aabb"), "unused": 1.0}
    )
    table = as_in_a_paper(characteristics(measures, ["arm"], ["arm"])).set_index("measure")
    assert list(table) == ["all (n = 4)", "arm a (n = 2)", "arm b (n = 2)"]
    assert list(table.index) == ["age", "sex: f", "sex: m"]
    assert table.loc["age"].tolist()[:2] == ["30 (10); 1 missing", "25 (7.07)"]
    assert table.loc["sex: m"].tolist() == ["1 (33%); 1 missing", "1 (50%)", "0 (0%); 1 missing"]
    assert characteristics(measures[["unused"]], [], []).empty
