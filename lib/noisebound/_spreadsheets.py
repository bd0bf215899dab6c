"""Text for a CSV file that someone will open in a spreadsheet."""

import re

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?", re.ASCII)


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula. A plain number stays a number."""
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula and not NUMBER.fullmatch(text) else text
