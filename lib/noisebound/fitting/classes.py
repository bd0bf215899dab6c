"""From labels as people write them to class numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from noisebound._checks import InputError
from noisebound.fitting.heads import FOLDS
from noisebound.fitting.items import Items, Label
from noisebound.fitting.pictures import check_values


def number(items: Items, merge_labels: bool | None) -> tuple[list[Label], np.ndarray]:
    """The classes in order, and the class of each item that is kept."""
    labels = [items.labels[row] for row in items.kept()]
    spellings = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        spellings[_meaning(label)].append(label)
    if merge_labels is None and (alike := next((group for group in spellings.values() if len(group) > 1), None)):
        raise InputError(
            f"the labels {_listed(alike)} may be one class: set merge_labels to true if so, or to false if not"
        )
    if merge_labels:  # under the commonest spelling
        labels = [spellings[_meaning(label)][0] for label in labels]

    counts, lost = Counter(labels), f". {items.left_out()}" if items.faults else ""
    if len(counts) < 2:
        found = f"every item has the label {labels[0]!r}" if labels else "no item can be used"
        raise InputError(f"{found}: a classifier needs at least two classes{lost}")
    if small := [label for label, count in counts.items() if count < FOLDS]:
        raise InputError(
            f"each class needs {FOLDS} items to be split, and there are fewer of {_listed(small)}: "
            f"add items, or correct or remove those labels{lost}"
        )
    check_values(len(labels), len(counts), "classes")
    classes = sorted(counts, key=lambda label: (isinstance(_meaning(label), str), _meaning(label), str(label)))
    position = {label: k for k, label in enumerate(classes)}
    return classes, np.array([position[label] for label in labels])


def _meaning(label: Label) -> Decimal | str:
    """`Cat` may mean `cat`, and `1.0` or `01` may mean `1`."""
    return Decimal(label) if re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", str(label)) else str(label).casefold()


def _listed(labels: Sequence[Label]) -> str:
    return ", ".join(map(repr, labels[:5])) + (f" and {len(labels) - 5} more" if len(labels) > 5 else "")
