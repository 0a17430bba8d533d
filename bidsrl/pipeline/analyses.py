"""Which maps the group level tests, and which of those tests are confirmatory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bidsrl.core.expression import Expression
from bidsrl.core.names import camel_case
from bidsrl.core.problems import Problem, Problems, listing, refusal, suggest
from bidsrl.design.contrasts import Contrast
from bidsrl.design.units import ContrastSum
from bidsrl.pipeline.effects import MEAN, columns_of, label_of
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.study import Study
from bidsrl.study import imaging as schema

MAIN = "main"


class Subject(NamedTuple):
    """What is tested of each participant: one of their maps, or a weighted sum of several."""

    glm: str
    label: str
    weights: dict[str, float]  # by first-level contrast


@dataclass(frozen=True)
class Analysis:
    name: str
    settings: schema.Analysis
    subjects: list[Subject]
    adjust_for_signal_sd: bool = True

    @property
    def effects(self) -> list[str]:
        return list(dict.fromkeys([MEAN] * self.settings.mean + self.settings.effects))

    def covariates(self, effect: str) -> list[str]:
        return [] if effect == MEAN else self.settings.covariates

    def columns(self, effect: str) -> list[str]:
        """Name the measures that someone needs, to be in the test of an effect."""
        blocks = [self.settings.blocks] if self.settings.blocks else []
        return list(dict.fromkeys([*columns_of([effect, *self.covariates(effect)]), *blocks]))


def analysis_settings(group: schema.Group) -> dict[str, schema.Analysis]:
    """A further analysis takes from [group] whatever it does not give."""
    main = schema.Analysis(**group.model_dump(include=set(schema.Analysis.model_fields)))
    return {MAIN: main} | {
        name: main.model_copy(update=own.model_dump(exclude_unset=True)) for name, own in group.analyses.items()
    }


def defining(region: schema.Region, group: schema.Group) -> schema.Analysis:
    """The test whose clusters are a region."""
    covariates = group.covariates if region.covariates is None else region.covariates
    return schema.Analysis(effects=[region.effect], covariates=covariates, subset=region.subset)


def tested_columns(study: Study) -> list[str]:
    """Every column of the measures that a group map rests on."""
    tests = [
        *analysis_settings(study.group).values(),
        *(defining(r, study.group) for r in study.regions.values() if r.contrast),
    ]
    columns = [name for own in tests for name in columns_of([*own.effects, *own.covariates], own.subset)]
    return list(dict.fromkeys([*columns, *(own.blocks for own in tests if own.blocks)]))


def plan_analyses(study: Study, glms: list[FirstLevel]) -> list[Analysis]:
    group, problems, analyses = study.group, Problems(), []
    if MAIN in map(str.casefold, group.analyses):
        raise refusal(f"[group] itself is the analysis {MAIN}.", "Give the further one another name.")
    every = list(_subjects(glms, group))
    for name, settings in analysis_settings(group).items():
        with problems.collect(context=f"Analysis {name}: "):
            _check_known("GLM", settings.glms or [], [glm.name for glm in glms])
            _check_known("region", filter(None, [settings.within]), study.regions)
            subjects = [one for one in every if settings.glms is None or one.glm in settings.glms]
            _check_known("contrast", map(_label, settings.contrasts or []), [one.label for one in subjects])
            if settings.contrasts is not None:
                subjects = [one for one in subjects if one.label in map(_label, settings.contrasts)]
            if settings.whole_blocks and not settings.blocks:
                raise refusal("`whole_blocks` needs `blocks`.", "Name the column that gives them.")
            if settings.tfce and not settings.permutations:
                raise refusal("TFCE needs permutations.", "Ask for some.")
            analyses.append(analysis := Analysis(name, settings, subjects, group.adjust_for_signal_sd))
            labels = {label_of(effect).casefold() for effect in analysis.effects}
            if "" in labels or len(labels) < len(analysis.effects):
                cause = f"The effects {listing(analysis.effects)} do not differ in their letters and digits."
                raise refusal(cause, "Rename the columns, so that they can label files.")
    problems.raise_any()
    tested_columns(study)
    for primary in group.primary:
        with problems.collect(context="`primary`: "):
            _check_known("analysis", [primary.analysis], [analysis.name for analysis in analyses])
            analysis = next(own for own in analyses if own.name == primary.analysis)
            _check_known("effect", [primary.effect], analysis.effects)
            _check_known("GLM", filter(None, [primary.glm]), [one.glm for one in analysis.subjects])
            labels = {one.label for one in analysis.subjects if primary.glm in (None, one.glm)}
            _check_known("contrast", [_label(primary.contrast)], sorted(labels))
    problems.raise_any()
    return analyses


def is_primary(group: schema.Group, analysis: str, subject: Subject, effect: str) -> bool:
    return any(
        (one.analysis, _label(one.contrast), one.effect) == (analysis, subject.label, effect)
        and one.glm in (None, subject.glm)
        for one in group.primary
    )


def defining_contrast(region: schema.Region, glms: list[FirstLevel]) -> tuple[str, Contrast]:
    _check_known("GLM", filter(None, [region.glm]), [glm.name for glm in glms])
    known = [(glm.name, contrast) for glm in glms if region.glm in (None, glm.name) for contrast in glm.effects]
    label = _label(str(region.contrast))
    _check_known("contrast", [label], [contrast.label for _, contrast in known])
    found = [(glm, contrast) for glm, contrast in known if contrast.label == label]
    if found[1:]:
        raise refusal(f"Several GLMs have {label}.", f"Choose with `glm` from: {listing(glm for glm, _ in found)}.")
    return found[0]


def check_definitions(study: Study, glms: list[FirstLevel]) -> None:
    problems = Problems()
    for name, region in study.regions.items():
        with problems.collect(context=f"Region {name}: "):
            if region.contrast:
                defining_contrast(region, glms)
    problems.raise_any()


def _subjects(glms: list[FirstLevel], group: schema.Group) -> Iterator[Subject]:
    """A paired contrast is made in each GLM that has all of its terms."""
    paired = {}
    for name, text in group.paired.items():
        weights = defaultdict[str, float](float)
        for term, weight in Expression.parse(text).weights().items():
            weights[_label(term)] += weight
        paired[camel_case(name)] = dict(weights)
    labels = {glm.name: [contrast.label for contrast in glm.effects] for glm in glms}
    every = [label for own in labels.values() for label in own]
    for name, own in paired.items():
        _check_known("contrast", own, every)
        if name.casefold() in map(str.casefold, every) or not any(set(own) <= set(one) for one in labels.values()):
            raise refusal(f"`paired` {name} has a contrast's name, or terms from different GLMs.", "Correct it.")
    for glm in glms:
        yield from (Subject(glm.name, label, {label: 1.0}) for label in labels[glm.name])
        for name, terms in paired.items():
            if set(terms) <= set(labels[glm.name]):
                _check_units(name, ContrastSum.of(terms, glm.effects), glm)
                yield Subject(glm.name, name, terms)


def _check_units(name: str, summed: ContrastSum, glm: FirstLevel) -> None:
    if glm.task.scale == "z" and summed.inconvertible:
        cause = f"`paired` {name} cannot be put in one unit: {listing(summed.inconvertible)} already mixes several."
        raise refusal(cause, f"Write it over the design's columns, under [glm.{glm.name}.contrasts].")


def _label(name: str) -> str:
    """`prediction_error_loss` may stand for `predictionErrorLoss`."""
    return label_of(name)


def _check_known(kind: str, names: Iterable[str], known: Sequence[str] | dict) -> None:
    Problems(
        Problem(f"There is no {kind} {name!r}.", suggest(name, known)) for name in names if name not in known
    ).raise_any()
