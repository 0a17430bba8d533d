"""The group's report."""

import pandas as pd

from bidsrl.core.records import Note
from bidsrl.outputs.names import Output
from bidsrl.report.flags import Flag, group_flags
from bidsrl.report.look import counted, spoken
from bidsrl.report.methods import Methods
from bidsrl.report.model import ModelPage
from bidsrl.report.regions import add_responses
from bidsrl.report.sample import Counts, as_in_a_paper, exclusion_table, exclusions

SECTIONS = (
    "Sample",
    "Model",
    "Model checks",
    "Model comparison",
    "Symptoms and learning",
    "Brain maps",
    "Regions",
    "Regressions",
    "Robustness",
)


class GroupPage(ModelPage):
    def __init__(self, task: str) -> None:
        super().__init__(*SECTIONS)
        self.task, self.methods = task, Methods()

    def add_sample(self, counts: Counts, characteristics: pd.DataFrame, notes: list[Note]) -> None:
        section = self["Sample"]
        stages = pd.DataFrame(counts.stages.items(), columns=["participants", "n"])
        section.table(stages, "Who was included. Each test gives its own n.")
        if found := exclusions(notes):
            caption = f"Who was left out of what, and why. {Output.EXCLUSIONS.value} has a row for each case."
            section.table(exclusion_table(found), caption)
        else:
            section.text("Nobody was left out of anything.")
        if len(characteristics):
            caption = f"Mean (SD), or count (share of those with a value). {Output.SAMPLE.value} also has the ranges."
            section.table(as_in_a_paper(characteristics), caption)

    def add_regions(self, quality: pd.DataFrame, responses: pd.DataFrame | None) -> None:
        section = self["Regions"]
        for glm, rows in responses.groupby("glm", sort=False) if responses is not None else ():
            add_responses(section, str(glm), rows)
        caption = (
            "Each eigenvariate is taken across participants, over the voxels that have signal in everyone. tSNR and "
            "intensity are the participants' medians."
        )
        shown = quality.drop(columns=["region", "glm", "contrast"]).assign(measure=quality["measure"].map(spoken))
        if shown["defined_by"].any():
            caption += (
                " Those who define a region have no eigenvariate in it. They have a mean, from the others' region, "
            )
            caption += "only if a group mean defines it."
        shown = shown if shown["defined_by"].any() else shown.drop(columns="defined_by")
        section.table(shown.rename(columns=spoken), caption)

    def _add_methods(self) -> None:
        section = self["Methods"]
        section.text(
            f"This describes what ran, for you to check and adapt. It is also in {Output.METHODS.value}, with its "
            f"references in {Output.CITATIONS.value}. The figures of this report are in group/figures."
        )
        for heading, paragraphs in self.methods.parts().items():
            section.heading(heading)
            for paragraph in paragraphs:
                section.text(paragraph)

    def render(self, notes: list[Note], counts: Counts) -> str:
        self._add_methods()
        flags = group_flags(note for note in notes if not note.excluded_from)
        found, left_out = [one for one in exclusions(notes) if not one.by_design], []
        for one in (one for one in found if one.whole):
            who = counted(len(one.people), "participant")
            left_out.append(Flag(f"Left out of {one.scopes[0]}: {who}. {one.reason}", serious=True))
        if people := {person for one in found if not one.whole for person in one.people}:
            text = f"Left out of some maps, runs or tests: {counted(len(people), 'participant')}. See Sample."
            left_out.append(Flag(text))
        failed_fits = sum(flag.serious for flag in flags)
        flags[failed_fits:failed_fits] = left_out
        subtitle = f"Task {self.task}: {counted(counts.analysed, 'participant')}, {counts.scanned:,} with images"
        return self.html("Group report", subtitle, flags)
