"""The methods text. Whatever runs adds its sentences, so that only what was used is described and cited."""

from collections.abc import Iterable, Mapping

from bidsrl.report.references import Reference

HEADINGS = (
    "Participants",
    "Learning model",
    "Model comparison and checks",
    "Symptoms and learning",
    "First-level analysis",
    "Group maps",
    "Regions",
    "Measures",
    "Regressions",
    "Robustness",
    "Software",
)


class Methods:
    def __init__(self) -> None:
        self.paragraphs: dict[str, list[list[str]]] = {heading: [[]] for heading in HEADINGS}
        self.cited: set[Reference] = set()

    def say(self, heading: str, sentence: str, *references: Reference) -> None:
        """The citations go before the sentence's full stop."""
        self.cited.update(references)
        words = " ".join(sentence.split())
        citations = f" ({'; '.join(one.citation for one in references)})" if references else ""
        self.paragraphs.setdefault(heading, [[]])[-1].append(f"{words.removesuffix('.')}{citations}.")

    def new_paragraph(self, heading: str) -> None:
        self.paragraphs[heading].append([])

    @property
    def references(self) -> list[Reference]:
        return sorted(self.cited, key=lambda one: one.key)

    def parts(self) -> dict[str, list[str]]:
        """The paragraphs under each heading."""
        parts = {heading: [" ".join(one) for one in own if one] for heading, own in self.paragraphs.items()}
        return {
            heading: own for heading, own in (parts | {"References": list(map(str, self.references))}).items() if own
        }

    def text(self) -> str:
        return "\n\n".join(line for heading, own in self.parts().items() for line in (heading, *own)) + "\n"

    def bibtex(self) -> str:
        return "\n".join(one.bibtex for one in self.references)


def series(items: Iterable[object]) -> str:
    """a, b and c"""
    *first, last = [*map(str, items)] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def extent(values: Iterable[float]) -> str:
    """One number, or the least to the greatest."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:,g}" for value in (ordered[0], ordered[-1]))).replace("-", "−")


def held_at(value: float | Mapping[str, float]) -> str:
    """A fixed parameter's value, or its value in each condition."""
    if isinstance(value, Mapping):
        return series(f"{own:.3g} ({condition})" for condition, own in value.items())
    return f"{value:g}"
