"""The methods text about the participants, the learning model and the software."""

import platform
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version

import pandas as pd

from bidsrl import __version__
from bidsrl.core.fit import Fit
from bidsrl.core.problems import listing
from bidsrl.core.records import Note
from bidsrl.models.model import Link, Model, Parameter, Units
from bidsrl.models.priors import with_priors
from bidsrl.outputs.names import Output
from bidsrl.pipeline.model_checks import ALL_SHARED
from bidsrl.pipeline.plan import Plan
from bidsrl.report import references as cite
from bidsrl.report.look import counted, spoken
from bidsrl.report.methods import Methods, extent, held_at, series
from bidsrl.report.sample import Counts, exclusions

MODEL, MOST_EXCLUSIONS = "Learning model", 20
CHECKS = "Model comparison and checks"
SOURCES = {
    cite.RESCORLA_WAGNER: ("rw", "rw_dual", "pavlovian_rw"),
    cite.BROWN: ("rw_decay", "associability"),
    cite.HOMAN: ("hybrid", "hybrid_value", "hybrid_associability"),
}
LINKS = {Link.FLOOR: "identity link bounded at 0", Link.EXP: "exponential link"}


def describe_sample(methods: Methods, plan: Plan, counts: Counts, notes: list[Note]) -> None:
    say, rules = partial(methods.say, "Participants"), plan.study.exclude
    (_, everyone), *stages = counts.stages.items()
    say(f"Of {counted(everyone, 'participant')}, there were {series(f'{n:,} {stage}' for stage, n in stages)}.")
    trials = plan.behaviour.trials
    per_person = trials.groupby("participant_id").size()
    say(
        f"Those fitted had {extent(per_person)} trials, of which {trials['missed'].mean():.1%} were missed or left out."
    )
    if rules.switching_below:
        say(f"A condition was excluded where under {100 * rules.switching_below:g}% of its choices were switches.")
    if rules.motion and plan.derivatives:
        units = {"translation": "mm", "rotation": "rad", "mean_displacement": "mm"}
        limits = [
            f"{spoken(key)} {limit:g} {unit}" for key, unit in units.items() if (limit := getattr(rules.motion, key))
        ]
        say(f"A {rules.motion.by}'s images were excluded beyond these limits within a run: {series(limits)}.")
    methods.new_paragraph("Participants")
    every = exclusions(notes)
    found = [one for one in every if not one.by_design]  # each analysis gives its own subset
    for one in found[:MOST_EXCLUSIONS]:
        reason = one.reason[0].lower() + one.reason[1:] if one.reason[1:2].islower() else one.reason
        who = counted(len(one.people), "participant") + (" were" if one.people[1:] else " was")
        say(f"{who} left out of {listing(one.scopes, 4)}: {reason}")
    if further := found[MOST_EXCLUSIONS:]:
        say(f"{Output.EXCLUSIONS.value} lists these and {counted(len(further), 'further kind')} of exclusion.")
    if not found:
        say("Nobody was excluded" + ", other than by the subsets below" * bool(every))


def _sources(*models: Model) -> list[cite.Reference]:
    bases = {model.name.partition("+")[0] for model in models}
    return [source for source, names in SOURCES.items() if bases.intersection(names)]


