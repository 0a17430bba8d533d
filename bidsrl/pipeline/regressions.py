"""Step: the study file's regressions."""

import re

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bidsrl.core.algebra import HIGH_VIF
from bidsrl.core.fit import Fit
from bidsrl.core.problems import Problems, listing
from bidsrl.core.records import Note
from bidsrl.outputs.glossary.regressions import COLUMNS
from bidsrl.outputs.names import Output
from bidsrl.outputs.step import Step
from bidsrl.pipeline.built_in_regressions import check_times
from bidsrl.pipeline.group_regions import region_columns
from bidsrl.pipeline.measures import column_names
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import Plan
from bidsrl.pipeline.region_regressions import qualified
from bidsrl.pipeline.region_rows import RegionRows
from bidsrl.pipeline.regression_circularity import why_untestable
from bidsrl.pipeline.regression_parameters import split_variables, unmixed_table
from bidsrl.pipeline.regression_plan import Entry, Member, plan_regressions
from bidsrl.pipeline.regression_rows import checked_models, dropped_rows, in_subset
from bidsrl.pipeline.regression_runs import Results, run_member
from bidsrl.pipeline.regression_tables import SUMMARIES, Tables
from bidsrl.pipeline.trial_history import unlagged
from bidsrl.regression.correction import LOWER_ENDS, P_VALUES, UPPER_ENDS, correct
from bidsrl.regression.formula import TRANSFORMS, term_name
from bidsrl.regression.matrix import INTERCEPT
from bidsrl.regression.specification import CLASSICAL, Specification, without_slopes
from bidsrl.report.finding import MEMBERS_DRAWN
from bidsrl.report.page import Page
from bidsrl.report.regressions import TESTED, Finding, add_regressions

EVIDENCE = [*P_VALUES, *LOWER_ENDS, *UPPER_ENDS, "se", "statistic", "F"]


def check_regressions(plan: Plan, known: pd.DataFrame, coming: list[str]) -> None:
    """`known` are the measures that need no fit. `coming` names the rest, for which arbitrary numbers stand in."""
    random, signals = np.random.default_rng(0), list(plan.behaviour.model.signals)
    arbitrary = {name: random.random(len(plan.participants)) for name in coming}
    measures = pd.DataFrame(dict(known.loc[plan.participants].items()) | arbitrary, index=plan.participants)
    stand_ins = pd.DataFrame(random.random((len(plan.behaviour.trials), len(signals))), columns=signals)
    tables = Tables(plan, measures, stand_ins.set_axis(plan.behaviour.trials.index), region_columns(plan))
    unknown, problems = {*coming, *SUMMARIES, *signals} - {"outcome"}, Problems()
    for entry in plan_regressions(plan.study.regressions):
        for member in entry.members:
            with problems.collect(context=f"Regression {entry.name}: "):
                table = tables.get(member.settings.table, member.columns)
                check_times(member.settings, table)
                if member.subset and unknown.intersection(tables.with_sessions(map(unlagged, member.subset.columns))):
                    member.subset.selects(table.reset_index(drop=True))  # which rows it leaves is not known yet
                else:
                    checked_models(member, in_subset(member, table))
    problems.raise_any()


def run_regressions(
    plan: Plan, fit: Fit, measures: pd.DataFrame, region_columns: pd.DataFrame, terms: ParameterTerms
) -> tuple[list[Finding], list[Note]]:
    """`region_columns` gives the `region`, `glm`, `contrast`, `signal` and `condition` of each region's `measure`."""
    tables = Tables(plan, measures, fit.signals, region_columns)
    problems, findings, notes = Problems(), [], list[Note]()
    with threadpool_limits(1):  # so that no sum's order depends on the machine's cores
        for entry in plan_regressions(plan.study.regressions):
            parts, columns, models = [], [], dict[str, Specification]()
            for member in entry.members:
                with problems.collect(plan.study_file, f"Regression {member.name}: "):
                    results, model, used = _run(entry.name, member, tables, fit, terms, notes)
                    parts.append(results)
                    columns += used
                    models |= {member.name: model} if len(models) < MEMBERS_DRAWN else {}
            if not problems:
                reliability = terms.reliability(column for member in entry.members for column in member.modelled)
                stacked = as_family(entry, parts)
                findings.append(Finding(entry.name, entry.settings, stacked, models, columns, reliability=reliability))
                notes += _cautions(findings[-1])
    problems.raise_any()
    return findings, list(dict.fromkeys([*tables.notes, *notes]))


