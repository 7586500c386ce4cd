"""Settle a file's columns, and stop or warn where their roles are in doubt."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from howsure.evals.data.files.entries import Entry
from howsure.evals.data.files.exports import is_labelled, is_verdict, lacks_gold
from howsure.evals.data.files.headers import CLAIMS, HINTS, MACHINE, RETRIEVED, TRUTH, fold, words
from howsure.evals.data.files.roles import Roles
from howsure.evals.data.files.tables import is_blank
from howsure.evals.data.files.verdicts import verdict_column

Found = Mapping[str, Sequence[str]]

_OFTEN = 0.3
"""The share of rows in which two columns agree if both answer the questions."""

_log = logging.getLogger("howsure")


def settle(
    roles: Roles, entries: Callable[[], Iterable[Entry]], *, needs_gold: bool
) -> tuple[dict[str, list[str]], str]:
    """Return each role's columns, and the same in words.

    Raises:
        ValueError: If a column is missing, or the gold is in doubt.
    """
    seen: dict[str, bool] = {}
    for entry in entries():
        seen |= {header: seen.get(header) or not is_blank(cell) for header, cell in entry.items()}
    headers, filled = list(seen), [header for header in seen if seen[header]]
    if needs_gold and "correct" not in roles.named:
        plain = roles.assign(headers, filled, needs_gold=False)
        if header := verdict_column(plain, filled, entries()):
            roles = Roles({**roles.named, "correct": header})
    found = roles.assign(headers, filled, needs_gold=needs_gold)
    if found["presumed"]:
        _check_gold(found, headers, entries())
    open_roles = [role for role in HINTS if role != "gold" or (needs_gold and not found["correct"])]
    _warn_of_unused(found, filled, [role for role in open_roles if role not in roles.named])
    if needs_gold and is_verdict(entry):
        _log.warning(
            "an inbox's verdicts are no random sample of the traffic: reviews are the unsure "
            "answers, and audits the accepted ones"
        )
    if needs_gold and is_labelled(entry) and (lacking := sum(map(lacks_gold, entries()))):
        _log.warning(
            "%d rows were labelled with no right answer, so any answer to them counts as wrong; "
            "howsure label --reuse asks about new answers",
            lacking,
        )
    return found, _describe(found, headers)


def _describe(found: Found, headers: Sequence[str]) -> str:
    """Return a line that says which columns are used for what."""
    uses = {role: own for role, own in found.items() if role != "presumed"}
    uses["not used"] = _unused(found, headers)
    return "; ".join(f"{role}: {_listed(own):.300}" for role, own in uses.items() if own)


def _check_gold(found: Found, headers: Sequence[str], entries: Iterable[Entry]) -> None:
    """Refuse a presumed gold that may be the model's answer, or a verdict on that."""
    gold, *others = found["presumed"]
    rest = [h for h in _unused(found, headers) if not MACHINE & set(words(h))]
    rivals = [header for header in others if fold(header) != fold(gold)]
    if fold(gold) == "answer":
        rivals += [*found["answer"], *(h for h in found["context"] if fold(h) in RETRIEVED)]
        rivals += [h for h in rest if words(h)[-1] in CLAIMS or _says_true(h)] or _echoes(
            gold, rest, entries
        )
    else:
        rivals += [h for h in rest if _says_true(h)]
        rivals += found["answer"] if fold(gold) in ("label", "labels") else []
    if rivals:
        raise ValueError(
            f"beside {_listed(rivals)}, the column {gold!r} may not be the gold; "
            "name the column of right answers with --gold-column, or one that says whether "
            "each answer is right with --correct-column"
        )


def _warn_of_unused(found: Found, filled: Sequence[str], roles: Collection[str]) -> None:
    """Warn of the columns that are left out, though they might play one of the roles."""
    unused = _unused(found, filled)
    for role in roles:
        # Where the role is filled, a header such as context_recall is about that column.
        telling = slice(-1 if found[role] else 0, None)
        if alike := [header for header in unused if HINTS[role] & set(words(header)[telling])]:
            message = "not used: %s. If the %s is there, name its column with --%s-column"
            _log.warning(message, _listed(alike), role, role)
    # No list of words knows every header, in every language.
    if unused and (gold := found["presumed"]) and words(gold[0])[-1] in HINTS["answer"]:
        _log.warning(
            "%r is taken for the gold, and not %.300s. If it holds a model's own answers, "
            "name the gold with --gold-column",
            gold[0],
            _listed(unused),
        )


def _says_true(header: str) -> bool:
    """Tell correct_option from topic, and from gold_passage."""
    return bool(TRUTH & set(words(header))) and words(header)[-1] not in HINTS["context"]


def _echoes(gold: str, headers: Sequence[str], entries: Iterable[Entry]) -> list[str]:
    """Return the columns that often, but not always, hold the same as the presumed gold."""
    same, given = Counter[str](), Counter[str]()
    for entry in entries if headers else ():
        for header in (header for header in headers if not is_blank(entry.get(header))):
            given[header] += 1
            same[header] += fold(entry[header]) == fold(entry.get(gold))
    return [header for header, count in given.items() if _OFTEN * count <= same[header] < count]


def _unused(found: Found, headers: Sequence[str]) -> list[str]:
    used = {header for own in found.values() for header in own}
    return [header for header in headers if header not in used]


def _listed(headers: Iterable[str]) -> str:
    return ", ".join(map(repr, headers))
