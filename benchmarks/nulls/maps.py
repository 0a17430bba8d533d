"""Group maps, through `design_for` and `bidsrl.second_level`.

Simulated maps have 20³ voxels of noise, smoothed by 3 voxels. Each is tested against 99 resamples, among which a p of
0.05 is exactly the fifth rank.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage

import bidsrl
from bidsrl.core.algebra import residuals
from bidsrl.inference.clusters import Clusters
from bidsrl.inference.findings import judge
from bidsrl.outputs.names import Output
from bidsrl.pipeline.effects import design_for
from nulls.case import ALPHA, Case, false_positives, for_comparison, power

SIDE, FWHM, RESAMPLES = 20, 3, 99
WAGER = Path(__file__).parents[3] / "shared/data/wager2008/contrasts.nii.gz"
CENTRE = np.zeros((SIDE,) * 3, bool)
CENTRE[7:13, 7:13, 7:13] = True

CHECKS = {
    "mass": false_positives(
        "cluster mass, which decides",
        {Output.CLUSTERS: "p_permutation", Output.GROUP_MAP: "pMass tPermutation FPermutation"},
    ),
    "size": false_positives(
        "cluster size, FWE", {Output.CLUSTERS: "p_fwe p_size", Output.GROUP_MAP: "pSize tFwe FFwe"}
    ),
    "cluster_fdr": false_positives("cluster FDR", {Output.CLUSTERS: "q_fdr", Output.GROUP_MAP: "tFdr FFdr"}),
    "cluster": false_positives("a cluster, uncorrected", {Output.CLUSTERS: "p_uncorrected"}),
    "peak_fwe": false_positives("peak FWE", {Output.PEAKS: "p_fwe p_permutation", Output.GROUP_MAP: "pVoxel"}),
    "peak_fdr": false_positives("peak FDR", {Output.PEAKS: "q_fdr"}),
    "peak": false_positives("a peak, uncorrected", {Output.PEAKS: "p_uncorrected"}),
    "set": false_positives("set level", {Output.MAP_SUMMARY: "p_set"}),
    "cluster_fdr_rft": for_comparison("cluster FDR by random fields", {Output.CLUSTERS: "q_fdr_rft"}),
}
FIELDS = {
    "size_rft": for_comparison("cluster FWE by random fields", {Output.CLUSTERS: "p_fwe_rft"}),
    "cluster_rft": for_comparison("a cluster by random fields, uncorrected", {Output.CLUSTERS: "p_uncorrected_rft"}),
    "peak_fwe_rft": for_comparison("peak FWE by random fields", {Output.PEAKS: "p_fwe_rft"}),
    "peak_fdr_rft": for_comparison("peak FDR by random fields", {Output.PEAKS: "q_fdr_rft"}),
    "peak_rft": for_comparison("a peak's own tail, as SPM prints it", {Output.PEAKS: "p_uncorrected_rft"}),
    "set_rft": for_comparison("set level by random fields", {Output.MAP_SUMMARY: "p_set_rft"}),
}
TFCE = {"tfce": false_positives("TFCE", {Output.PEAKS: "p_tfce", Output.GROUP_MAP: "pTfce"})}
SMALL = {
    "small_mass": false_positives("cluster mass in a small volume", {}),
    "small_voxel": false_positives("voxel FWE in a small volume", {}),
}
SHUFFLED = {"shuffled": for_comparison("cluster mass by shuffling residuals")}


@dataclass
class Study:
    maps: np.ndarray  # (x, y, z, participant)
    table: pd.DataFrame
    effect: str
    covariates: tuple[str, ...] = ()
    direction: str = "both"
    blocks: np.ndarray | None = None
    whole_blocks: bool = False

    def regress(self):
        design = design_for(self.effect, self.covariates, self.table)
        return bidsrl.second_level(nibabel.Nifti1Image(self.maps, np.eye(4)), design.table, design.weights)

    def permute(self, result, random, resamples=RESAMPLES, tfce=False):
        seed = random.integers(2**32)
        return result.permute(resamples, seed, tfce, 0.001, self.direction, 1, self.blocks, self.whole_blocks)


def noise(random, n):
    white = random.standard_normal((n, SIDE, SIDE, SIDE), np.float32)
    smooth = ndimage.gaussian_filter(white, FWHM / np.sqrt(8 * np.log(2)), mode="wrap", axes=(1, 2, 3))
    return smooth.T / smooth.std()


def with_covariates(random, tested, maps, **settings):
    """Age correlates about 0.6 with what is tested, and adds twice the noise to every voxel. Three others are idle."""
    code = pd.factorize(tested)[0] if tested.dtype.kind == "U" else tested
    age = 0.6 * (code - code.mean()) / code.std() + 0.8 * random.normal(size=len(tested))
    table = pd.DataFrame(random.normal(size=(len(tested), 3)), columns=list("abc")).assign(tested=tested, age=age)
    return Study(maps + 2 * age, table, "tested", ("age", "a", "b", "c"), **settings)


def groups(random, sizes, sds):
    labels = np.repeat(list("xyz")[: len(sizes)], sizes)
    return with_covariates(random, labels, noise(random, len(labels)) * np.repeat(sds, sizes))


def skewed_symptom(random):
    symptom = random.exponential(size=40)
    return with_covariates(random, symptom, noise(random, 40) * (1 + symptom / 4), direction="positive")


def outlier(random):
    symptom, maps = random.normal(size=30), noise(random, 30)
    symptom[0] = 4
    maps[..., 0] = 3 * maps[..., 0] + random.normal()
    return with_covariates(random, symptom, maps)


def group_mean(random):
    age = random.normal(size=30)
    maps = noise(random, 30) * random.lognormal(0, 0.3, 30) + age / np.sqrt(3)
    return Study(maps, pd.DataFrame({"age": age}), "mean", ("age",))


def sites(random):
    site = np.repeat([0, 1, 2], [8, 12, 20])
    maps = noise(random, 40) * np.array([2, 1.5, 1])[site] + 2 * noise(random, 3)[..., site]
    return Study(maps, pd.DataFrame({"symptom": site + random.normal(size=40)}), "symptom", blocks=site)


def relatives(random):
    family = np.repeat(np.arange(24), np.tile([1, 2, 3], 8))
    symptom = random.exponential(size=24)[family] + 0.5 * random.normal(size=48)
    maps = noise(random, 48) + noise(random, 24)[..., family]
    return Study(maps, pd.DataFrame({"symptom": symptom}), "symptom", blocks=family, whole_blocks=True)


def repeated(random, visits):
    person = np.repeat(np.arange(12), visits)
    first = np.arange(len(person)) % visits == 0
    maps = noise(random, len(person)) * (1 + first) + 2 * noise(random, 12)[..., person]
    return Study(maps, pd.DataFrame({"first": first * 1.0, "person": person}), "first", ("factor(person)",))


@cache
def real_maps():
    return nibabel.load(WAGER).get_fdata(dtype=np.float32)


def real_noise(random, draw):
    return Study(real_maps(), pd.DataFrame({"tested": draw(random)}), "tested")


def shuffled_mass(result, tables, random):
    """Freedman and Lane's p of the heaviest cluster, which assumes equal variances."""
    tested = result.contrast[0] != 0
    null = residuals(result.data, result.design[:, ~tested]).astype(np.float32)
    null /= np.linalg.norm(null, axis=0)
    columns = np.linalg.qr(np.column_stack([result.design[:, ~tested], result.design[:, tested]]))[0].astype(np.float32)
    masses = []
    for _ in range(RESAMPLES):
        projections = random.permutation(columns).T @ null
        t = projections[-1] * np.sqrt(result.df / (1 - (projections**2).sum(axis=0)))
        masses.append(Clusters.of(t, tables.threshold, result.lattice).mass.max(initial=0))
    return (1 + (np.array(masses) >= tables.found.mass[:, None]).sum(axis=1)) / (1 + RESAMPLES)