def _run(
    name: str, member: Member, tables: Tables, fit: Fit, terms: ParameterTerms, notes: list[Note]
) -> tuple[Results, Specification, list[str]]:
    """Its results, its model, and the columns that it rests on."""
    table = tables.get(member.settings.table, member.columns)
    check_times(member.settings, table)
    regions = RegionRows.of(tables)
    # A subset on a parameter means its estimate.
    unmixed = unmixed_table(member, tables, terms) if terms.among(member.modelled) else None
    rows = regions.in_one_unit(member, in_subset(member, table, unmixed))
    needed = _needed(member, tables, fit)
    usable = rows.dropna(subset=needed) if member.settings.imputations else rows
    models = checked_models(member, usable)
    results, own_notes = run_member(member, usable, models, tables.plan.options.random_seed)
    if Output.REGRESSIONS in results:
        results[Output.REGRESSIONS] = terms.widen(results[Output.REGRESSIONS], split_variables(member, terms)[0])
    results[Output.REGRESSION_FITS]["outside_subset"] = len(table) - len(rows)
    results[Output.REGRESSION_FITS]["incomplete"] = len(rows) - len(models[0].outcome)
    notes += dropped_rows(name, member, needed, table, rows, tables.measures.index) + own_notes
    if level := models[0].modelled_level:
        for output in (Output.REGRESSION_FITS, Output.REGRESSIONS):
            results[output] = results[output].assign(modelled_level=level)
        notes.append(Note(f"Regression {name} models the log odds that {models[0].outcome.name} is {level!r}."))
    results, region_notes = qualified(member, usable, models[0], results, regions, tables.plan.options.random_seed)
    notes += region_notes
    if reason := why_untestable(tables, terms, member, usable):
        results = {output: _without_evidence(table) for output, table in results.items()}
        notes.append(Note(f"Regression {name} has no p-values: {reason}."))
    return results, models[0], tables.behind(member, rows)


def _needed(member: Member, tables: Tables, fit: Fit) -> list[str]:
    """The columns that a row must have. Someone who lacks a parameter or a region's value was excluded from it."""
    if not member.settings.imputations:
        return member.modelled
    in_regions = [name + end for name in tables.region_columns["measure"] for end in SUMMARIES.values()]
    never = {member.formulas[0].outcome.column, *column_names(fit.parameters), *in_regions, *SUMMARIES}
    return [name for name in member.modelled if never.intersection(tables.with_sessions([name]))]


def _without_evidence(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**dict.fromkeys(table.columns.intersection(EVIDENCE), np.nan))


def as_family(entry: Entry, parts: list[Results]) -> Results:
    """The members' tables, stacked. Each test is corrected together with the same test in the other members."""
    stacked = {}
    for output in dict.fromkeys(output for part in parts for output in part):
        own = [(member, part[output]) for member, part in zip(entry.members, parts, strict=True) if output in part]
        table = pd.concat([table.assign(regression=member.name) for member, table in own], ignore_index=True)
        if label := TESTED.get(output):
            tests = [_template(text, member) for member, rows in own for text in rows[label]]
            table["test"] = tests if label in ("term", "rival") else table[label]
            size, method = len(entry.members), entry.settings.correction
            corrected = table.groupby("test")["p"].transform(lambda p, *how: correct(p.to_numpy(), *how), size, method)
            table["p_family"] = corrected if size > 1 else np.nan
        stacked[output] = table
    return stacked


def _template(text: str, member: Member) -> str:
    """A term or a rival as the entry wrote it. A factor's level follows its name, so the longest name is the one."""
    written = {name: name for name in (INTERCEPT, *TRANSFORMS, *member.modelled)} | member.written
    names = "|".join(map(re.escape, sorted(written, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{names})", lambda name: written[name[0]], text.replace("`", ""))


def _cautions(finding: Finding) -> list[Note]:
    texts, fits = [], finding.tables[Output.REGRESSION_FITS]
    terms, formula = finding.tables.get(Output.REGRESSIONS), finding.model.formula
    # The dummy columns of a factorial design always have a high VIF, and its tests do not suffer from that.
    factorial = formula.random and len(formula.terms[-1]) > 1
    if terms is not None and not factorial and len(high := terms.loc[terms["vif"] > HIGH_VIF, "term"].unique()):
        texts.append(f"VIF is above {HIGH_VIF} for {listing(high)}.")
    if "singular" in fits and (singular := fits["singular"].eq(True).sum()):
        which = f"{singular} of its {len(fits)} fits are" if len(fits) > 1 else "the fit is"
        texts.append(f"{which} singular: a random effect has no variance of its own.")
    if terms is not None and len(alone := terms.loc[terms["se"].isna() & terms["df"].isna(), "term"].unique()):
        texts.append(f"there is no test of {listing(alone)}: one participant alone decides the estimate.")
    if finding.settings.errors == CLASSICAL and (lacking := without_slopes(finding.model)):
        texts.append(
            f"with classical errors and no random slope, the p-values of {listing(map(term_name, lacking))} are too "
            "small wherever people differ in these effects."
        )
    return [Note(f"Regression {finding.name}: {text}") for text in texts]


def write_regressions(plan: Plan, findings: list[Finding], step: Step, page: Page) -> None:
    for output, columns in COLUMNS.items():
        if own := [finding for finding in findings if output in finding.tables]:
            table = pd.concat([finding.tables[output] for finding in own], ignore_index=True)
            settings = {finding.name: finding.settings.model_dump(exclude_defaults=True) for finding in own}
            step.table(output, table.reindex(columns=list(columns)), about={"Regressions": settings})
    if findings:
        add_regressions(page["Regressions"], findings)
