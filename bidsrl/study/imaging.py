"""The study file's sections about images."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Label, Name, Positive, Probability, Section

# One value may stand for a list of one.
_LISTED = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)
Names = Annotated[list[str], _LISTED]
Labels = Annotated[list[str | int], _LISTED]
Direction = Literal["positive", "negative", "both"]


class Glm(Section):
    events: Names | None = None
    """Which of the study's `[events]` are modelled; by default all."""
    durations: dict[str, str | Annotated[float, Field(ge=0)]] = {}
    """For each event, seconds or a column. An event with none is an impulse."""
    split: dict[str, Names] = {}
    """For each event, up to three columns whose levels get regressors of their own, modulators included."""
    modulators: dict[str, Names] | None = None
    """For each event, its [signals](models.md#signals) or columns. [The default](first-level.md#modulators) depends on
    the model."""
    contrasts: dict[Name, Annotated[Names, Field(min_length=1, max_length=50)]] = {}
    """[Further contrasts](first-level.md#contrasts) by name: a weighted sum of the design's columns, or a list of them
    for an F test."""
    parameters: Literal["individual", "group"] = "individual"
    """Whether signals are computed at each participant's own estimates, or at everyone's mean (`mle`: median) in each
    condition."""
    scale: Literal["z", "centred", "raw"] = "z"
    """Whether modulators are z-scored, centred or left as they are."""
    orthogonalise: bool = False
    """Use SPM's serial orthogonalisation, in the order of `modulators`."""
    derivatives: Literal["none", "time", "time+dispersion"] = "none"
    """Which derivatives of the canonical response are added."""
    sessions: Literal["together", "apart"] = "together"
    """With `apart`, each contrast is made for each session, as `predictionErrorSesPre`."""
    smoothing: Annotated[float, Field(ge=0, le=50)] = 6.0
    """FWHM in mm; 0 for none."""
    high_pass: Annotated[float, Field(ge=10)] = 128.0
    """The cut-off, in seconds."""
    confounds: Names = ["motion"]
    """[Sets, columns or patterns](first-level.md#confounds-and-motion) of fMRIPrep's confounds."""
    censor_displacement: Annotated[float, Field(gt=0, allow_inf_nan=True)] = 0.9
    """Volumes with a larger framewise displacement, in mm, are censored; `inf` for none."""


class MotionLimits(Section):
    translation: Positive | None = None
    """The most movement along any one axis in a run, in mm."""
    rotation: Positive | None = None
    """The most movement about any one axis in a run, in radians."""
    mean_displacement: Positive | None = None
    """The largest mean framewise displacement of a run, in mm."""
    by: Literal["participant", "run"] = "participant"
    """Whether all of the participant's images are left out, or only that run's."""


Motion = Annotated[
    MotionLimits, BeforeValidator(lambda given: {"translation": 3.0, "rotation": 0.5} if given == "brown" else given)
]


class Analysis(Section):
    mean: bool = True
    """Whether the group mean is tested too."""
    effects: Names = []
    """[Terms](second-level.md#effects) over the columns of measures.tsv, each tested in turn. Those of `[group]` are
    also tested on the [model's parameters](fitting.md#symptoms)."""
    covariates: Names = []
    """Terms that every test adjusts for. Write `factor(site)` for numbered categories."""
    subset: str | None = None
    """A condition on the measures; by default everyone is tested."""
    glms: Names | None = None
    """The GLMs to test; by default all."""
    contrasts: Names | None = None
    """The labels of the contrasts to test; by default all."""
    within: str | None = None
    """A region, for small-volume correction; by default the whole brain is searched."""
    blocks: str | None = None
    """A column of [blocks](second-level.md#blocks), such as sites. Effects are tested within them."""
    whole_blocks: bool = False
    """Whether each block is instead resampled as one, as relatives must be."""
    inference: Literal["resampling", "random_field"] = "resampling"
    """[Which p-values decide](second-level.md#random-fields). Random fields are SPM's, to re-run a paper."""
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 10_000
    """How many resamples. With 0, random fields decide."""
    tfce: bool = False
    """Also test threshold-free cluster enhancement (E = 0.5, H = 2), which takes far longer."""
    cluster_forming_p: Probability = 0.001
    """The one-sided p at which clusters are formed."""
    direction: Direction = "both"
    """The sign of the effects to find. One direction gives SPM's table."""

    @property
    def by_fields(self) -> bool:
        """Whether random fields decide, and not resampling."""
        return self.inference == "random_field" or not self.permutations


