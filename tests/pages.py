"""Running a chapter's text as a script, to see what its page would show."""

import builtins
from unittest.mock import patch

import matplotlib.pyplot as plt

from noisebound.study import script


def run(text, **parameters):
    """The chapter's globals, and the Markdown of all that it showed. Figures are laid out small, and then dropped."""
    namespace, shown, save = {}, [], plt.Figure.savefig
    small = patch.object(plt.Figure, "savefig", lambda self, file, **_: save(self, file, format="png", dpi=10))
    display = patch.object(builtins, "display", lambda *outputs: shown.extend(outputs), create=True)
    with small, display, patch.object(plt.Figure, "get_layout_engine", lambda self: None):
        list(script.cells(text, parameters, namespace))
    return namespace, "\n\n".join(output.details.get("caption") or output.markdown for output in shown)
