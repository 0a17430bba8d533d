"""The group's report."""

import pandas as pd

from bidsrl.core.records import Note, summarise
from bidsrl.report.model import ModelPage
from bidsrl.report.regions import add_responses


class GroupPage(ModelPage):
    def __init__(self, task: str) -> None:
        super().__init__()
        self.task = task

    def add_regions(self, quality: pd.DataFrame, responses: pd.DataFrame | None) -> None:
        section = self["Regions"]
        caption = (
            "Each eigenvariate is taken across participants, over the voxels that have signal in everyone. tSNR and "
            "intensity are the participants' medians."
        )
        shown = quality.drop(columns=["region", "glm", "contrast"])
        if shown["defined_by"].any():
            caption += " Those whose values define a region have no eigenvariate, and a mean from the others' region."
        shown = shown if shown["defined_by"].any() else shown.drop(columns="defined_by")
        section.table(shown.rename(columns=lambda name: name.replace("_", " ")), caption)
        for glm, rows in responses.groupby("glm", sort=False) if responses is not None else ():
            add_responses(section, str(glm), rows)

    def render(self, notes: list[Note], participants: int, scanned: int) -> str:
        if excluded := [note for note in notes if note.excluded_from]:
            rows = [(note.participant, note.excluded_from, note.text) for note in excluded]
            table = pd.DataFrame(rows, columns=["participant", "left out of", "reason"])
            self["Exclusions"].table(table, "As in group/exclusions.tsv.")
        flagged = sorted((note for note in notes if not note.excluded_from), key=lambda note: bool(note.participant))
        flags = summarise(flagged)
        if people := {note.participant for note in excluded}:
            flags.insert(0, f"{len(people)} participant(s) were left out of all or part of it: see Exclusions.")
        return self.html("Group report", f"Task {self.task}: {participants} participants, {scanned} with images", flags)