def describe_model(methods: Methods, plan: Plan, fit: Fit, checks: Mapping[Output, pd.DataFrame]) -> None:
    say, model, settings = partial(methods.say, MODEL), plan.behaviour.model, plan.study.model
    if plan.study.skin_conductance:
        say("Each trial's response was scored from the skin conductance recording, base to peak.", cite.HOMAN)
    say(f"{'Responses' if model.pavlovian else 'Choices'} were fitted with the model {model.name}.", *_sources(model))
    say(model.summary)
    if not model.source:
        say("Responses were normal about the prediction." if model.pavlovian else "The choice rule was a softmax.")
    if model.pavlovian and (unscored := fit.signals["response"].isna()[~fit.signals["missed"]].mean()):
        say(f"On {unscored:.1%} of trials no response was fitted, but the model still learned from the outcome.")
    if fit.outcome_scale != 1:
        say(f"Outcomes were divided by {fit.outcome_scale:g}.")
    apart = f", estimated for each condition ({series(own)})" if (own := plan.behaviour.conditions)[1:] else ""
    apart += f" except for {series(map(spoken, fit.shared))}" if apart and fit.shared else ""
    say(f"The free parameters were {series(map(spoken, fit.free))}{apart}.")
    if "session" in fit.parameters and fit.parameters.groupby("participant_id")["session"].nunique().max() > 1:
        say("Each session had its own parameters" + ", drawn as if from different people" * (fit.method != "mle"))
    if fit.fixed:
        say(f"The fit held {series(f'{spoken(name)} at {held_at(value)}' for name, value in fit.fixed.items())}.")
    if settings.two_stage:
        say("The inverse temperature's value was the mean of a first fit in which it was free.", cite.BROWN)
    methods.new_paragraph(MODEL)
    _describe_fit(methods, plan, fit)
    _describe_checks(methods, plan, checks)


def _describe_fit(methods: Methods, plan: Plan, fit: Fit) -> None:
    say, found = partial(methods.say, MODEL), fit.diagnostics
    if fit.method == "mle":
        say("Each participant was fitted alone, by maximum likelihood from several starts.")
    else:
        if plan.frozen:
            say("The population was kept from an earlier fit, and newcomers were each estimated alone under it.")
        if column := plan.study.model.groups:
            say(f"Each {column} had its own normal population, so the groups' estimates cannot be compared.")
        else:
            say("Participants shared one normal population on each link's scale, blind to symptoms and diagnosis.")
        _describe_priors(methods, with_priors(plan.behaviour.model, fit.priors), fit)
    if fit.method == "map":
        say("The population was fitted by expectation-maximisation with Laplace's approximation (empirical Bayes).")
        say("Each participant's estimate was their posterior mode.")
    if fit.method == "hierarchical":
        say(f"The posterior was sampled by NUTS, keeping {found['draws']:,.0f} draws.", cite.NUTS, cite.BLACKJAX)
        say("Each participant's estimate was their posterior mean.")
        say(
            f"For the population's terms, rank-normalised R-hat was at most {found['r_hat']:.3f}, and the bulk and "
            f"tail effective sample sizes at least {found['ess_bulk']:.0f} and {found['ess_tail']:.0f}.",
            cite.R_HAT,
        )
        say(f"Of the draws, {found['divergences']:.0f} diverged.")
    if fit.warning:
        say(fit.warning)


def _prior(parameter: Parameter) -> str:
    spread = f"half-Cauchy(0, {parameter.cauchy_spread:g})" if parameter.cauchy_spread else "half-Normal(0, 1)"
    mean = "{}Normal({:g}, {:g})".format("half-" * (parameter.link is Link.FLOOR), *parameter.prior).replace("(-", "(−")
    units = "" if parameter.units is Units.NONE else ", for standardised responses"
    return f"{LINKS.get(parameter.link, f'{parameter.link.value} link')}, mean {mean}, SD {spread}{units}"


def _describe_priors(methods: Methods, model: Model, fit: Fit) -> None:
    alike = defaultdict(list)
    for name in fit.free:
        alike[_prior(model.parameters[name])].append(spoken(name))
    priors = "; ".join(f"for {series(names)}, {prior}" for prior, names in alike.items())
    source = {"brown": [cite.BROWN], "homan": [cite.HOMAN]}.get(fit.priors, [])
    methods.say(MODEL, f"The population's priors were: {priors}.", *source)


