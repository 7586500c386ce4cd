"""A check on a judge who calls two answers the same. It knows no word of any language."""

from operator import eq

from howsure.parsers.text.normalise import words

SHORT = 12  # words
_LEAST_SHARED = 0.4  # of the shorter answer's words; see benchmarks/free_text.py


def resemble(one: str, other: str, question: str) -> bool:
    """Say whether two answers could be one answer with words added or dropped.

    "King James I" resembles "The ruler was James I", but not "King Charles I".
    """
    ones, others = words(one), words(other)
    return (
        not _is_swapped(ones, others)
        and figures_fit(one, other)
        and _share_words(set(ones), set(others), set(words(question)))
    )


def _is_swapped(ones: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """Say whether two terse answers have one frame, with other words in some of its places."""
    is_terse = len(ones) == len(others) <= SHORT // 2
    return is_terse and ones != others and any(map(eq, ones, others))


def figures_fit(one: str, other: str) -> bool:
    """Say whether all the figures of one answer are in the other, in the same order."""
    figures = ([word for word in words(text) if word[-1].isdigit()] for text in (one, other))
    fewer, more = sorted(figures, key=len)
    remaining = iter(more)
    return all(figure in remaining for figure in fewer)


def _share_words(ones: set[str], others: set[str], asked: set[str]) -> bool:
    """Words of the question count only for an answer that has no others."""
    if ones - asked and others - asked:
        ones, others = ones - asked, others - asked
    return len(ones & others) >= _LEAST_SHARED * max(1, min(len(ones), len(others)))
