"""The library's own text as it was when Python imported it, and a hash of code that ignores its layout."""

import ast
import hashlib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
UNREAD = ("annotation", "returns", "type_comment", "kind", "ctx")


def read() -> dict[str, bytes]:
    """Each module's text on disk now, under a name such as "losses/batch"."""
    return {
        path.relative_to(PACKAGE).with_suffix("").as_posix(): path.read_bytes() for path in PACKAGE.rglob("[!.]*.py")
    }


IMPORTED = read()


def digest(node: Any) -> str:
    """The same on every version of Python, and for any comments, docstrings, annotations and line breaks."""
    return hashlib.sha256(ascii(_plain(node)).encode()).hexdigest()[:12]


def _plain(node: Any) -> Any:
    if isinstance(node, list):
        return [_plain(item) for item in node if not (type(item) is ast.Expr and type(item.value) is ast.Constant)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in UNREAD and value not in (None, [])]
    return type(node).__name__, sorted((name, _plain(value)) for name, value in fields)
