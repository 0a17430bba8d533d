"""The methods text about the first level and regions."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from bidsrl.core.fit import Fit
from bidsrl.core.problems import InputError
from bidsrl.design.task import Event
from bidsrl.design.units import ContrastSum, compared_in
from bidsrl.glm.noise import order_for
from bidsrl.inputs.confounds import filters_itself
from bidsrl.inputs.scan import Scan
from bidsrl.inputs.text import read_json
from bidsrl.pipeline.analyses import defining
from bidsrl.pipeline.designs import SCALES
from bidsrl.pipeline.effects import MEAN
from bidsrl.pipeline.glm_plan import LABEL, NUMBER, FirstLevel
from bidsrl.pipeline.group_regions import searched_regions
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.signal_sizes import learned_modulators
from bidsrl.regions.definitions import Functional, made_from
from bidsrl.report import references as cite
from bidsrl.report.look import spoken
from bidsrl.report.methods import Methods, extent, series
from bidsrl.study.imaging import Group, Region

FIRST = "First-level analysis"
CONFOUNDS = {
    "motion": "the six motion parameters",
    "motion12": "the six motion parameters with their differences",
    "motion24": "the six motion parameters with their differences and the squares of both",
    "wm_csf": "the white-matter and CSF signals",
    "wm_csf8": "the white-matter and CSF signals with their differences and the squares of both",
    "acompcor": "up to six anatomical CompCor components",
}


def _preprocessor(derivatives: Path | None) -> str | None:
    """The name and version that the derivatives give, since BIDS 1.4 or before."""
    with suppress(InputError, LookupError, TypeError, AttributeError):
        about = read_json(Path(derivatives or "") / "dataset_description.json")
        maker = about.get("PipelineDescription") or about["GeneratedBy"][0]
        return f"{maker['Name']} {maker.get('Version', '')}".strip()
    return None


def describe_first_level(methods: Methods, plan: Plan, fit: Fit) -> None:
    say, scans = partial(methods.say, FIRST), [scan for own in plan.imaging.scans.values() for scan in own]
    maker = _preprocessor(plan.derivatives) or "a pipeline that did not record its name"
    say(f"The preprocessed images came from {maker}.", *[cite.FMRIPREP] * ("fmriprep" in maker.casefold()))
    times, size = [scan.timing.repetition_time for scan in scans], scans[0].grid.voxel_size
    say(
        f"They were in the space {scans[0].space}, with voxels of {' × '.join(f'{side:.3g}' for side in size)} mm and "
        f"a repetition time of {extent(times)} s."
    )
    say("Each run was scaled to percent of each voxel's mean, and fitted by a general linear model (GLM).")
    say("Regressors were convolved with SPM's canonical haemodynamic response.", cite.RESPONSE)
    say(f"They were sampled {extent(round(scan.timing.frame_times[0], 3) for scan in scans)} s into each volume.")
    say("Each event had an unmodulated regressor in each condition, and any missed trials had their own.")
    say(
        f"Noise was autoregressive of order {extent(map(order_for, times))}, with autocorrelations corrected for bias "
        "and smoothed over space.",
        cite.NOISE,
    )
    say("A participant's runs were combined by fixed effects.")
    sentences = {glm.name: _glm_sentences(glm, scans, plan.study.model.method) for glm in plan.imaging.glms}
    common = [one for one in next(iter(sentences.values())) if all(one in own for own in sentences.values())]
    for sentence in common:
        say(sentence)
    _describe_signal_sizes(methods, plan, fit)
    for glm in plan.imaging.glms:
        methods.new_paragraph(FIRST)
        say(f"GLM {glm.name} modelled these events: {'; '.join(map(_event, glm.task.events))}.")
        for name, sums in glm.settings.contrasts.items():
            say(f"The contrast {name} was {'an F test of ' * bool(sums[1:])}{series(sums)}.")
        for sentence in (one for one in sentences[glm.name] if one not in common):
            say(sentence)


def _describe_signal_sizes(methods: Methods, plan: Plan, fit: Fit) -> None:
    glms = {glm.name: glm for glm in plan.imaging.glms if glm.task.modulating}
    z_scored = {name: glm for name, glm in glms.items() if glm.task.scale == "z"}
    subjects = [one for analysis in plan.imaging.analyses for one in analysis.subjects if one.glm in z_scored]
    paired = any(ContrastSum.of(one.weights, glms[one.glm].effects).compared for one in subjects)
    if paired or any(compared_in(contrast) for glm in z_scored.values() for contrast in glm.contrasts):
        text = "Where a contrast compared a modulator between conditions, its effects were first put in one unit"
        methods.say(FIRST, f"{text}: the harmonic mean of the participant's SDs of that signal in those conditions.")
    if glms and plan.study.group.adjust_for_signal_sd:
        methods.say(
            FIRST,
            "A difference between participants in a modulator's effect was also tested after removing what equal "
            "responses per SD of the signal, or per unit of it, would give, and the weakest test was reported.",
        )
        if learned_modulators(plan) and fit.method != "mle":
            methods.say(FIRST, "For this, the SDs of the model's signals were corrected for the fit's shrinkage.")


def _event(event: Event) -> str:
    if isinstance(event.duration, str):
        text = f"{event.name}, lasting for {spoken(event.duration.removeprefix(NUMBER))}"
    else:
        text = f"{event.name}, " + (f"lasting {event.duration:g} s" if event.duration else "as an impulse")
    text += f", split by {series(name.removeprefix(LABEL) for name in event.split)}" if event.split else ""
    return text + (f", modulated by {series(map(spoken, event.modulators))}" if event.modulators else "")


def _glm_sentences(glm: FirstLevel, scans: list[Scan], method: str) -> list[str]:
    settings, task = glm.settings, glm.task
    censored = np.concatenate([scan.confounds.censored(settings.censor_displacement) for scan in scans])
    limit = settings.censor_displacement
    moved = f", and those with a framewise displacement over {limit:g} mm," if np.isfinite(limit) else ""
    slow = f"a {settings.high_pass:g} s high-pass filter"
    slow = f"fMRIPrep's cosines, or {slow} in any run without them" if filters_itself(settings.confounds) else slow
    centre = "median" if method == "mle" else "mean"
    whose = "each participant's own" if settings.parameters == "individual" else f"the group's {centre}"
    scale = (
        "left raw" if task.scale == "raw" else f"{SCALES[task.scale]} within participant and condition over all runs"
    )
    order = "serially orthogonalised in the order given" if task.orthogonalise else "not orthogonalised"
    sentences = [
        f"Images were smoothed within the brain mask by a Gaussian of {settings.smoothing:g} mm FWHM."
        if settings.smoothing
        else "Images were not smoothed.",
        f"Confounds were {series(CONFOUNDS.get(name, name) for name in settings.confounds)}.",
        f"Drifts were removed by {slow}.",
        f"Any non-steady-state volumes{moved} were censored ({censored.mean():.1%} of all).",
        f"The model's signals were computed at {whose} parameters." * bool(task.modulating),
        f"Modulators were {scale}, and {order}." * bool(task.modulating),
        f"The response's derivatives in {series(task.derivatives)} were included." * bool(task.derivatives),
        "Contrasts were made for each session." * task.sessions_apart,
    ]
    return list(filter(None, sentences))


def describe_regions(methods: Methods, plan: Plan, responses: bool) -> None:
    say, study = partial(methods.say, "Regions"), plan.study
    if not study.regions:
        say("The regions were each participant's own amygdala, striatum and hippocampus, on each side.")
    for name, region in study.regions.items():
        bounds = (f", within {region.within}" if region.within else "") + (
            f", where {region.where}" if region.where else ""
        )
        say(f"The region {name} was {_source(region, study.group)}{bounds}.")
    if plan.imaging.segmentations:
        say("Own segmentations were FreeSurfer's, in the maps' space.", cite.FREESURFER)
    functional = made_from(plan.imaging.regions, Functional)
    searched = {source for name in searched_regions(plan) for source in functional[name]}
    defining_effects = {region.effect for region in study.regions.values() if region.contrast}
    if MEAN in defining_effects:
        say(
            "Those whose group mean defined a region had no eigenvariate in it, and the mean of each was over the "
            "region as the others defined it."
        )
    if any(study.regions[name].effect == MEAN for name in searched):
        say(
            "Where maps were tested within such a region in the sample that defined it, the defining mean weighted "
            "each participant by the inverse of their map's variance."
        )
    if defining_effects - {MEAN}:
        say("Those in whom an effect other than the mean defined a region had no value in it.")
    say(
        "Effects were summarised by their mean, and by their first eigenvariate across participants, leaving out "
        "voxels under half of the participant's median brain intensity."
    )
    if responses:
        say("Event-related responses were finite impulse responses, for low and high values of each modulator.")


def _source(region: Region, group: Group) -> str:
    large = f", in clusters of at least {region.min_size} voxels" if region.min_size > 1 else ""
    if region.mask:
        return (
            f"the mask {Path(region.mask).name}" + ("" if region.above is None else f" above {region.above:g}") + large
        )
    if region.atlas:
        return f"{series(region.labels)} of the atlas {region.atlas}"
    if region.centre:
        centre = ", ".join(f"{place:g}" for place in region.centre).replace("-", "−")
        return f"a sphere of radius {region.radius:g} mm at ({centre})"
    if region.segmentation:
        return f"each participant's own {series(region.segmentation)}"
    if region.union:
        return f"the union of {series(region.union)}"
    covariates = [] if region.effect == MEAN else defining(region, group).covariates
    return (
        f"the voxels with one-sided p < {region.p:g} (direction: {region.direction}) in the map of {region.contrast}"
        + (f" of GLM {region.glm}" if region.glm else "")
        + f" for the effect {region.effect}"
        + (f", adjusted for {series(covariates)}" if covariates else "")
        + (f", in those with {region.subset}" if region.subset else "")
        + large
    )
