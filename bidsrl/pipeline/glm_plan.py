"""From a [glm] section to its events and contrasts, and the columns of the trials that they need."""

from dataclasses import dataclass

import pandas as pd

from bidsrl.core.problems import Problem, Problems, refusal, suggest
from bidsrl.design.contrasts import Contrast, list_contrasts
from bidsrl.design.defaults import default_modulators
from bidsrl.design.task import OF_GROUP, Event, Task, onset_column
from bidsrl.inputs.confounds import filters_itself
from bidsrl.inputs.trials import Behaviour
from bidsrl.models.lanes import visits
from bidsrl.study.imaging import Glm

# The columns of the events files go under these prefixes, which keep them apart from the model's signals.
NUMBER, LABEL = "number:", "label:"
COUNTS = ("trial_number", "block_number", "trial_in_block")
INSTANT = 1e-9  # seconds
MOST_SPLITS = 3


@dataclass(frozen=True)
class FirstLevel:
    name: str
    settings: Glm
    task: Task
    contrasts: list[Contrast]

    @property
    def effects(self) -> list[Contrast]:
        """The contrasts that have an effect map."""
        return [contrast for contrast in self.contrasts if not contrast.is_joint]


class FurtherColumns(dict[str, pd.Series]):
    """Gathers what GLMs need of everyone's trials, besides the roles and the signals."""

    def __init__(self, behaviour: Behaviour) -> None:
        super().__init__()
        self.behaviour = behaviour
        scanned = [name for name, run in behaviour.runs.items() if run.scanned]
        self.scanned = behaviour.trials["run"].isin(scanned)

    def read(self, name: str, numeric: bool) -> str:
        """Returns the column's name among the trials."""
        behaviour, key = self.behaviour, (NUMBER if numeric else LABEL) + name
        source = behaviour.roles.trials.get(name, name)
        if key in self:
            return key
        if not numeric and name in behaviour.roles.trials and behaviour.trials[name].dtype == "str":
            self[key] = behaviour.trials[name]
        elif behaviour.has_column(source):
            self[key] = behaviour.column(source, numeric)
            for run in behaviour.trials.loc[self.scanned, "run"].unique():
                behaviour.tables[run].text(source)
        elif name in COUNTS:
            counts = count_trials(behaviour.trials)[name]
            self[key] = counts.astype(float if numeric else "str")
        else:
            header = next(iter(behaviour.tables.values())).header
            known = [*(behaviour.model.signals if numeric else ()), *COUNTS, *behaviour.roles.trials, *header]
            kinds = f"signal of the model {behaviour.model.name!r} or column" if numeric else "column"
            raise refusal(f"There is no {kinds} {name!r}.", suggest(name, known))
        return key

    def require(self, event: str, sound: pd.Series, cause: str, remedy: str) -> None:
        """Of every answered trial that has the event."""
        trials = self.behaviour.trials
        faulty = trials[self.scanned & ~trials["missed"] & trials[onset_column(event)].notna() & ~sound]
        Problems(
            Problem(cause, remedy, self.behaviour.runs[trial.run].file, int(trial.row))
            for trial in faulty.drop_duplicates("run").itertuples()
        ).raise_any()


def count_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Each trial's place in its session, its block's, and its own in the block."""
    sitting, block = [trials[key] for key in ("participant_id", "session") if key in trials], visits(trials).clip(1)
    counts = [trials.groupby(sitting).cumcount() + 1, block, trials.groupby([*sitting, block]).cumcount() + 1]
    return pd.DataFrame(dict(zip(COUNTS, counts, strict=True)))


def plan_glm(name: str, settings: Glm, further: FurtherColumns) -> FirstLevel:
    behaviour, problems, events = further.behaviour, Problems(), []
    names = list(dict.fromkeys(behaviour.roles.events if settings.events is None else settings.events))
    for key, known in (
        ("events", behaviour.roles.events),
        ("modulators", names),
        ("durations", names),
        ("split", names),
    ):
        for event in getattr(settings, key) or ():
            if event not in known:
                problems.append(Problem(f"`{key}` names the unknown event {event!r}.", suggest(event, known)))
    if not names:
        problems.append(Problem("`events` is empty.", "Name at least one."))
    if "high_pass" in settings.model_fields_set and filters_itself(settings.confounds):
        cause = "CompCor and cosine confounds bring fMRIPrep's own high-pass filter."
        problems.append(Problem(cause, "Leave `high_pass` out."))
    problems.raise_any()
    modulators = settings.modulators
    if modulators is None:
        modulators = default_modulators(behaviour.roles.events, behaviour.model)
    for event in names:
        with problems.collect():
            events.append(_plan_event(event, modulators.get(event, []), settings, further))
    problems.raise_any()
    derivatives = tuple(name for name in settings.derivatives.split("+") if name != "none")
    task = Task(tuple(events), settings.scale, settings.orthogonalise, derivatives, settings.sessions == "apart")
    trials = behaviour.trials.assign(**further)[further.scanned]
    return FirstLevel(name, settings, task, list_contrasts(task, trials, settings.contrasts))


def _plan_event(event: str, signals: list[str], settings: Glm, further: FurtherColumns) -> Event:
    def column_of(signal: str) -> str:
        if signal not in further.behaviour.model.signals:
            return further.read(signal, numeric=True)
        return signal + OF_GROUP if settings.parameters == "group" and signal != "outcome" else signal

    duration, split = settings.durations.get(event, 0.0), dict.fromkeys(settings.split.get(event, ()))
    if isinstance(duration, str):
        cause, duration = f"The duration, {duration}, is n/a or negative.", further.read(duration, numeric=True)
        further.require(event, further[duration] >= 0, cause, "Give seconds, with 0 for none.")
        if further[duration][further.scanned].gt(0).any():
            # Or a run whose durations are all 0 would have impulses, in other units than the other runs' boxcars.
            further[duration] = further[duration].clip(lower=INSTANT)
    if len(split) > MOST_SPLITS:
        raise refusal(f"{event} is split by over {MOST_SPLITS} columns.", "Combine some under [columns].")
    for name in split:
        labels = further[further.read(name, numeric=False)]
        cause = f"{name}, which splits {event}, is n/a or has no letter or digit."
        sound = labels.str.contains("[A-Za-z0-9+-]", na=False)
        further.require(event, sound, cause, "Give it a label; [columns] in the study file can recode it.")
    return Event(event, {signal: column_of(signal) for signal in signals}, duration, tuple(LABEL + n for n in split))
