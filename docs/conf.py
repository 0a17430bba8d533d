"""Sphinx's settings. The pages are plain Markdown, which a code host can show; what Sphinx needs is added here."""

import re

from sphinx.application import Sphinx

from bidsrl import __version__

project = "bidsrl"
author = "The bidsrl developers"
release = __version__

extensions = ["myst_parser"]
myst_heading_anchors = 3
smartquotes = False  # it would turn an option's -- into a dash

html_theme = "furo"
html_title = f"bidsrl {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]


def adapt(app: Sphinx, page: str, source: list[str]) -> None:
    """Links to the repository's other files become downloads, and the index's tables the table of contents."""
    source[0] = source[0].replace("](../", "](path:../")
    if page == "index":
        for part in source[0].split("\n## ")[1:]:
            pages = "\n".join(re.findall(r"^\| \[.+?\]\(([\w-]+)\.md\)", part, re.MULTILINE))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {part.splitlines()[0]}\n\n{pages}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", adapt)
