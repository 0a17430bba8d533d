"""Checks over everyone's trials together: labels that would silently change the task, and doubtful behaviour."""

import re

import numpy as np
import pandas as pd

from bidsrl.core.problems import Problem, Problems, listing
from bidsrl.core.records import Note, Run
from bidsrl.fitting.descriptives import switching_rates
from bidsrl.inputs.roles import PER_CUE
from bidsrl.inputs.table import fold, usual_spellings
from bidsrl.models.lanes import conditions_of
from bidsrl.models.model import GO_NOGO, Model
from bidsrl.models.options import actions, option_columns

WORDS_FOR_A_MISS = {"none", "miss", "missed", "missing", "no_response", "noresponse", "omission", "timeout", "too_slow"}
STAGES = ("acquisition", "reversal")
RARE, RARE_CODE = 0.1, 0.75  # of an equal share: for any label, and for one that often marks a miss
FEW_SWITCHES, MANY_MISSED = 0.1, 0.2
MOST_TRIALS = 20_000  # of a participant
TELLING = 20  # so many answers do not recur by chance
SENTINEL = r"-1|0|-?9{2,}"
RECODE = "[columns] in the study file can recode it."


def unify_spellings(trials: pd.DataFrame) -> pd.DataFrame:
    """`Loss` is `loss`. Stimuli are left alone, because `a` and `A` may be two."""
    roles = [role for role in ("block", "condition", "stage") if role in trials]
    return trials.assign(**{role: trials[role].map(usual_spellings(trials[role].dropna())) for role in roles})


def check_sizes(trials: pd.DataFrame) -> None:
    counts, remedy = trials["participant_id"].value_counts(), "If a trial has several rows, give `start` under [rows]."
    Problems(
        Problem(f"{person} has {count:,} trials; the limit is {MOST_TRIALS:,}.", remedy)
        for person, count in counts[counts > MOST_TRIALS].items()
    ).raise_any()


def check_repeats(trials: pd.DataFrame, runs: dict[str, Run]) -> list[Note]:
    """A run with another's onsets and answers is a copy. In the same session, it would be learned from twice."""
    answers = trials.filter(["choice", "response"])
    answered = trials[answers.notna().any(axis=1)]
    hashes = pd.util.hash_pandas_object(answered[["onset", "outcome", *answers]], index=False).to_numpy()
    problems, notes, seen = Problems(), [], dict[bytes, Run]()
    for name, places in answered.groupby("run").indices.items():
        run = runs[name]
        earlier = seen.setdefault(hashes[places].tobytes(), run)
        if earlier != run and len(places) >= TELLING and np.ptp(hashes[places]):
            cause = f"has the same onsets, answers and outcomes as {earlier.name}"
            if (earlier.participant, earlier.session) == (run.participant, run.session) and earlier.file != run.file:
                remedy = "List one of them under `behaviour` in the study file's [exclude]."
                problems.append(Problem(f"It {cause}.", remedy, run.file, int(answered["row"].iloc[places[0]])))
            else:
                notes.append(Note(f"{run.name} {cause}.", run.participant, topic="A run is a copy of another"))
    problems.raise_any()
    return notes