class Primary(Section):
    contrast: str
    """The contrast's label."""
    effect: str = "mean"
    """One of the analysis's `effects`, or the group mean."""
    glm: str | None = None
    """By default, each GLM that has the contrast."""
    analysis: str = "main"
    """`main` for `[group]`, or the name of a further one."""


def _pair(given: Any) -> Any:
    return (
        dict(zip(("contrast", "effect"), given, strict=True)) if isinstance(given, list) and len(given) == 2 else given
    )


class Group(Analysis):
    alpha: Probability = 0.05
    """For the thresholded maps, the critical values and the report."""
    least_coverage: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Leaves out of maps and regions those whose maps have a smaller share of the voxels that most have."""
    adjust_for_signal_sd: bool = True
    """Whether tests between people allow for [the size of each one's signals](first-level.md#the-size-of-a-signal), in
    maps, regions and regressions. `false` is for re-running a paper that did not."""
    paired: dict[Name, str] = {}
    """Further contrasts by name, each a weighted sum of a GLM's contrasts within the participant."""
    primary: list[Annotated[Primary, BeforeValidator(_pair)]] = []
    """The [confirmatory tests](second-level.md#many-maps). A pair such as `["associabilityLoss", "caps"]` stands for
    `contrast` and `effect`."""
    analyses: dict[Label, Analysis] = {}
    """Each entry is a further analysis, which takes from `[group]` any key that it does not give."""


class Region(Section):
    mask: str | None = None
    """An image, on any grid, that is 0 outside the region and one other value inside."""
    above: float | None = None
    """With `mask`: a threshold for any other image, such as another study's t map."""
    space: str | None = None
    """With `mask`: the space that it is in, which overrides [what bidsrl infers](regions.md#atlases-and-spaces)."""
    atlas: str | None = None
    """An entry of `[atlases]`."""
    labels: Labels = []
    """With `atlas`: numbers, names or patterns such as `NAc-*`."""
    centre: Annotated[list[Annotated[float, Field(ge=-1000, le=1000)]], Field(min_length=3, max_length=3)] | None = None
    """The x, y and z of a sphere, in mm."""
    radius: Annotated[float, Field(gt=0, le=500)] | None = None
    """With `centre`: in mm."""
    segmentation: Labels = []
    """FreeSurfer's names or numbers, in each participant's [own segmentation](regions.md#own-segmentations)."""
    union: Names = []
    """Regions that are named above this one."""
    contrast: str | None = None
    """A contrast's label: the region is the clusters of its group map. See [Circular
    regions](regions.md#circular-regions)."""
    glm: str | None = None
    """With `contrast`: its GLM, if several have it."""
    effect: str = "mean"
    """With `contrast`: the effect that is mapped."""
    covariates: Names | None = None
    """With `contrast`, and an `effect` other than the mean: by default those of `[group]`."""
    subset: str | None = None
    """With `contrast`: a condition for those who define the region; by default everyone."""
    p: Probability = 0.001
    """With `contrast`: the one-sided p at which clusters are formed."""
    direction: Direction = "positive"
    """With `contrast`: the sign of the clusters."""
    min_size: Annotated[int, Field(ge=1)] = 1
    """With `mask` or `contrast`: the fewest voxels of a cluster."""
    within: str | None = None
    """Keeps the part inside a region that is named above this one."""
    where: str | None = None
    """Keeps the part that meets a condition on `x`, `y` and `z`, in mm."""


class Atlas(Section):
    image: str | None = None
    """An image of labels."""
    table: str | None = None
    """With `image`: a table of `index` and `name`; by default the TSV beside it."""
    nilearn: str | None = None
    """The name of an atlas that nilearn has already fetched."""
    space: str | None = None
    """The space that it is in, which overrides what bidsrl infers."""
