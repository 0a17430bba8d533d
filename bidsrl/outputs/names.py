"""The name of every output."""

from enum import Enum
from pathlib import Path

_RUN = "{run.folder}/{run.name}_desc-"
_PARTICIPANT = "{participant}/func/{participant}_task-{task}_"
_GROUP = "group/task-{task}_{space}_"
_EXPORT = "exports/{glm}/{run.folder}/{run.name}_"


class Output(Enum):
    """Each table and map also has a JSON sidecar."""

    DESCRIPTION = "dataset_description.json"
    IGNORED = ".bidsignore"
    FIT = "fits/{key}"
    FIT_LOCK = "fits/{key}.lock"
    RECORD = "logs/{step}.json"
    SLURM_LOGS = "logs/slurm"
    JOURNAL = "logs/{step}.begun"

    PARTICIPANT_REPORT = "{participant}.html"
    MODULATORS = _RUN + "modulators_events.tsv"
    DESIGN = _RUN + "{glm}_design.tsv"
    VIF = _RUN + "{glm}_vif.tsv"
    CONTRASTS = _RUN + "{glm}_contrasts.tsv"
    DESIGN_CORRELATIONS = _RUN + "{glm}_correlations.tsv"
    SPECTRUM = _RUN + "{glm}_spectrum.tsv"
    SERIES = _RUN + "{glm}_timeseries.tsv"
    MAP = _PARTICIPANT + "{space}_contrast-{contrast}_stat-{stat}_desc-{glm}_statmap.nii.gz"
    MEAN_IMAGE = _PARTICIPANT + "{space}_desc-{glm}_boldref.nii.gz"
    TSNR = _PARTICIPANT + "{space}_desc-{glm}_tsnr.nii.gz"
    SEGMENTATION = _PARTICIPANT + "{space}_desc-aseg_dseg.nii.gz"
    RESPONSES = _PARTICIPANT + "desc-{glm}_responses.tsv"
    REGION_MEANS = _PARTICIPANT + "regions.tsv"

    EXPORT_EVENTS = _EXPORT + "events.tsv"
    EXPORT_NUISANCE = _EXPORT + "desc-nuisance_timeseries.tsv"
    THREE_COLUMNS = _EXPORT + "ev-{regressor}.txt"
    SPM_CONDITIONS = _EXPORT + "conditions.mat"
    SPM_REGRESSORS = _EXPORT + "regressors.txt"
    EXPORT_DESCRIPTION = "exports/{glm}/dataset_description.json"
    STATS_MODEL = "exports/{glm}/model-{glm}_smdl.json"

    GROUP_REPORT = "group.html"
    FIGURE = "group/figures/{name}.svg"
    METHODS = "group/methods.txt"
    CITATIONS = "group/methods.bib"
    SAMPLE = "group/sample.tsv"
    PARAMETERS = "group/parameters.tsv"
    POPULATION = "group/population.tsv"
    EFFECTS = "group/effects.tsv"
    COMPARISON = "group/comparison.tsv"
    LIKELIHOOD_RATIOS = "group/likelihood_ratios.tsv"
    RECOVERY = "group/recovery.tsv"
    RECOVERY_PAIRS = "group/recovery_pairs.tsv"
    MODEL_RECOVERY = "group/model_recovery.tsv"
    PREDICTIVE = "group/predictive.tsv"
    CALIBRATION = "group/calibration.tsv"
    PERFORMANCE = "group/performance.tsv"
    BEHAVIOUR_CHECKS = "group/behaviour_checks.tsv"
    EXCLUSIONS = "group/exclusions.tsv"
    CLUSTERS = "group/clusters.tsv"
    PEAKS = "group/peaks.tsv"
    MAP_SUMMARY = "group/maps.tsv"
    COVERAGE = "group/coverage.tsv"
    COVERAGE_MAP = _GROUP + "desc-coverage_probseg.nii.gz"
    MEASURES = "group/measures.tsv"
    REGIONS = "group/regions.tsv"
    REGION_VALUES = "group/region_values.tsv"
    REGION_MASK = _GROUP + "desc-{region}_mask.nii.gz"
    GROUP_RESPONSES = "group/responses.tsv"
    REGRESSIONS = "group/regressions.tsv"
    ANOVA = "group/anova.tsv"
    REGRESSION_FITS = "group/regression_fits.tsv"
    RANDOM_EFFECTS = "group/random_effects.tsv"
    REGRESSION_COMPARISONS = "group/regression_comparisons.tsv"
    JACKKNIFE = "group/jackknife.tsv"
    CORRELATIONS = "group/correlations.tsv"
    MEDIATION = "group/mediation.tsv"
    ROBUSTNESS = "group/robustness.tsv"
    ROBUSTNESS_VERDICTS = "group/robustness_verdicts.tsv"
    NEURAL_COMPARISON = "group/neural_comparison.tsv"
    RELIABILITY = "group/reliability.tsv"
    GROUP_MAP = _GROUP + "{analysis}contrast-{contrast}_effect-{effect}_stat-{stat}_desc-{glm}_statmap.nii.gz"

    POWER = "power.tsv"
    POWER_REPORT = "power.html"

    def path(self, root: Path, **entities: object) -> Path:
        return root / self.value.format(**entities)


# What BIDS has no names for.
_SUFFIXES = "boldref contrasts correlations design regions responses spectrum statmap timeseries tsnr vif"
BIDS_IGNORE = ["*.html", "exports", "fits", "group", "logs", "*_desc-modulators_events.*"]
BIDS_IGNORE += [f"*_{suffix}.*" for suffix in _SUFFIXES.split()]
