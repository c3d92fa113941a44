"""Labels as people type them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable


def folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def respelt(labels: Iterable[str]) -> list[str]:
    """Each in the commonest of the spellings that fold alike."""
    labels, best = list(labels), dict[str, str]()
    usual = {label: best.setdefault(folded(label), label) for label, _ in Counter(labels).most_common()}
    return [usual[label] for label in labels]
