"""Each region's group effects, under each variant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bidsrl.core.problems import InputError
from bidsrl.design.units import ContrastSum
from bidsrl.pipeline.analyses import Analysis, Subject, is_primary
from bidsrl.pipeline.effects import MEAN, columns_of, design_for, in_subset, variables_of
from bidsrl.pipeline.group_regions import GroupRegions, measure_names
from bidsrl.pipeline.measures import MODEL_FIT
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.robustness_series import Refitted
from bidsrl.pipeline.signal_sizes import NEGLIGIBLE, adjusted_design, sd_covariates, sizes_in
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.shrinkage import less_signal_size
from bidsrl.robustness.variants import DRAWS, GROUP, MAIN
from bidsrl.robustness.verdicts import FIT, OMISSION, UNSHRUNK, VOXELWISE

COLUMNS = ["region", "glm", "contrast", "effect", "variant", "estimate", "low", "high", "p", "analysis", "n", "unit"]
FURTHER_COLUMNS = ["left_out", "note", "meaning", "primary"]
NO_SERIES = "The region exists only at the group level, so it has no time series."
CIRCULAR = "It is circular: these participants' own maps define the region."

Rows = dict[str, Any]  # each a value, or one per region


@dataclass(frozen=True)
class Values:
    """What is tested, for some participants and regions."""

    voxelwise: pd.DataFrame  # the means of the maps, participants × regions
    versions: np.ndarray | None = None  # (version, participant, region), from the time series
    spreads: np.ndarray | None = None  # (version, participant)

    @property
    def main(self) -> np.ndarray:
        return self.voxelwise.to_numpy() if self.versions is None else self.versions[0]

    def without(self, regions: list[str]) -> "Values":
        kept = ~self.voxelwise.columns.isin(regions)
        versions = None if self.versions is None else self.versions[..., kept]
        return replace(self, voxelwise=self.voxelwise.loc[:, kept], versions=versions)

    def by_sample(self, eligible: pd.Index) -> Iterator["Values"]:
        """Split into sets of regions that the same participants have."""
        present = np.isfinite(self.main + self.voxelwise.to_numpy()) & self.voxelwise.index.isin(eligible)[:, None]
        alike = defaultdict(list)
        for region, having in enumerate(present.T):
            alike[having.tobytes()].append(region)
        for regions in alike.values():
            people = present[:, regions[0]]
            versions = None if self.versions is None else self.versions[:, people][..., regions]
            spreads = None if self.spreads is None else self.spreads[:, people]
            yield Values(self.voxelwise.iloc[people, regions], versions, spreads)


def estimate_variants(regions: GroupRegions, measures: pd.DataFrame, refitted: Mapping[str, Refitted]) -> pd.DataFrame:
    """`measures` are of those who have maps."""
    plan, tables = regions.plan, []
    for analysis in plan.imaging.analyses:
        table = in_subset(measures, analysis.settings.subset, "")[0]
        for subject in analysis.subjects:
            values = list(_values(plan, subject, table, refitted[subject.glm]))
            for effect in analysis.effects:
                names: Rows = {
                    "glm": subject.glm,
                    "contrast": subject.label,
                    "effect": effect,
                    "analysis": analysis.name,
                }
                primary = is_primary(plan.study.group, analysis.name, subject, effect)
                complete = table[columns_of([effect, *analysis.settings.covariates])].dropna().index
                unmixed = regions.terms.substitute(table, variables_of([effect, *analysis.settings.covariates]))
                circular = [name for name in plan.imaging.regions if _is_circular(regions, name, effect, complete)]
                refused: Rows = {"variant": MAIN, "note": CIRCULAR, "primary": False}
                tables += [pd.DataFrame([{"region": region} | names | refused]) for region in circular]
                for sample in (sample for own in values for sample in own.without(circular).by_sample(complete)):
                    names["primary"] = [primary and analysis.settings.within in (None, r) for r in sample.voxelwise]
                    rows = _test(analysis, subject, effect, unmixed, sample, refitted[subject.glm], regions.terms)
                    tables += [pd.DataFrame({"region": sample.voxelwise.columns} | names | own) for own in rows]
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


def _values(plan: Plan, subject: Subject, table: pd.DataFrame, refitted: Refitted) -> Iterator[Values]:
    """For the regions that have time series, and for the others.

    The measures' means already leave a participant out of the definition of a region that their values would bias.
    """
    names, regions, weights = measure_names(plan), list(plan.imaging.regions), subject.weights
    terms = [table[[f"{names[region, subject.glm, label]}_mean" for region in regions]] for label in weights]
    summed = ContrastSum.of(weights, refitted.contrasts.values())
    by_person = summed.in_one_unit(sizes_in(table, summed.modulators, subject.glm, refitted.variants.original.scale))
    voxelwise = np.einsum("tp,tpr->pr", list(by_person.values()), [term.to_numpy(float) for term in terms])
    means = pd.DataFrame(voxelwise, table.index, regions)
    versions = np.full((len(refitted.variants.versions), len(table), len(refitted.regions)), np.nan)
    spreads = np.full(versions.shape[:2], np.nan)
    for place, person in enumerate(table.index):
        if set(weights) <= set(own := refitted.effects.get(person, {})):
            by_version = summed.in_one_unit(refitted.sizes[person])
            versions[:, place] = sum(weight[:, None] * own[label] for label, weight in by_version.items())
            spreads[:, place] = sum(abs(weight) * refitted.spreads[person][label] for label, weight in weights.items())
    yield Values(means[refitted.regions], versions, spreads)
    yield Values(means.drop(columns=refitted.regions))


def _test(
    analysis: Analysis,
    subject: Subject,
    effect: str,
    table: pd.DataFrame,
    values: Values,
    refitted: Refitted,
    terms: ParameterTerms,
) -> Iterator[Rows]:
    covariates = analysis.settings.covariates
    people = values.voxelwise.index
    summed = ContrastSum.of(subject.weights, refitted.contrasts.values())
    scale = refitted.variants.original.scale
    sizes = sd_covariates(summed, subject.glm, scale, table) if analysis.adjust_for_signal_sd else None
    try:
        plain = design_for(effect, covariates, table.loc[people])
        design = adjusted_design(effect, covariates, table.loc[people], sizes, terms)
    except InputError as error:
        yield {"variant": MAIN, "n": len(people), "note": error.problems[0].cause}
        return
    group = GroupEffect(design.table.to_numpy(), design.weights, values.main)
    # For the variants that ask what is left if brains respond on another scale, which the covariate would blur.
    unadjusted = GroupEffect(plain.table.to_numpy(), plain.weights, values.main)
    yield {"variant": MAIN, "unit": 1.0, "meaning": design.meaning} | group.test(group.of(values.main[None]))

    for variant, places in list(refitted.variants.places())[1:]:
        if values.versions is None or values.spreads is None:
            yield {"variant": variant.name, "note": NO_SERIES}
        elif why := refitted.variants.why_idle(variant, summed.contrasts):
            yield {"variant": variant.name, "note": why}
        else:
            used = np.isfinite(values.versions[places]).any(axis=2)
            unit = (values.spreads[places] * used).sum() / (values.spreads[0] * used).sum() if used.any() else 1.0
            tested = group if variant.versions[0].scale == scale else unadjusted
            yield {"variant": variant.name, "unit": unit} | tested.test(tested.of(values.versions[places]))
    if values.versions is not None:
        yield {"variant": UNSHRUNK} | _unshrunk(effect, unadjusted, people, summed, refitted)
        yield {"variant": VOXELWISE, "unit": 1.0} | group.test(group.of(values.voxelwise.to_numpy()[None]))

    if MODEL_FIT in columns_of([effect, *covariates]):
        yield {"variant": FIT, "note": "The analysis has it already."}
    else:
        yield {"variant": FIT, "unit": 1.0} | group.test(group.adjusted(table.loc[people, MODEL_FIT].to_numpy(float)))
    slope, worst = group.least_favourable_omission()
    yield {"variant": OMISSION, "unit": 1.0, "left_out": people[worst].where(np.isfinite(slope.se))} | group.test(slope)


def _unshrunk(effect: str, group: GroupEffect, people: pd.Index, summed: ContrastSum, refitted: Refitted) -> Rows:
    """Test a difference between people against what the differences in their true signals could explain."""
    variants = refitted.variants
    modulator, *others = set(summed.sole_modulators)
    if effect == MEAN or others or not modulator or variants.original.scale != "z":
        return {"note": "It is for differences between people in one z-scored modulator."}
    if idle := next(variant.idle for variant in variants.every if variant.name == DRAWS):
        return {"note": idle}
    sds = np.transpose([refitted.sizes[person].sd(modulator) for person in people])
    by_variant = {variant.name: sds[places] for variant, places in variants.places()}
    fitted = by_variant[MAIN][0]
    at_group = by_variant[GROUP][0]
    drawn = np.nan_to_num(by_variant[DRAWS])  # a flat signal has no SD
    if drawn.std(axis=0).mean() < NEGLIGIBLE * fitted.mean():
        return {"note": "The signal's SD hardly depends on the parameters."}
    return {"unit": 1.0} | group.test(group.of(less_signal_size(group.main, fitted, at_group, drawn)[None]))
