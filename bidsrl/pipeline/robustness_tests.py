"""Each region's group effects, under each variant."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError
from bidsrl.pipeline.analyses import Analysis, is_primary
from bidsrl.pipeline.effects import MEAN, design_for, in_subset, terms_of, under, variables_of
from bidsrl.pipeline.group_regions import GroupRegions
from bidsrl.pipeline.measures import MODEL_FIT
from bidsrl.pipeline.robustness_series import Refitted
from bidsrl.pipeline.robustness_values import Values, values_of
from bidsrl.regression.correction import weaker
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.variants import MAIN
from bidsrl.robustness.verdicts import FIT, OMISSION, VOXELWISE

COLUMNS = ["region", "glm", "contrast", "effect", "variant", "estimate", "low", "high", "p", "analysis", "n", "unit"]
FURTHER_COLUMNS = ["left_out", "note", "meaning", "primary"]
NO_SERIES = "The region exists only at the group level, so it has no time series."
CIRCULAR = "It is circular: these participants' own maps define the region."

Rows = dict[str, Any]  # each a value, or one per region


def estimate_variants(regions: GroupRegions, measures: pd.DataFrame, refitted: Mapping[str, Refitted]) -> pd.DataFrame:
    """`measures` are of those who have maps."""
    plan, tables = regions.plan, []
    for analysis in plan.imaging.analyses:
        table = in_subset(measures, analysis.settings.subset, "")[0]
        for subject in analysis.subjects:
            values = list(values_of(plan, subject, table, refitted[subject.glm]))
            for effect in analysis.effects:
                names: Rows = {
                    "glm": subject.glm,
                    "contrast": subject.label,
                    "effect": effect,
                    "analysis": analysis.name,
                }
                primary = is_primary(plan.study.group, analysis.name, subject, effect)
                complete = table[analysis.columns(effect)].dropna().index
                unmixed = regions.terms.substitute(table, variables_of([effect, *analysis.covariates(effect)]))
                circular = [name for name in plan.imaging.regions if _is_circular(regions, name, effect, complete)]
                refused: Rows = {"variant": MAIN, "note": CIRCULAR, "primary": False}
                tables += [pd.DataFrame([{"region": region} | names | refused]) for region in circular]
                for sample in (sample for own in values for sample in own.without(circular).by_sample(complete)):
                    names["primary"] = [primary and analysis.settings.within in (None, r) for r in sample.regions]
                    rows = _test(analysis, effect, unmixed.loc[sample.people], sample)
                    tables += [pd.DataFrame({"region": sample.regions} | names).join(one) for one in rows]
    table = pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=[*COLUMNS, *FURTHER_COLUMNS])
    table["note"] = (
        table["note"].astype(object).mask(table["note"].isna() & table["p"].isna(), "It cannot be estimated.")
    )
    order = {name: place for place, name in enumerate(plan.imaging.regions)}
    return table.sort_values("region", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def _is_circular(regions: GroupRegions, region: str, effect: str, people: pd.Index) -> bool:
    """Whether the test rests on the mean of values that each leave one of the region's definers out."""
    if effect == MEAN:
        return bool(regions.defined_by(region).intersection(people))
    left_out = people.isin(regions.left_out_of(region))
    return bool(left_out.any() and not left_out.all())


def _test(analysis: Analysis, effect: str, table: pd.DataFrame, values: Values) -> Iterator[pd.DataFrame]:
    """Give each variant's tests. A difference between people has the weakest of those under each account."""
    try:
        design = design_for(effect, analysis.settings.covariates, table)
    except InputError as error:
        yield _by_region(values, {"variant": MAIN, "n": len(table), "note": error.problems[0].cause})
        return
    columns, weights, units = design.table.to_numpy(), design.weights, None
    if analysis.settings.blocks and analysis.settings.whole_blocks:
        units = pd.factorize(table[analysis.settings.blocks])[0]
    elif analysis.settings.blocks and effect != MEAN:
        means = pd.get_dummies(table[analysis.settings.blocks], drop_first=True).to_numpy(float)
        columns = np.hstack([columns, means])
        weights = np.pad(weights, ((0, 0), (0, means.shape[1])))

    accounted = [values.versions]
    if analysis.adjust_for_signal_sd and effect != MEAN:
        accounted += values.less_accounts(design_for(under(terms_of(effect)), [], table).table.to_numpy())
    model_fit = None if MODEL_FIT in analysis.columns(effect) else table[MODEL_FIT].to_numpy(float)
    groups = [GroupEffect(columns, weights, one[0], units, pattern=accounted[0][0]) for one in accounted]
    tests = [_variants(group, one, values, model_fit) for group, one in zip(groups, accounted, strict=True)]
    for rows in zip(*tests, strict=True):
        tables = [_by_region(values, one | {"meaning": design.meaning}) for one in rows]
        yield reduce(weaker, tables) if "p" in rows[0] else tables[0]


def _variants(group: GroupEffect, versions: np.ndarray, values: Values, model_fit: np.ndarray | None) -> Iterator[Rows]:
    variants = values.refitted.variants
    yield {"variant": MAIN, "unit": 1.0} | group.test(group.of(versions[:1]))

    for variant, places in list(variants.places())[1:]:
        if values.spreads is None:
            yield {"variant": variant.name, "note": NO_SERIES}
        elif why := variants.why_idle(variant, values.summed.contrasts):
            yield {"variant": variant.name, "note": why}
        else:
            used = np.isfinite(versions[places]).any(axis=2)
            unit = (values.spreads[places] * used).sum() / (values.spreads[0] * used).sum() if used.any() else 1.0
            yield {"variant": variant.name, "unit": unit} | group.test(group.of(versions[places]))
    if values.spreads is not None:
        yield {"variant": VOXELWISE, "unit": 1.0} | group.test(group.of(versions[-1:]))

    if model_fit is None:
        yield {"variant": FIT, "note": "The analysis has it already."}
    else:
        yield {"variant": FIT, "unit": 1.0} | group.test(group.adjusted(model_fit))
    slope, worst = group.least_favourable_omission()
    left_out = values.people[worst].where(np.isfinite(slope.se))
    yield {"variant": OMISSION, "unit": 1.0, "left_out": left_out} | group.test(slope)


def _by_region(values: Values, rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(rows, range(len(values.regions)))