def _describe_comparison(methods: Methods, plan: Plan, checks: Mapping[Output, pd.DataFrame]) -> None:
    say = partial(methods.say, CHECKS)
    whole = checks[Output.COMPARISON].drop_duplicates("model", keep="last").set_index("model")
    others = [name for name in whole.index[1:] if not name.endswith(ALL_SHARED)]
    if others:
        say(f"The model was compared with {series(others)}.", *_sources(*plan.rivals))
    if len(whole) > len(others) + 1:
        say("The model was compared with itself under one set of parameters for all conditions.")
    say(
        "A model's evidence was the probability of each participant's trials, with their parameters integrated by "
        "importance sampling over a normal population that was fitted without them."
    )
    say(
        "The simplest model that no other led in summed log evidence by over 3 and one standard error was chosen: "
        f"{whole['best'].idxmax()}."
    )
    say("Protected exceedance probabilities came from the same evidence.", cite.EXCEEDANCE)
    say("AICc and BIC, from maximum-likelihood fits, were given for description only.")
    if whole["elpd_loo"].notna().any():
        say("So were DIC and leave-one-trial-out cross-validation (PSIS-LOO), from hierarchical fits.", cite.LOO)


def _describe_checks(methods: Methods, plan: Plan, checks: Mapping[Output, pd.DataFrame]) -> None:
    say = partial(methods.say, CHECKS)
    if checks[Output.COMPARISON]["model"].nunique() > 1:
        _describe_comparison(methods, plan, checks)
    what = "Parameter and model recovery were" if Output.MODEL_RECOVERY in checks else "Parameter recovery was"
    say(f"{what} tested by simulating participants on the study's own trials, and fitting them again.")
    refitted = "maximum likelihood" if plan.study.model.method == "mle" else "empirical Bayes"
    models = ", and models were chosen by the same evidence" if Output.MODEL_RECOVERY in checks else ""
    say(f"Those parameters were estimated by {refitted}{models}.")
    if len(correlations := checks[Output.RECOVERY]["correlation"].dropna()):
        say(f"Rank correlations of true and recovered parameters were {extent(correlations.round(2))}.")
    say("Learning curves were compared with those of studies simulated from the fit.")


def describe_effects(methods: Methods, plan: Plan, effects: pd.DataFrame) -> None:
    say = partial(methods.say, "Symptoms and learning")
    if subset := plan.study.group.subset:
        say(f"These analyses were of those with {subset}.")
    if (tested_in := effects["model"].iloc[0]) != plan.behaviour.model.name:
        say(f"Effects were tested in {tested_in}, because adding perseveration raised the evidence.")
    held = plan.study.model.two_stage or "inverse_temperature" in plan.study.model.fixed
    if held and effects["parameter"].eq("inverse_temperature").any():
        say("The inverse temperature was free in these tests, so that choice noise could not pass for other effects.")
    for effect, rows in effects.groupby("effect", sort=False):
        others = rows.loc[~rows["tested"], "term"].unique()
        say(
            f"A separate hierarchical fit (n = {rows['n'].iloc[0]}) let {effect} shift every free parameter"
            f"{f', adjusted for {series(others)}' * bool(len(others))}"
            f"{'' if rows['converged'].all() else '; it did not converge'}."
        )
    say("Such fits were sampled by NUTS.", cite.NUTS, cite.BLACKJAX)
    # Importing the prior would load JAX, so a test holds this sentence to it.
    say("Shifts had Normal(0, 1) priors per SD of the predictor, on the link's scale.")
    say(
        "To allow for unequal spreads, each 95% interval was widened by any excess of the HC3 error over the "
        "classical one, in a regression of participants' scores on the predictors."
    )
    if effects["p_joint"].notna().any():
        say("An effect of several terms or levels was tested jointly on each parameter, by Wald's F.")
    say("An effect on a parameter counted at p < 0.05, after Bonferroni's correction for parameters and conditions.")


def describe_software(methods: Methods, plan: Plan) -> None:
    names = ["numpy", "scipy", "pandas", "jax"] + ["blackjax"] * (cite.BLACKJAX in methods.cited)
    names += ["nibabel", "nitime"] * bool(plan.imaging.scans) + ["tfce"] * (cite.TFCE in methods.cited)
    libraries = series(f"{name} {version(name)}" for name in names)
    methods.say("Software", "The data were organised in BIDS.", cite.BIDS)
    methods.say(
        "Software",
        f"They were analysed with bidsrl {__version__} and the random seed {plan.options.random_seed}, on Python "
        f"{platform.python_version()} with {libraries}.",
    )