def test(random, simulate: Callable, checks):
    study = simulate(random)
    result = study.regress()
    permutation = study.permute(result, random, tfce="tfce" in checks)
    asked = {"direction": study.direction, "permutation": permutation}
    clusters, peaks, summary = result.clusters(**asked), result.peaks(**asked), result.summary(**asked)
    found = {"mass": clusters["finding"].any()}
    for ending in ("", "_rft"):
        found |= {
            "size" + ending: (clusters["p_fwe" + ending] <= ALPHA).any(),
            "cluster_fdr" + ending: (clusters["q_fdr" + ending] <= ALPHA).any(),
            "cluster" + ending: (clusters["p_uncorrected" + ending] <= ALPHA).mean(),
            "peak_fwe" + ending: (peaks["p_fwe" + ending] <= ALPHA).any(),
            "peak_fdr" + ending: (peaks["q_fdr" + ending] <= ALPHA).any(),
            "peak" + ending: (peaks["p_uncorrected" + ending] <= ALPHA).mean(),
            "set" + ending: (summary["p_set" + ending] <= ALPHA).any(),
        }
    if "tfce" in checks:
        found["tfce"] = any_passes(permutation.p_tfce)
    if "small_mass" in checks:
        small = study.permute(result.within(nibabel.Nifti1Image(CENTRE.astype(np.uint8), np.eye(4))), random)
        found |= {"small_mass": any_passes(small.p_mass), "small_voxel": any_passes(small.p_voxel)}
    if "shuffled" in checks:
        found["shuffled"] = (shuffled_mass(result, permutation.tables, random) <= ALPHA).any()
    return found


def any_passes(image):
    return np.nanmin(image.dataobj) <= np.float32(ALPHA)


def null(name, truth, simulate, more=None):
    checks = CHECKS | (more or {})
    return Case(name, truth, partial(test, simulate=simulate, checks=checks), checks)


def many_maps(random):
    """Two of the five are confirmatory."""
    found = []
    for family in (2, 2, None, None, None):
        study = groups(random, [10, 20], [1.5, 1])
        tables = study.permute(study.regress(), random, resamples=399).tables
        found.append(judge(tables.clusters, False, family, 5, ALPHA)["finding"].any())
    return {"confirmatory": any(found[:2]), "exploratory": any(found[2:])}


