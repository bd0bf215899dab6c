"""A Sphinx extension that writes each of the book's tables as a CSV file, and links to it from below the table."""

import csv
import html
from pathlib import Path, PurePosixPath
from typing import Any

from docutils import nodes
from sphinx.util.osutil import relative_uri

from noisebound._spreadsheets import NUMBER, spreadsheet_text


def _text(cell: nodes.Element) -> str:
    """What the page shows, less its typography: a number gets a minus sign that spreadsheets can read."""
    parts = (part.astext() for part in cell.findall(nodes.Text) if not isinstance(part.parent, nodes.raw))
    text = "".join(parts).replace("\u00a0", " ")
    return spreadsheet_text(plain if NUMBER.fullmatch(plain := text.replace("−", "-")) else text)


def _write(app: Any, doctree: nodes.document, docname: str) -> None:
    if app.builder.format != "html":
        return
    for number, table in enumerate(list(doctree.findall(nodes.table)), 1):
        name = nodes.make_id(table["names"][0]) if table["names"] else number
        place = f"_tables/{PurePosixPath(docname).name}-{name}.csv"
        path = Path(app.outdir, place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel garbles ± and η
            csv.writer(file).writerows(map(_text, row.children) for row in table.findall(nodes.row))
        address = html.escape(relative_uri(app.builder.get_target_uri(docname), place))
        link = f'<p class="csv"><a href="{address}" download>Download as CSV</a></p>'
        table.parent.insert(table.parent.index(table) + 1, nodes.raw("", link, format="html"))


def setup(app: Any) -> dict[str, bool]:
    app.connect("doctree-resolved", _write)
    return {"parallel_read_safe": True}
