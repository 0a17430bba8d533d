"""The BIDS filter file, in fMRIPrep's format. It chooses among images, and never among anyone's behaviour."""

from dataclasses import dataclass, field
from pathlib import Path

from bids.layout import Config

from bidsrl.core.problems import Exit, InputError, refusal, suggest
from bidsrl.inputs.inheritance import entities
from bidsrl.inputs.text import read_json

OTHER_QUERIES = ("t1w", "t2w", "flair", "fmap", "sbref", "roi", "pet", "dwi")
FIXED = ("datatype", "suffix", "extension")  # always those of a preprocessed functional image
SHORT = {"subject": "sub", "session": "ses", "acquisition": "acq", "ceagent": "ce", "reconstruction": "rec"} | {
    "direction": "dir",
    "resolution": "res",
}
ANY = "*"


@dataclass(frozen=True)
class Filter:
    file: Path | None = None
    allowed: dict[str, set[str | None]] = field(default_factory=dict)  # by entity; None allows its absence

    def keeps(self, name: str, whole: bool = True) -> bool:
        """A name that is not `whole` is a run's, whose image may have further entities."""
        found = entities(name)
        return all(
            found.get(key) in labels or (ANY in labels if key in found else not whole)
            for key, labels in self.allowed.items()
        )

    def matches_nothing(self) -> InputError:
        remedy = 'Give labels as they are in the file names, without the entity: "01" for ses-01.'
        return refusal("It keeps no image of the task.", remedy, self.file, code=Exit.NOTHING_MATCHED)


def read_filter(file: Path | None) -> Filter:
    if file is None:
        return Filter()
    queries, example = read_json(file), 'Write it like {"bold": {"session": "1", "run": [1, 2]}}.'
    if unknown := sorted(set(queries).difference(["bold", *OTHER_QUERIES])):
        raise refusal(f"It has the query {unknown[0]!r}.", example, file)
    if not isinstance(query := queries.get("bold", {}), dict):
        raise refusal("Its `bold` query is not a JSON object.", example, file)
    known, allowed = [*Config.load("bids").entities, *SHORT, *SHORT.values(), "res", "cohort", "desc"], {}
    for key, given in query.items():
        if key not in known:
            raise refusal(f"There is no entity {key!r}.", suggest(key, known), file)
        labels = given if isinstance(given, list) else [given]
        if not all(label is None or type(label) in (str, int) for label in labels):
            raise refusal(f"Its {key} is not a label, a list of them, null or {ANY!r}.", example, file)
        if key not in FIXED:
            allowed[SHORT.get(key) or key] = {_label(key, label) for label in labels}
    return Filter(file, allowed)


def _label(key: str, given: str | int | None) -> str | None:
    text = str(given)
    return None if given is None else (text.lstrip("0") or "0") if key == "run" else text
