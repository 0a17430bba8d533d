"""Names made from users' labels."""

import re


def words(*parts: str | None) -> list[str]:
    return [word for part in parts if part for word in re.findall(r"[A-Za-z0-9]+", _spell_signs(part))]


def _spell_signs(label: str) -> str:
    """Keep CS+ apart from CS-, and 1 from -1."""
    return re.sub(r"^-|-$", " minus ", label).replace("+", " plus ")


def camel_case(*parts: str | None) -> str:
    """A label that BIDS allows in a file name."""
    first, *rest = words(*parts)
    return first + "".join(word[0].upper() + word[1:] for word in rest)


def snake_case(*parts: str | None) -> str:
    """A column name that a formula can use."""
    return "_".join(words(*parts))
