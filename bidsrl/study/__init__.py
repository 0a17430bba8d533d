"""The study file's schema. Each key's docstring is its entry in the manual: see docs/generate.py."""

from typing import Annotated

from pydantic import Field, StringConstraints

from bidsrl.study.behaviour import Computed, ModelSettings, Rows, SkinConductance, Trials
from bidsrl.study.imaging import Atlas, Glm, Group, Motion, Region
from bidsrl.study.regressions import Measures, Regressions
from bidsrl.study.robustness import Robustness
from bidsrl.study.section import Label, Name, Probability, Section

RunName = Annotated[str, StringConstraints(pattern=r"^[a-z]+-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*$")]


class Exclude(Section):
    behaviour: list[RunName] = []
    """Participants, sessions or runs whose behaviour and images are both left out: `sub-07`, `sub-12_run-2`,
    `ses-post`."""
    images: list[RunName] = []
    """Those whose images are left out. Their behaviour stays in the fit."""
    rows: dict[RunName, list[int]] = {}
    """For each run so named, the rows of its events file to leave out. The header is row 1."""
    switching_below: Probability | None = None
    """Leaves out a participant's condition if they switch on a smaller share of its trials, which then count as missed.
    Brown et al. used 0.1."""
    motion: Motion | None = None
    """Leaves out the images of those who [moved too much](first-level.md#confounds-and-motion). `motion = "brown"`
    stands for 3 mm and 0.5 rad."""


class Study(Section):
    task: str | None = None
    """The task's label. It is needed only if the dataset has several."""
    rows: Rows = Rows()
    """How the rows of an events file [become trials](events.md#from-rows-to-trials). By default each row is one."""
    columns: Annotated[dict[str, Computed], Field(max_length=100)] = {}
    """Each entry adds a [column](events.md#computed-columns) to every events file, or replaces one. A string alone
    stands for `from`."""
    trials: Trials | None = None
    """The [role](events.md#roles) of each column. An [expression](events.md#expressions) may stand for a column.
    Without this table, all are looked for under these same names, and options as `option_1`, `option_2` and so on. With
    it, the optional ones are used only if it names them."""
    events: Annotated[dict[Name, str], Field(max_length=50)] = {}
    """Each entry is an event's name, and the column or expression with its [onset](events.md#onsets) in seconds from
    the first stored volume. The default is `cue = "onset"` and `outcome = "outcome_onset"`; with no such column,
    `outcome = "onset"` alone."""
    skin_conductance: SkinConductance | None = None
    """If this table is there, even empty, responses are [scored](models.md#skin-conductance) from physiological
    recordings instead of being read from a column."""
    model: ModelSettings = ModelSettings()
    """The [learning model](models.md), and how it is [fitted](fitting.md)."""
    glm: dict[Label, Glm] = {"main": Glm()}
    """Each entry is a [first-level GLM](first-level.md), named with letters and digits. With none, there is one named
    `main`."""
    group: Group = Group()
    """The [second level](second-level.md). This table is itself the analysis `main`."""
    atlases: dict[Name, Atlas] = {}
    """Each entry is an [atlas](regions.md#atlases-and-spaces), with either `image` or `nilearn`. It labels the group's
    peaks, and can supply regions."""
    regions: dict[Name, Region] = {}
    """Each entry is a [region](regions.md), with exactly one of `mask`, `atlas`, `centre`, `segmentation`, `union` and
    `contrast`. With none, those who have a segmentation get their own amygdala, striatum and hippocampus."""
    measures: Measures = Measures()
    """Further columns of [measures.tsv](outputs.md#measures). participants.tsv and phenotype/ are always read."""
    regressions: Regressions = {}
    """Each entry is a [regression](regressions.md), or a family of them, with exactly one of `formula`, `analysis`,
    `correlate` and `mediation`. A string alone stands for `formula`."""
    robustness: Robustness = Robustness()
    """Whether a finding [holds under other regressors](robustness.md)."""
    exclude: Exclude = Exclude()
    """What to [leave out](events.md#leaving-out-by-name). Each exclusion is recorded in group/exclusions.tsv."""
