"""The study file's sections about trials and the learning model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bidsrl.study.section import Section

MOST_OPTION_COLUMNS = 100


class Column(Section):
    source: str = Field(alias="from")
    """A column or an [expression](events.md#expressions), which may use the entries above it."""
    recode: dict[str, str | float] | None = None
    """The new value for each value of `from`. One that it does not list is an error, unless `other` is given."""
    other: str | float | None = None
    """The new value of all that `recode` does not list."""


# An expression alone stands for { from = "..." }.
Computed = Annotated[Column, BeforeValidator(lambda given: {"from": given} if isinstance(given, str) else given)]


class Rows(Section):
    files: Annotated[str, Field(pattern=r"^[a-z]+/\*_(events|beh)\.tsv$")] | None = None
    """The only kind of [file](events.md#files) to read trials from, such as `beh/*_beh.tsv` or `eeg/*_events.tsv`. By
    default all are read, and a run that has both is read from its events."""
    start: str | None = None
    """A condition that holds on the first row of every trial, those of other phases too. Rows before the first trial
    are left out."""
    keep: str | None = None
    """A condition on a trial's first row. A trial that fails it is neither learned from nor modelled in the images."""
    order: Literal["onset", "file"] | None = None
    """Sort each run's rows by the file's own `onset`, or keep them as they are. By default shuffled rows are sorted,
    and a [doubtful order](events.md#order-and-selection) is refused."""


class Trials(Section):
    choice: str | None = None
    """The stimulus that was chosen; missing on a missed trial."""
    options: Annotated[list[str], Field(max_length=MOST_OPTION_COLUMNS)] = []
    """What was offered, one column for each option. Without it, all that are chosen in the block count as offered, and
    at least two."""
    missed: str | None = None
    """A condition under which the choice counts as missing. In a Pavlovian task the response does, and the trial is
    still learned from."""
    cue: str | None = None
    """The cue shown. A Pavlovian task has it with `response`, and a go/no-go task with `choice`."""
    response: str | None = None
    """A continuous response to the cue, instead of a choice."""
    outcome: str = "outcome"
    """A number; for a Pavlovian task, 1 if reinforced and else 0. Where it is missing, nothing is learned."""
    forgone_outcome: str | None = None
    """What the other option would have paid."""
    stage: str | None = None
    """A column that holds `acquisition` or `reversal`."""
    block: str | None = None
    """Learning restarts whenever it changes, as it does with the session. Otherwise it carries over from run to run."""
    condition: str | None = None
    """Each level has its own parameters, learned values and regressors."""
    response_time: str | None = None
    """In seconds. It is copied into the modulators table, and can be
    [regressed](regressions.md#built-in-analyses-of-trials)."""
    response_precedes_outcome: bool = False
    """Whether responses were measured before the outcome, so that those of reinforced trials can be fitted too."""


class SkinConductance(Section):
    column: str = "skin_conductance"
    """Its name among the recording's `Columns`."""
    threshold: Annotated[float, Field(gt=0)] | None = None
    """The smallest response, in the recording's units; by default 0.02 µS. It is needed if the sidecar's `Units` are
    not siemens."""


class ModelSettings(Section):
    name: str | None = None
    """One of `bidsrl models`, with any [optional parameters](models.md#optional-parameters): `rw+lapse`. By default
    `rw`, or `pavlovian_rw` where there are cues and responses. `--model` overrides it."""
    compare: list[str] | None = None
    """The models to [compare](fitting.md#comparing-models) it with; `[]` for none. By default `rw`, or for responses
    `pavlovian_rw` with and without habituation. A model of choices is always compared with itself plus
    `perseveration` too."""
    method: Literal["hierarchical", "map", "mle"] = "hierarchical"
    """How parameters are [estimated](fitting.md#methods)."""
    fixed: dict[str, float | dict[str, float]] = {}
    """Parameters to hold, each at one value or at one per condition: `{ decay = { gain = 1, loss = 0.9 } }`."""
    free: list[str] = []
    """Parameters to estimate that are fixed or absent by default."""
    shared: list[str] = []
    """Parameters that are the same in every condition."""
    outcome_scale: Annotated[float, Field(gt=0)] | None = None
    """What outcomes are divided by; by default their largest magnitude in the study."""
    priors: Literal["default", "brown", "homan"] = "default"
    """bidsrl's own, or those of [one of the papers](fitting.md#re-running-the-papers)."""
    two_stage: bool = False
    """Fit the inverse temperature, then hold it at its mean and fit the sensitivity, as Brown et al. did."""
    groups: str | None = None
    """A column whose levels get separate populations. That [manufactures differences](fitting.md#re-running-the-papers)
    between them."""
    frozen: str | None = None
    """An earlier output folder, whose [population is kept](fitting.md#a-study-that-is-still-recruiting)."""
