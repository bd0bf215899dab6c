"""Reading a notebook's papermill parameters as the user meant them.

papermill accepts any name and passes most values as strings. The annotations in the parameters cell say
which names exist and what each should be, so a parameter added to that cell is checked like the rest.
"""

import ast
from collections.abc import Mapping
from typing import Any

import yaml

from noisebound._checks import InputError, one_of

EXAMPLES = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "a name"}


def read(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The declared parameters with their typed values, from a notebook's `globals()`."""
    cells = [cell for cell in namespace.get("In", ()) if "\nprofile: " in f"\n{cell}"]
    if not cells:
        raise InputError("no parameters cell has run: run the notebook from the top, in Jupyter or papermill")
    declared = {
        ast.unparse(line.target): ast.unparse(line.annotation)
        for line in ast.parse(cells[-1]).body
        if isinstance(line, ast.AnnAssign)
    }
    injected = [cell for cell in namespace["In"] if cell.startswith("# Parameters\n")]
    for name in (line.split(" = ")[0] for line in injected[-1].splitlines()[1:] if _starts(line)) if injected else ():
        one_of(name, declared, "parameter")
    return {name: _typed(namespace[name], kind, name) for name, kind in declared.items()}


def _starts(line: str) -> bool:
    return " = " in line and not line[0].isspace()


def _typed(value: Any, kind: str, name: str) -> Any:
    """None stands for the profile's own choice. A single value stands for a list of one."""
    if value is None or value == "null":
        return None
    if not kind.startswith("list["):
        return _scalar(value, kind, name)
    if isinstance(value, str):
        try:
            value = yaml.safe_load(value if value.lstrip().startswith("[") else f"[{value}]")
        except yaml.YAMLError:
            raise InputError(f"parameter {name} must be a list such as '[a, b]', not {value!r}") from None
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    if not items:
        raise InputError(f"parameter {name} is an empty list: give at least one value, or leave it out")
    return list(dict.fromkeys(_scalar(item, kind[5:-1], name) for item in items))


def _scalar(value: Any, kind: str, name: str) -> Any:
    text = str(value).strip().lower()
    try:
        if kind == "bool":
            return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[text]
        if kind == "int" and float(text).is_integer():
            return int(float(text))
        if kind == "float":
            return float(text)
        if kind not in EXAMPLES or (kind == "str" and not isinstance(value, list | dict)):
            return str(value) if kind == "str" and isinstance(value, int | float) else value
    except (KeyError, ValueError):
        pass
    raise InputError(f"parameter {name} must be {EXAMPLES[kind]}, not {value!r}")
