"""What all figures share, whether or not matplotlib draws them."""

import re

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#9aa3ae"
WIDTH = 9.4  # inches
PIXELS_PER_INCH = 100


def spoken(name: str, camel: bool = False) -> str:
    if camel:
        name = re.sub("(?<=[a-z])[A-Z][a-z]*", lambda word: f" {word[0].lower() if word[0][1:] else word[0]}", name)
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def legal_xml(text: str) -> bytes:
    """One control character in a label would make a whole SVG file unreadable."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text).encode()