def true_effect(random, draw):
    """The centre's voxels have an effect whose t would be 2.5 without noise in it."""
    tested = draw(random)
    study = with_covariates(random, tested, noise(random, len(tested)))
    design = design_for(study.effect, study.covariates, study.table).table.to_numpy()
    unique_part = residuals(design[:, :1], design[:, 1:])[:, 0]
    study.maps[CENTRE] += 2.5 * design[:, 0] / np.linalg.norm(unique_part)
    result = study.regress()
    tables = study.permute(result, random).tables
    true = np.isin(tables.clusters["cluster"], tables.numbers[CENTRE.ravel()])
    true_as_found = np.isin(np.arange(len(tables.found.mass)) + 1, tables.found.labels[CENTRE.ravel()])
    by_fdr = tables.clusters["q_fdr"] <= ALPHA
    return {
        "mass": (tables.clusters["p_permutation"][true] <= ALPHA).any(),
        "shuffled": (shuffled_mass(result, tables, random)[true_as_found] <= ALPHA).any(),
        "fdr": by_fdr[true].any(),
        "fdr_rft": (tables.clusters["q_fdr_rft"][true] <= ALPHA).any(),
        "false_share": by_fdr[~true].sum() / max(by_fdr.sum(), 1),
    }


def with_effect(name, truth, draw):
    checks = {
        "mass": power("cluster mass", beside="shuffled"),
        "shuffled": power("cluster mass by shuffling residuals"),
        "fdr": power("cluster FDR", beside="fdr_rft"),
        "fdr_rft": power("cluster FDR by random fields"),
        "false_share": false_positives("the false share of the clusters that pass FDR", {}),
    }
    return Case(name, f"A true effect in equal variances: {truth}", partial(true_effect, draw=draw), checks)


COVARIATES = "four covariates, one of which is strong and correlated"
CASES = [
    null(
        "unequal_groups",
        f"10 people against 30 who have half their SD; {COVARIATES}",
        partial(groups, sizes=[10, 30], sds=[2, 1]),
        TFCE | SMALL | SHUFFLED,
    ),
    null(
        "half_the_runs",
        "20 people against 48 who have half their variance; the same covariates",
        partial(groups, sizes=[20, 48], sds=[1.41, 1]),
        SHUFFLED,
    ),
    null(
        "few_people",
        "5 people against 9 who have half their SD; the same covariates",
        partial(groups, sizes=[5, 9], sds=[2, 1]),
    ),
    null(
        "tiny_group",
        "4 people against 30 who have half their SD; the same covariates",
        partial(groups, sizes=[4, 30], sds=[2, 1]),
    ),
    null(
        "three_groups",
        "An F test of 8, 12 and 25 people, with SDs of 2, 1.4 and 1; the same covariates",
        partial(groups, sizes=[8, 12, 25], sds=[2, 1.4, 1]),
        TFCE | SMALL,
    ),
    null(
        "skewed_symptom",
        "40 people whose SD rises with an exponential symptom, in one direction; the same covariates",
        skewed_symptom,
    ),
    null("outlier", "One of 30 people has a symptom 4 SD out, and three times the noise; the same covariates", outlier),
    null(
        "group_mean", "The mean of 30 people of unequal SD; a covariate explains a quarter of the variance", group_mean
    ),
    null("sites", "Three sites differ in their maps' means and SDs, and in the symptom; `blocks`", sites),
    null(
        "relatives",
        "24 families of one to three share half their noise, and a skewed symptom; `whole_blocks`",
        relatives,
    ),
    null(
        "pairs",
        "Two maps from each of 12 people, the first twice as noisy; a column for each person",
        partial(repeated, visits=2),
    ),
    null("triples", "The same with three maps each", partial(repeated, visits=3)),
    null(
        "real_skewed",
        "The 30 real contrast maps of Wager et al. 2008, regressed on a random exponential number",
        partial(real_noise, draw=lambda random: random.exponential(size=30)),
        FIELDS,
    ),
    null(
        "real_groups",
        "The same maps, split at random into 10 and 20",
        partial(real_noise, draw=lambda random: random.permutation(30) < 10),
    ),
    Case(
        "many_maps",
        "Five maps of unequal groups, of which two are confirmatory",
        many_maps,
        {
            "confirmatory": false_positives(
                "any confirmatory finding",
                {Output.CLUSTERS: "p_family p_study", Output.GROUP_MAP: "tFindings FFindings"},
            ),
            "exploratory": false_positives("any exploratory finding", {}),
        },
        studies=500,
    ),
    with_effect("power_groups", "20 people against 48", lambda random: np.repeat(list("xy"), [20, 48])),
    with_effect("power_small_group", "10 people against 30", lambda random: np.repeat(list("xy"), [10, 30])),
    with_effect("power_skewed", "40 people with an exponential symptom", lambda random: random.exponential(size=40)),
]