def check_labels(trials: pd.DataFrame, model: Model, runs: dict[str, Run]) -> None:
    problems, played = Problems(), trials[~trials["missed"]]

    def refuse(values: pd.Series, cause: str, remedy: str) -> None:
        """The first row with each of the first few of these values."""
        for place, value in values.drop_duplicates()[:3].items():
            row = trials.loc[place]
            problems.append(Problem(cause.format(value), remedy, runs[row["run"]].file, int(row["row"])))

    for columns in (["cue"], [] if model.needs == GO_NOGO else ["choice", *option_columns(played)]):
        if (labels := played.filter(columns)).empty:
            continue
        different = pd.Series(pd.unique(labels.to_numpy(object).ravel()), dtype="str")
        if different.str.casefold().is_unique:
            continue
        labels = labels.stack().dropna().droplevel(1)
        spellings = pd.DataFrame(
            {"person": played["participant_id"][labels.index].to_numpy(), "label": labels}
        ).drop_duplicates()
        other = spellings.assign(label=spellings["label"].str.casefold()).duplicated()
        remedy = f"Spell it one way. If they are two stimuli, {RECODE}"
        refuse(spellings["label"][other], "{!r} is also spelled in another letter case.", remedy)
    if model.needs == GO_NOGO:
        remedy = f"Use go and nogo; {RECODE} {PER_CUE}"
        refuse(played["choice"][actions(played["choice"]).isna()], "The choice is {!r}.", remedy)
        if trials["missed"].any() and set(actions(played["choice"])) == {"go"}:
            remedy = "If no response means nogo, write choice = \"if(missing(response), 'nogo', 'go')\"."
            problems.append(Problem("Every choice is go, and the other trials count as missed.", remedy))
    elif model.pavlovian:
        odd = played["outcome"].notna() & ~played["outcome"].isin([0, played["outcome"].max()]) | (
            played["outcome"] < 0
        )
        refuse(played["outcome"][odd], "The outcome is {:g}.", f"Use 1 if reinforced and else 0; {RECODE}")
    elif not option_columns(played):
        wordy = [label for label in played["choice"].unique() if fold(label) in WORDS_FOR_A_MISS]
        cause = "The choice {!r} would count as an option."
        refuse(played["choice"][played["choice"].isin(wordy)], cause, f"Write n/a for a missed trial; {RECODE}")
    if "stage" in played:
        unknown = ~played["stage"].str.casefold().isin(STAGES)
        refuse(played["stage"][unknown], "The stage is {!r}.", f"Use {' and '.join(STAGES)}; {RECODE}")
    problems.raise_any()


def doubts(trials: pd.DataFrame) -> list[Note]:
    played, notes = trials[~trials["missed"]], []
    for role in ("condition", "cue", *([] if option_columns(trials) else ["choice"])):
        counts = played[role].value_counts() if role in played else pd.Series()
        coded = np.array([role == "choice" and bool(re.fullmatch(SENTINEL, label)) for label in counts.index], bool)
        if len(rare := counts[counts < np.where(coded & (len(counts) > 2), RARE_CODE, RARE) * counts.mean()]):
            found = listing(f"{label!r} ({count})" for label, count in rare.items())
            notes.append(
                Note(f"Few trials have the {role} {found}. Check that it is no typing error or code for a miss.")
            )
    sizes = np.unique(played["outcome"].dropna().abs())[-2:]
    if len(sizes) == 2 and re.fullmatch(r"9{2,}", f"{sizes[1]:.0f}") and sizes[1] > 5 * sizes[0]:
        notes.append(
            Note(f"Some outcomes are ±{sizes[1]:g}, far beyond the rest. If that is a code for none, {RECODE}")
        )
    if options := option_columns(trials):
        others = played[options].notna() & played[options].ne(played["choice"], axis=0)
        for person, count in played.loc[~others.any(axis=1), "participant_id"].value_counts().items():
            topic = "Some trials offer one option, so their choices say nothing of the parameters"
            notes.append(Note(f"{topic}: {count} trial(s).", person, topic=topic))
    shares = trials.groupby("participant_id")["missed"].mean()
    topic = f"Over {MANY_MISSED:.0%} of trials are missed"
    many = shares[shares > MANY_MISSED]
    return notes + [Note(f"{share:.0%} of trials are missed.", person, topic=topic) for person, share in many.items()]


def screen_switching(trials: pd.DataFrame, least: float | None) -> tuple[pd.DataFrame, list[Note]]:
    """Flag those who hardly ever switch. Under `least`, that condition's trials count as missed."""
    rates, notes, dropped = switching_rates(trials), [], []
    for (person, condition), rate in rates[rates < max(FEW_SWITCHES, least or 0)].items():
        where = f" in {condition}" if condition else ""
        text = f"Only {rate:.0%} of choices{where} are switches."
        if least and rate < least:
            dropped.append((person, condition))
            notes.append(Note(text, person, f"the fit and the modulators{where}", whole=True))
        else:
            notes.append(Note(text, person, topic=f"Under {FEW_SWITCHES:.0%} of choices{where} are switches"))
    out = pd.MultiIndex.from_arrays([trials["participant_id"], conditions_of(trials)]).isin(dropped)
    return trials.assign(choice=trials["choice"].mask(out), missed=trials["missed"] | out), notes
