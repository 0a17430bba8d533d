"""What each variant does to a finding, and a sentence that sums them up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.regression.correction import correct
from bidsrl.robustness import variants

FINDING = ["region", "glm", "contrast", "effect", "analysis"]
FAMILY = ["effect", "analysis"]
VOXELWISE, FIT, OMISSION = "voxelwise", "model_fit", "leave_one_out"
HOLDS, SHRINKS, IMPRECISE, VANISHES, REVERSES = "holds", "shrinks", "imprecise", "vanishes", "reverses"
ABSENT, APPEARS, DEPENDS, UNCERTAIN = "absent", "appears", "depends", "uncertain"
MUCH_SMALLER = 0.5
# Each variant in words, and what a finding that it removes depends on.
WORDS = {
    variants.MAIN: ("the main regressors", ""),
    variants.DRAWS: ("posterior draws of the parameters", "taking the estimated parameters as exact"),
    variants.GROUP: ("the group's mean parameters", "each participant's own parameters"),
    variants.INDIVIDUAL: ("each participant's own parameters", "giving everyone the same parameters"),
    variants.CENTRED: ("centred modulators", "z-scoring signals whose spread differs between people"),
    variants.Z_SCORED: ("z-scored modulators", "the spread of each participant's signals"),
    variants.TIME: ("trial in block as a modulator", "time in the block"),
    variants.RESPONSE_TIME: ("response time as a modulator", "response time"),
    variants.OUTCOME: ("the outcome as a modulator", "the outcome itself, rather than its difference from expectation"),
    VOXELWISE: ("the mean of the voxels' effects", "fitting the region as a whole"),
    FIT: ("model fit as a covariate", "how well the model fits each participant"),
    OMISSION: ("one participant left out", "one participant"),
}


def words_for(variant: str) -> tuple[str, str]:
    return WORDS.get(variant) or (f"the signals of {variant.removeprefix(variants.RIVAL)}", "the learning model")


def judge(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Adds `relative`, the estimate over the main one in the same units, and `outcome`."""
    main = table[FINDING].merge(table[table["variant"] == variants.MAIN], how="left", on=FINDING).set_axis(table.index)
    relative = table["estimate"] * table["unit"] / main["estimate"]
    width, main_width = ((own["high"] - own["low"]) / 2 * own["unit"] / main["estimate"] for own in (table, main))
    # Hausman's argument: if a variant only adds noise, the change has the difference of the two variances.
    fell = (relative < MUCH_SMALLER) & ((1 - relative) ** 2 > width**2 - main_width**2)
    significant, found = table["p"] < alpha, main["p"] < alpha
    outcomes = {
        APPEARS: ~found & significant,
        ABSENT: ~found,
        REVERSES: significant & (relative < 0),
        SHRINKS: significant & fell,
        HOLDS: significant,
        VANISHES: fell,
    }
    outcome = pd.Series(np.select(list(outcomes.values()), list(outcomes), IMPRECISE), table.index)
    return table.assign(relative=relative, outcome=outcome.where(table["p"].notna()))


def summarise(judged: pd.DataFrame) -> pd.DataFrame:
    """A row per finding."""
    by_finding, is_main = defaultdict(list), judged["variant"] == variants.MAIN
    for row in judged[judged["unit"].notna() & ~is_main].itertuples():  # those that apply
        by_finding[tuple(getattr(row, name) for name in FINDING)].append(row)
    main, verdicts = judged[judged["p"].notna() & is_main], []
    for row in main.itertuples():
        tried = by_finding[tuple(getattr(row, name) for name in FINDING)]
        verdict, causes, sentence = _verdict(row, others := [one for one in tried if not np.isnan(one.p)])
        verdicts.append((verdict, len(others), causes, sentence + ("" if verdict == ABSENT else _gaps(tried))))
    # Pooled, the many true group means would carry chance effects of a symptom along with them.
    q_fdr = main.groupby(FAMILY)["p"].transform(lambda p: correct(p.to_numpy(), len(p), "fdr"))
    table = main[[*FINDING, "estimate", "p"]].assign(q_fdr=q_fdr)
    return table.join(pd.DataFrame(verdicts, main.index, ["verdict", "variants", "depends_on", "sentence"]))


def _gaps(tried: Sequence[Any]) -> str:
    """What a reader might otherwise take to have been tested."""
    failed = [words_for(row.variant)[0] for row in tried if np.isnan(row.p)]
    gaps = f" It could not be estimated with {_and(failed)}." if failed else ""
    return gaps + " Its regressors were not varied." * all(row.variant in (VOXELWISE, FIT, OMISSION) for row in tried)


def _verdict(main: Any, others: Sequence[Any]) -> tuple[str, str | None, str]:
    what = (
        f"the mean of {main.contrast}" if main.effect == "mean" else f"the effect of {main.effect} on {main.contrast}"
    )
    where = f"GLM {main.glm}" + ("" if main.analysis == variants.MAIN else f", analysis {main.analysis}")
    start = f"In {main.region}, {what} ({where}; {main.estimate:.3g}, p = {main.p:.2g})"

    def having(*outcomes: str) -> list[Any]:
        return [row for row in others if row.outcome in outcomes]

    if main.outcome == ABSENT:
        only = f", though it is with {_and(list(map(named, having(APPEARS))))}" if having(APPEARS) else ""
        return ABSENT, None, f"{start} is not significant{only}."
    if not others:
        return UNCERTAIN, None, f"{start} could not be tested in any variant."
    unsure, failed = list(map(_sized, having(IMPRECISE))), having(VANISHES, REVERSES, SHRINKS)
    lost = f"loses significance with {_and(unsure)}, which a lack of power can explain" if unsure else ""
    if failed:
        verdict, claim = (
            (DEPENDS, "depends on") if having(VANISHES, REVERSES) else (SHRINKS, "owes most of its size to")
        )
        causes = _and(list(dict.fromkeys(words_for(row.variant)[1] for row in failed)))
        how = _and([f"{row.outcome} with {_sized(row)}" for row in failed]) + (lost and f"; it also {lost}")
        return verdict, ", ".join(row.variant for row in failed), f"{start} {claim} {causes}: it {how}."
    if unsure:
        return UNCERTAIN, None, f"{start} is uncertain: it {lost}."
    return HOLDS, None, f"{start} holds in all {len(others)} variants that apply."


def named(row: Any) -> str:
    return f"{row.left_out} left out" if row.variant == OMISSION else words_for(row.variant)[0]


def _sized(row: Any) -> str:
    return f"{named(row)} ({row.relative:.0%} of its size)"


def _and(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
