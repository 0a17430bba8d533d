"""The methods text about group maps."""

from collections import defaultdict
from functools import partial

from bidsrl.report import references as cite
from bidsrl.report.look import counted
from bidsrl.report.map_result import MapResult
from bidsrl.report.maps import thresholds
from bidsrl.report.methods import Methods, extent, series
from bidsrl.study.imaging import Group

SECOND = "Group maps"


def describe_second_level(methods: Methods, results: list[MapResult], group: Group, family: int) -> None:
    say, rows = partial(methods.say, SECOND), [result.summary.iloc[0] for result in results]
    say("Contrast maps were regressed on each effect in turn with any covariates, in the voxels that everyone had.")
    say("Predictors were centred, and clusters were 18-connected.")
    say("Parametric p-values came from random-field theory.", cite.RANDOM_FIELDS)
    say("The false discovery rate (FDR) was controlled over clusters, and over peaks.", cite.TOPOLOGICAL_FDR)
    if any(result.settings.direction == "both" and result.statistic == "t" for result in results):
        say("Where both directions were tested, corrected parametric p-values were doubled.")
    if any(result.statistic == "F" for result in results):
        say("F tests had no direction.")
    if any(result.settings.permutations for result in results):
        say(
            "Permutation tests used the Freedman-Lane procedure, with sign flips for a mean, and controlled the "
            "family-wise error by the maximum over the search volume and the tested directions.",
            cite.PERMUTATION,
        )
    if group.primary:
        confirmatory = [one.name for one, row in zip(results, rows, strict=True) if row["role"] == "confirmatory"]
        say(f"The confirmatory tests were {series(confirmatory)}; any others were exploratory.")
    else:
        say("No test was named as confirmatory.")
    say(f"Family-wise cluster p-values were also corrected over {counted(family, 'map')} by Bonferroni's method.")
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
        say(thresholds(settings, group.alpha))
        if settings.tfce:
            say("Threshold-free cluster enhancement (E = 0.5, H = 2) was tested too.", cite.TFCE)
    for name, text in group.paired.items():
        say(f"The contrast {name} was {text}, within each participant.")
