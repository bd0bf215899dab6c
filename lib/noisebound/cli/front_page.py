"""What the front page gathers from the executed chapters when the book is rendered."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

OUTCOMES = ("holds", "inconclusive", "does not hold here")


def _chapters(root: Path) -> dict[str, dict[str, Any]]:
    """The executed notebooks, in the order of the table of contents."""
    parts = yaml.safe_load((root / "_toc.yml").read_text("utf-8"))["parts"]
    paths = [root / f"{chapter['file']}.ipynb" for part in parts for chapter in part["chapters"]]
    return {path.name: json.loads(path.read_bytes()) for path in paths if path.exists()}


def _outputs(notebook: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    found = [output for cell in notebook["cells"] for output in cell.get("outputs", ())]
    return [(o["metadata"]["noisebound"], o["data"]) for o in found if "noisebound" in o.get("metadata", {})]


def _scoreboard(chapters: dict[str, dict[str, Any]]) -> str:
    counts, lists = [f"| chapter | {' | '.join(OUTCOMES)} |", "|:--|--:|--:|--:|"], []
    for file, notebook in chapters.items():
        verdicts = [verdict for about, _ in _outputs(notebook) for verdict in about.get("verdicts", ())]
        if verdicts:
            title = "".join(notebook["cells"][0]["source"]).splitlines()[0].lstrip("# ")
            tally = Counter(verdict["outcome"] for verdict in verdicts)
            counts.append(f"| [{title}](chapters/{file}#verdicts) | {' | '.join(str(tally[o]) for o in OUTCOMES)} |")
            rows = [f"- **{v['outcome'].capitalize()}.** {v['claim']} ({v['source']})" for v in verdicts]
            lists.append("\n".join([f"~~~~{{dropdown}} {title}", *rows, "~~~~"]))
    return "\n\n".join(["\n".join(counts), *lists])


def filled(page: str, root: Path) -> str:
    """Replace `<!-- scoreboard -->` and `<!-- figure: NAME -->`, and say so where a figure or table was not made."""
    chapters = _chapters(root)
    named = {
        about["name"]: (about, data) for n in chapters.values() for about, data in _outputs(n) if about.get("name")
    }

    def figure(match: re.Match[str]) -> str:
        if match[1] not in named:
            return ""
        about, data = named[match[1]]
        picture = "data:image/png;base64," + "".join(data["image/png"]).strip()
        return f"![{about['alt']}]({picture})\n\n{{numref}}`{match[1]}`: {about['caption']}"

    page = re.sub(r"\{numref\}`(.*?)`", lambda m: m[0] if m[1] in named else "not run under these settings", page)
    return re.sub(r"<!-- figure: (\S+) -->", figure, page).replace("<!-- scoreboard -->", _scoreboard(chapters))
