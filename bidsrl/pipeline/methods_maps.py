"""The methods text about group maps."""

from collections import defaultdict
from functools import partial

from bidsrl.report import references as cite
from bidsrl.report.look import counted
from bidsrl.report.map_result import MapResult
from bidsrl.report.maps import over_maps, thresholds
from bidsrl.report.methods import Methods, extent, series
from bidsrl.study.imaging import Group

SECOND = "Group maps"


def describe_second_level(methods: Methods, results: list[MapResult], group: Group, family: int, maps: int) -> None:
    say, rows = partial(methods.say, SECOND), [result.summary.iloc[0] for result in results]
    say("Contrast maps were regressed on each effect in turn with any covariates, in the voxels that everyone had.")
    say("Predictors were centred, a group mean was tested without covariates, and clusters were 18-connected.")
    if any(result.settings.permutations for result in results):
        say(
            "Maps were resampled by a wild bootstrap, which allows participants to differ in variance: the signs of "
            "the null model's residuals were flipped at random.",
            cite.WILD_BOOTSTRAP,
        )
        say(
            "Those residuals came from a fit that was weighted by each participant's mean residual variance, and "
            "were corrected for leverage. Family-wise error was controlled by the maximum over the search volume and "
            "the tested directions."
        )
    if any(result.settings.by_fields for result in results):
        say("Parametric p-values came from random-field theory.", cite.RANDOM_FIELDS)
    say("The false discovery rate (FDR) over clusters, and over peaks, was also computed.", cite.TOPOLOGICAL_FDR)
    if any(not result.settings.by_fields for result in results):
        say("Under resampling, it rested on the sizes of all clusters, and the heights of all peaks, in the resamples.")
    if any(result.settings.direction == "both" and result.statistic == "t" for result in results):
        say("Where both directions were tested, p-values that were corrected within one direction were doubled.")
    if any(result.statistic == "F" for result in results):
        say("F tests had no direction.")
    if group.primary:
        confirmatory = [one.name for one, row in zip(results, rows, strict=True) if row["role"] == "confirmatory"]
        say(f"The confirmatory tests were {series(confirmatory)}; any others were exploratory.")
    else:
        say("No test was named as confirmatory.")
    say(over_maps(group, family, maps))
    analyses = defaultdict(list)
    for result, row in zip(results, rows, strict=True):
        analyses[row["analysis"]].append((result.settings, row))
    for name, own in analyses.items():
        methods.new_paragraph(SECOND)
        settings, summaries = own[0][0], [row for _, row in own]
        contrasts, glms, effects = (
            series(dict.fromkeys(row[key] for row in summaries)) for key in ("contrast", "glm", "effect")
        )
        say(
            f"The analysis {name} tested {counted(len(own), 'map')} in {extent(row['n'] for row in summaries)} "
            f"participants. Contrasts: {contrasts} (GLM {glms}). Effects: {effects}."
        )
        say(thresholds(settings))
        if settings.tfce:
            say("Threshold-free cluster enhancement (E = 0.5, H = 2) was also computed.", cite.TFCE)
    for name, text in group.paired.items():
        say(f"The contrast {name} was {text}, within each participant.")
