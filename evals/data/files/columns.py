"""Work out which of a file's columns plays which part, and stop or warn where that is in doubt."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from string import ascii_lowercase

from howsure._model.chain.inspect import Signature
from howsure.evals.data.files.cells import Entry, as_verdict, is_blank
from howsure.evals.data.files.exports import (
    GROUPS,
    as_messages,
    is_labelled,
    is_verdict,
    lacks_gold,
)

Found = Mapping[str, Sequence[str]]
"""The columns of each role."""

NAMES = {
    "question": (
        *("question", "questions", "questiontext", "prompt", "query", "input", "userinput"),
        "messages",
    ),
    "system": ("systemprompt", "systemmessage"),
    "choices": ("choices", "options"),
    "answer_type": ("answertype",),
    "context": ("retrievedcontexts", "retrievalcontext", "context", "contexts", "passage"),
    "answer": ("answer", "response", "actualoutput", "provideroutput"),
    "gold": (
        *("gold", "goldanswer", "goldlabel", "groundtruth", "correctanswer"),
        *("expected", "expectedanswer", "referenceanswer", "answerkey"),
        *("groundtruths", "expectedoutput", "ideal", "referenceoutputs", "revieweranswer"),
    ),
    "correct": (),  # a header alone does not tell it from the gold
    "id": ("id",),
    "tools": ("tools",),
    "gated": ("gated",),
}
"""The folded headers that settle a role, the most fitting first."""

_PERHAPS_GOLD = ("answers", "label", "labels", "target", "reference")
_RETRIEVED = ("contexts", "retrievedcontexts", "retrievalcontext")
"""Beside these, as in Ragas, `answer` is what the application said."""

# Words in a header that raise a doubt and settle nothing. They are singular.
_TRUTH = {"gold", "golden", "truth", "gt", "true", "correct", "corrected", "expected", "ideal"}
_MACHINE = {"prediction", "predicted", "pred", "generated", "generation", "llm"}
_REPLY = {"answer", "response", "output", "reply", "completion", "actual"}
_KEY = {"reference", "target", "label", "correction", "human"}
_CONTESTING = _REPLY | _KEY | {"confidence", "verdict", "rating", "passed"}
"""Last words of the headers that hold another answer, or a judgement of one."""

_HINTS = {
    "system": {"system"},
    "context": {"context", "passage", "document", "doc", "source", "chunk", "evidence", "article"}
    | {"paragraph", "snippet", "retrieved", "instruction", "input", "prompt"},
    "answer": _REPLY | _MACHINE,
    "gold": _TRUTH - {"correct"} | _KEY | {"solution", "answer", "output"},
}

_MEMBER = re.compile(r"(inputs?|vars|outputs?|reference(?:_outputs)?)\.(.+)|(input|output)_(.+)")
_OF_A_RUN = {"referenceoutputs", "runtype", "traceid", "run", "executiontime", "latency"}
_OFTEN = 0.3
"""The share of rows in which two columns agree if both answer the questions."""

_log = logging.getLogger("howsure")


def fold(header: object) -> str:
    """Reduce a header to its letters and digits, less the number given to a repeated one."""
    text = unicodedata.normalize("NFKC", re.sub(r" \(\d+\)$", "", str(header))).casefold()
    return re.sub(r"[\W_]", "", text) or text


def _words(header: str) -> list[str]:
    """Return the words of a header, in lower case and singular."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()
    return [word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", spaced)] or [header]


def usual_names(headers: Iterable[str]) -> dict[str, str]:
    """Return the name in `NAMES` or `_PERHAPS_GOLD` that each header stands for, or its own."""
    names = {header: fold(header) for header in headers}
    if set(names.values()) & set(NAMES["question"]):
        return names
    groups: dict[str, dict[str, str]] = {"inp": {}, "out": {}, "ref": {}}
    for header in names:
        if member := _MEMBER.fullmatch(header):
            group = (member[1] or member[3]).replace("vars", "inputs")
            groups[group[:3]][header] = fold(member[2] or member[4])
    inputs, outputs, references = groups.values()
    asked = _principal(inputs, NAMES["question"])
    # Without a dot, a header such as input_tokens need not be one of LangSmith's.
    asked = [header for header in asked if "." in header or inputs[header] in NAMES["question"]]
    if not asked:
        return names | {header: "question" for header in names if header in GROUPS[:2]}
    # A data set's outputs are its gold. Those of a run or an experiment are the model's.
    is_run = bool(references or _OF_A_RUN & set(names.values()))
    replies = (*NAMES["answer"], *NAMES["gold"], *_PERHAPS_GOLD, "output", "result")
    return (
        names
        | {header: name for header, name in inputs.items() if name != "id"}
        | {header: name for header, name in outputs.items() if name in NAMES["context"]}
        | {header: "question" for header in asked if inputs[header] not in NAMES["question"]}
        | dict.fromkeys(_principal(outputs, replies), "response" if is_run else "target")
        | dict.fromkeys(_principal(references, replies), "gold")
    )


def _principal(group: Mapping[str, str], wanted: Collection[str]) -> list[str]:
    """Return the members with a wanted name, or the only one."""
    members = {header: name for header, name in group.items() if name not in NAMES["context"]}
    return [header for header, name in members.items() if name in wanted or len(members) == 1]


class Roles:
    """The headers that the caller named for some roles, and the usual ones for the rest."""

    def __init__(self, named: Mapping[str, str | None] | None) -> None:
        if not isinstance(named, Mapping | None):
            raise TypeError('columns gives each role its header, as in {"question": "Text"}')
        self.named = {role: name for role, name in (named or {}).items() if name is not None}
        if unknown := [role for role in self.named if role not in NAMES]:
            raise ValueError(f"unknown role {unknown[0]!r}; use one of {', '.join(NAMES)}")

    def fit(self, cells: Iterable[object]) -> int:
        """Count the roles that some cells name; 0 unless they can make a question."""
        names = usual_names(str(cell) for cell in cells if cell is not None)
        if self.named.get("question") == "":  # no column is known, so any row may be the header
            return bool(names) + any(self._find(role, names) for role in ("gold", "id"))
        group = self.named.get("question", "").partition(".")[0]
        is_asked = self._find("question", names) or self._is_text(names)
        if not (is_asked or (group in GROUPS and group in names)):
            return 0
        return max(1, sum(bool(self._find(role, names)) for role in NAMES))

    def missing(self, role: str, headers: Sequence[object]) -> ValueError:
        """Return the error for a role that no header fills."""
        seen = f"found {', '.join(repr(str(h)) for h in headers if h is not None):.300}"
        if name := self.named.get(role):
            return ValueError(f"there is no column {name!r}; {seen}")
        return ValueError(f"there is no {role} column; {seen}. Name it with --{role}-column")

    def assign(
        self, headers: Sequence[str], filled: Collection[str], *, needs_gold: bool
    ) -> dict[str, list[str]]:
        """Return each role's headers: several where entries spell one differently.

        A column that is `filled` goes before a blank one. The extra role `options` has the columns
        that hold one choice each, and `presumed` has the gold if its header leaves that open.
        """
        names = usual_names(headers)
        found = {role: self._find(role, names) for role in self.named}
        taken = {header for own in found.values() for header in own}
        free = {header: name for header, name in names.items() if header not in taken}
        in_use = {header: name for header, name in free.items() if header in filled}
        for role in NAMES:
            if role not in self.named:
                found[role] = self._find(role, in_use) or self._find(role, free)
            is_needed = role == "question" and (needs_gold or not self._is_text(names))
            if not found[role] and (self.named.get(role) or is_needed):
                raise self.missing(role, headers)
        found["presumed"] = []
        if needs_gold and not (found["gold"] or found["correct"]):
            usual = _PERHAPS_GOLD if "answer" in self.named else ("answer", *_PERHAPS_GOLD)
            found["gold"] = found["presumed"] = [h for h, name in free.items() if name in usual]
            found["answer"] = [header for header in found["answer"] if header not in found["gold"]]
            if not found["gold"]:
                raise self.missing("gold", headers)
        for role in ("question", "system", "context", "answer"):
            if shared := set(found[role]) & {*found["gold"], *found["correct"]}:
                raise ValueError(
                    f"the column {shared.pop()!r} cannot be both the gold and the {role}, "
                    "because the model would see it"
                )
        found["options"] = [] if found["choices"] or "choices" in self.named else _options(free)
        return found

    def _is_text(self, names: Mapping[str, str]) -> bool:
        """Say whether there is a text and its source, which `claims` checks with no question."""
        return all(self._find(role, names) for role in ("context", "answer"))

    def _find(self, role: str, names: Mapping[str, str]) -> list[str]:
        if (named := self.named.get(role)) is not None:
            alike = [header for header in names if named and fold(header) == fold(named)]
            return [named] if named in alike else alike
        matches = [[h for h, name in names.items() if name == usual] for usual in NAMES[role]]
        if role == "answer":  # none goes before another, so they must agree
            return [header for match in matches for header in match]
        return next(filter(None, matches), [])


def _options(headers: Iterable[str]) -> list[str]:
    """Return a run of columns such as A, B, C or "Option 1", "Option 2"."""
    by_name = {fold(header): header for header in headers}
    numbers = [str(number) for number in range(1, 27)]
    series = [(stem, ends) for stem in ("option", "choice") for ends in (ascii_lowercase, numbers)]
    for stem, ends in [*series, ("", ascii_lowercase)]:
        run: list[str] = []
        while len(run) < len(ends) and (header := by_name.get(stem + ends[len(run)])):
            run.append(header)
        if len(run) > 1:
            return run
    return []


def choose_columns(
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
    plain, implied = roles.assign(headers, filled, needs_gold=False), dict[str, str | None]()
    is_chat = any(as_messages(entry.get(h)) for entry in entries() for h in plain["question"])
    if is_chat and not plain["system"]:  # beside other questions, it may be a product's name
        names = usual_names(filled)
        implied["system"] = next((h for h in names if names[h] in ("system", "instructions")), None)
    if needs_gold:
        implied["correct"] = _verdict_column(plain, filled, entries())
    roles = Roles({**implied, **roles.named})
    found = roles.assign(headers, filled, needs_gold=needs_gold)
    if needs_gold and found["correct"] and not (found["answer"] or is_chat):
        raise roles.missing("answer", headers)
    if found["presumed"]:
        _check_gold(found, headers, entries())
    settled = {*roles.named, *([] if needs_gold and not found["correct"] else ["gold"])}
    _warn_of_unused(found, filled, [role for role in _HINTS if role not in settled])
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
    rest = [h for h in _unused(found, headers) if not _MACHINE & set(_words(h))]
    rivals = [header for header in others if fold(header) != fold(gold)]
    if fold(gold) == "answer":
        rivals += [*found["answer"], *(h for h in found["context"] if fold(h) in _RETRIEVED)]
        rivals += [h for h in rest if _words(h)[-1] in _CONTESTING or _says_true(h)] or _agreeing(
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
        if alike := [header for header in unused if _HINTS[role] & set(_words(header)[telling])]:
            message = "not used: %s. If the %s is there, name its column with --%s-column"
            _log.warning(message, _listed(alike), role, role)
    # No list of words knows every header, in every language.
    if unused and (gold := found["presumed"]) and _words(gold[0])[-1] in _HINTS["answer"]:
        _log.warning(
            "%r is taken for the gold, and not %.300s. If it holds a model's own answers, "
            "name the gold with --gold-column",
            gold[0],
            _listed(unused),
        )


def _says_true(header: str) -> bool:
    """Tell correct_option from topic, and from gold_passage."""
    return bool(_TRUTH & set(_words(header))) and _words(header)[-1] not in _HINTS["context"]


def _agreeing(gold: str, headers: Sequence[str], entries: Iterable[Entry]) -> list[str]:
    """Return the columns that often, but not always, hold the same as the presumed gold.

    Whatever its header, such a column is the real gold beside a model's answers. To grade the
    model against itself would give a false certificate.
    """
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


def _verdict_column(found: Found, headers: Sequence[str], entries: Iterable[Entry]) -> str | None:
    """Return the column headed `correct`, unless it or another one may hold the gold.

    Beside answers that are themselves a yes or a no, it could as well be the right answer.
    """
    header = next((header for header in headers if fold(header) in ("correct", "iscorrect")), None)
    if header is None or found["gold"] or any(fold(each) in _PERHAPS_GOLD for each in headers):
        return None
    labels, answers = Counter[bool](), Counter[bool]()
    for entry in entries:
        for tally, names in ((labels, [header]), (answers, found["answer"] or found["question"])):
            for cell in (entry[name] for name in names if not is_blank(entry.get(name))):
                said = messages[-1].get("content") if (messages := as_messages(cell)) else cell
                tally[as_verdict(said) is not None] += 1
    return header if labels[True] > labels[False] and answers[False] >= answers[True] else None


def choose_inputs(
    chain: Signature, headers: Sequence[str], named: Mapping[str, str], *, needs_gold: bool
) -> tuple[dict[str, str], Found]:
    """Return the column for each of a chain's variables, and the columns of the gold and the id."""

    def find(role: str, *, is_needed: bool = True) -> str:
        name = named.get(role, role)
        found = name if name in headers else next((h for h in headers if fold(h) == fold(name)), "")
        if is_needed and not found:
            raise ValueError(
                f"there is no column {name!r}; found {_listed(headers):.300}. "
                f"Name it, as in columns={{{role!r}: 'Header'}}"
            )
        return found

    variables = chain.required or [role for role in named if role not in ("gold", "id")]
    if unknown := set(named) - {*variables, *chain.optional, "gold", "id"}:
        raise ValueError(f"the chain has no variable {min(unknown)!r}")
    inputs = {name: find(name) for name in variables}
    inputs |= {name: found for name in chain.optional if (found := find(name, is_needed=False))}
    free = [header for header in headers if header not in inputs.values()]
    usual = [NAMES["gold"], ("answer", *_PERHAPS_GOLD) if needs_gold else ()]
    gold = next(filter(None, ([h for h in free if fold(h) in names] for names in usual)), [])
    if "gold" in named or not gold:
        gold = [find("gold")] if named.get("gold") or needs_gold else []
    if len(gold) > 1:
        raise ValueError(f"the gold could be in {' or '.join(map(repr, gold))}; name it")
    if {*gold} & {*inputs.values()}:
        raise ValueError(f"the column {gold[0]!r} cannot be the gold, as the chain would see it")
    id = find("id", is_needed=bool(named.get("id")))
    if chain.required is None and not (chain.takes_text and inputs):  # it may use any column
        hidden = [*gold, id] if chain.takes_text else gold
        inputs = {header: header for header in free if header not in hidden} | inputs
    if chain.takes_text and len(inputs) != 1:
        raise ValueError(
            f"the chain takes one text, which could be in {' or '.join(map(repr, inputs))}. "
            "Name it, as in columns={'input': 'Header'}"
        )
    return inputs, {"gold": gold, "id": [id] if id else []}
