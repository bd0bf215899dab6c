"""A Sphinx extension that replaces `<!-- api -->` with every name in `noisebound.__all__` and in its layers' own.

Docstrings are Markdown, in which a paragraph that starts with `>>>` is code.
"""

import inspect
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

import noisebound

MARK = "<!-- api -->"


def public(module: ModuleType = noisebound) -> Iterator[tuple[str, Any]]:
    """The full name and value of all that a module exports: its own names first, then each submodule and its names."""
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    for name in sorted(values, key=lambda name: inspect.ismodule(values[name])):
        yield f"{module.__name__}.{name}", values[name]
        if inspect.ismodule(values[name]):
            yield from public(values[name])


def _prose(value: Any) -> str:
    if isinstance(value, Collection):  # a constant has no docstring, so its names speak for it
        return f"The built-in names: {', '.join(f'`{name}`' for name in value)}."
    return re.sub(r"^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", inspect.getdoc(value) or "", flags=re.MULTILINE)


def _signature(value: Any) -> str:
    """Without annotations, which hide the names and would link to the documentation of other packages."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def _members(owner: type) -> Iterator[str]:
    """Those with a docstring of their own: an override without one does what its parent says."""
    for name, member in vars(owner).items():
        if not name.startswith("_") and member.__doc__:
            if isinstance(member, property | cached_property):
                yield f"~~~~{{py:property}} {name}\n{_prose(member)}\n~~~~"
            elif inspect.isroutine(bound := getattr(owner, name)):
                yield f"~~~~{{py:method}} {name}{_signature(bound)}\n{_prose(bound)}\n~~~~"


def _entry(path: str, value: Any) -> str:
    if inspect.ismodule(value):
        return f"## {path}\n\n{_prose(value)}"
    module, name = path.rsplit(".", 1)
    kind = "class" if inspect.isclass(value) else "function" if callable(value) else "data"
    head = f"{{py:{kind}}} {name}{_signature(value) if callable(value) else ''}\n:module: {module}"
    return "\n\n".join([f"~~~~~{head}", _prose(value), *(_members(value) if kind == "class" else ()), "~~~~~"])


def _read(app: Any, docname: str, source: list[str]) -> None:
    if str(app.env.doc2path(docname)).endswith(".md") and MARK in source[0]:
        source[0] = source[0].replace(MARK, "\n\n".join(_entry(*found) for found in public()))


def setup(app: Any) -> dict[str, bool]:
    app.connect("source-read", _read)
    return {"parallel_read_safe": True}
