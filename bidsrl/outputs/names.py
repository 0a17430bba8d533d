"""The name of every output."""

from enum import Enum
from pathlib import Path

_RUN = "{run.folder}/{run.name}_desc-"
_PARTICIPANT = "{participant}/func/{participant}_task-{task}_"


class Output(Enum):
    """Each table and map also has a JSON sidecar."""

    DESCRIPTION = "dataset_description.json"
    IGNORED = ".bidsignore"
    FIT = "fits/{key}"
    FIT_LOCK = "fits/{key}.lock"
    RECORD = "logs/{step}.json"

    PARTICIPANT_REPORT = "{participant}.html"
    MODULATORS = _RUN + "modulators_events.tsv"
    DESIGN = _RUN + "{glm}_design.tsv"
    VIF = _RUN + "{glm}_vif.tsv"
    MAP = _PARTICIPANT + "{space}_contrast-{contrast}_stat-{stat}_desc-{glm}_statmap.nii.gz"
    MEAN_IMAGE = _PARTICIPANT + "{space}_desc-{glm}_boldref.nii.gz"
    REGION_MEANS = _PARTICIPANT + "regions.tsv"

    GROUP_REPORT = "group.html"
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
    MEASURES = "group/measures.tsv"
    REGIONS = "group/regions.tsv"
    REGRESSIONS = "group/regressions.tsv"
    ANOVA = "group/anova.tsv"
    REGRESSION_FITS = "group/regression_fits.tsv"
    RANDOM_EFFECTS = "group/random_effects.tsv"
    REGRESSION_COMPARISONS = "group/regression_comparisons.tsv"
    JACKKNIFE = "group/jackknife.tsv"
    CORRELATIONS = "group/correlations.tsv"
    MEDIATION = "group/mediation.tsv"
    GROUP_MAP = "group/task-{task}_{space}_contrast-{contrast}_effect-{effect}_stat-{stat}_desc-{glm}_statmap.nii.gz"

    def path(self, root: Path, **entities: object) -> Path:
        return root / self.value.format(**entities)


# What BIDS has no names for.
BIDS_IGNORE = ["*.html", "fits", "group", "logs"]
BIDS_IGNORE += [
    f"*_{ending}.*" for ending in ("boldref", "desc-modulators_events", "design", "regions", "statmap", "vif")
]
