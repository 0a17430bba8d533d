"""Each participant's value in each region, in every version of the regressors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bidsrl.design.accounts import accounts_of, measuring
from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import ContrastSum, SignalSizes
from bidsrl.pipeline.analyses import Subject
from bidsrl.pipeline.group_regions import measure_names
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.robustness_series import Refitted
from bidsrl.pipeline.signal_sizes import sizes_in


@dataclass(frozen=True)
class Values:
    """What is tested. The last version is the mean of the maps, and is the only one of a region with no time series."""

    summed: ContrastSum
    contrasts: Sequence[Contrast]  # all of the GLM's
    refitted: Refitted
    people: pd.Index
    regions: pd.Index
    effects: dict[str, np.ndarray]  # by contrast, (version, participant, region)
    sizes: list[SignalSizes]  # for each version
    spreads: np.ndarray | None = None  # (version, participant), of those from the time series

    @property
    def versions(self) -> np.ndarray:
        """The (version, participant, region) sums of the effects."""
        sums = []
        for version, sizes in enumerate(self.sizes):
            weights = self.summed.in_one_unit(sizes)
            sums.append(sum(weight[:, None] * self.effects[label][version] for label, weight in weights.items()))
        return np.array(sums)

    def less_accounts(self, under: np.ndarray) -> list[np.ndarray]:
        """Give the versions again for each account that matters, less what it explains."""
        left = []
        for accounts in zip(*(accounts_of(self.summed, self.contrasts, sizes) for sizes in self.sizes), strict=True):
            if any(account.matters for account in accounts):
                explained = [account.explained(self._of(version), under) for version, account in enumerate(accounts)]
                left.append(self.versions - explained)
        return left

    def without(self, regions: list[str]) -> "Values":
        return self.take(np.ones(len(self.people), bool), np.flatnonzero(~self.regions.isin(regions)))

    def by_sample(self, eligible: pd.Index) -> Iterator["Values"]:
        """Split into sets of regions that the same participants have."""
        present = np.isfinite(self.versions[[0, -1]]).all(axis=0) & self.people.isin(eligible)[:, None]
        alike = defaultdict(list)
        for region, having in enumerate(present.T):
            alike[having.tobytes()].append(region)
        for regions in alike.values():
            yield self.take(present[:, regions[0]], np.array(regions))

    def _of(self, version: int) -> dict[str, np.ndarray]:
        return {label: effects[version] for label, effects in self.effects.items()}

    def take(self, people: np.ndarray, regions: np.ndarray) -> "Values":
        return replace(
            self,
            people=self.people[people],
            regions=self.regions[regions],
            effects={label: effects[:, people][..., regions] for label, effects in self.effects.items()},
            sizes=[sizes.of(people) for sizes in self.sizes],
            spreads=None if self.spreads is None else self.spreads[:, people],
        )


def values_of(plan: Plan, subject: Subject, table: pd.DataFrame, refitted: Refitted) -> Iterator[Values]:
    """For the regions that have time series, and for the others.

    The measures' means already leave a participant out of the definition of a region that their values would bias.
    """
    glm = next(glm for glm in plan.imaging.glms if glm.name == subject.glm)
    summed = ContrastSum.of(subject.weights, glm.effects)
    labels = [*subject.weights, *measuring(summed, glm.effects)]
    names = measure_names(plan)
    regions = pd.Index(list(plan.imaging.regions))
    means = {
        label: table[[f"{names[region, glm.name, label]}_mean" for region in regions]].to_numpy(float)[None]
        for label in labels
    }
    sizes = sizes_in(table, summed.modulators, glm)
    of_maps = Values(summed, glm.effects, refitted, table.index, regions, means, [sizes])
    yield _with_series(of_maps.take(np.ones(len(table), bool), regions.get_indexer(refitted.regions)))
    yield of_maps.without(refitted.regions)


def _with_series(of_maps: Values) -> Values:
    """Put the versions from the time series before that from the maps."""
    refitted, summed = of_maps.refitted, of_maps.summed
    versions = refitted.variants.versions
    shape = len(versions), len(of_maps.people)
    effects = {label: np.full((*shape, len(of_maps.regions)), np.nan) for label in of_maps.effects}
    sds = {modulator: np.full(shape, np.nan) for modulator in summed.modulators}
    spreads = np.full(shape, np.nan)
    for place, person in enumerate(of_maps.people):
        if person not in refitted.effects:
            continue
        for label in effects.keys() & refitted.effects[person].keys():
            effects[label][:, place] = refitted.effects[person][label]
        for modulator in sds:
            sds[modulator][:, place] = refitted.sizes[person].sd(modulator)
        terms = zip(summed.contrasts, summed.weights, strict=True)
        spreads[:, place] = sum(abs(weight) * refitted.spreads[person][contrast.label] for contrast, weight in terms)

    sizes = []
    for number, version in enumerate(versions):
        z_scored = np.full(len(of_maps.people), version.scale == "z")
        sizes.append(SignalSizes({one: sds[one][number] for one in sds}, z_scored, of_maps.sizes[0].unshrunk))
    effects = {label: np.vstack([effects[label], of_maps.effects[label]]) for label in effects}
    return replace(of_maps, effects=effects, sizes=sizes + of_maps.sizes, spreads=spreads)
