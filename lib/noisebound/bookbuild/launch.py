"""What a fork on GitHub needs in order to run on Colab and Binder."""

import re
from typing import Any

from noisebound._checks import InputError
from noisebound.bookbuild.conversion import code

FOLDER = "launch"  # the theme's buttons open FOLDER/book/chapters/NAME.ipynb
INSTALL = """\
# Installs noisebound where it is missing, as on Colab.
import subprocess
import sys
from importlib.util import find_spec

if find_spec("noisebound") is None:
    package = {package!r}
    subprocess.run([sys.executable, "-m", "pip", "install", package], check=True)"""


def address(repository: str | None) -> str | None:
    """The fork's address in one form. No character that it admits is special to Python, a shell or HTML."""
    if repository is None:
        return None
    found = re.fullmatch(r"(https://github\.com/[\w-]+/(?!\.+(?:/|$))[\w.-]+?)(?:\.git)?/?", repository, re.ASCII)
    if not found:
        raise InputError("--repository is not the address of a fork on GitHub: write https://github.com/OWNER/NAME")
    return found[1]


def install(repository: str | None) -> list[dict[str, Any]]:
    """The cell that installs the library from the fork, if there is one."""
    if not repository:
        return []
    source = INSTALL.format(package=f"noisebound[fit] @ git+{repository}.git")
    return [code(source)]


def with_buttons(config: dict[str, Any], repository: str, colab: bool) -> dict[str, Any]:
    """Binder installs the fork from its environment.yml. Colab opens one file, so it needs the copies in FOLDER."""
    buttons = {"binderhub_url": "https://mybinder.org", "notebook_interface": "jupyterlab"}
    return config | {
        "repository": {"url": repository, "branch": "HEAD", "path_to_book": FOLDER if colab else ""},
        "launch_buttons": (config.get("launch_buttons") or {})
        | buttons
        | {"colab_url": "https://colab.research.google.com" if colab else ""},
    }
