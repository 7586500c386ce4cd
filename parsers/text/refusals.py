"""Recognise text that gives no answer: it declines, or it only mentions one.

An answer is about the world. A refusal is about the answering: it denies knowing or being told,
and brings nothing new. So an apology or a negative is no sign of one, and a word that the lexicon
lacks counts for an answer. For stating an answer it is the other way round: only known wordings
count, since an unknown one just leaves a reply unread, which a repair can mend.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from string import punctuation
from typing import NamedTuple

from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import is_negation, words

_BLANK = re.compile(
    r"[\s.…?_-]*\Z|(?:insert )?your (?:\w+ )?(?:answer|guess)(?: here)?(?:,? in |\W{0,2}\Z)"
    rf"|[\[<][\w ,'-]{{0,80}}\b(?:{lexicon.PLACEHOLDERS})\b"
    r"[^\]>]{0,120}[\]>](?:\W{0,3}\Z|,? [\[<\d])",
    re.IGNORECASE,
)
_PIECE = re.compile(
    r"(?P<word>n[/.] ?a\b\.?|[^\W_]+(?:['.,][^\W_]+)*)"
    r"|(?P<stop>[.!?](?!\w)|[\n。])|[,;:()，、–—]| - ",
    re.IGNORECASE,
)
_TO_SPACE = str.maketrans(dict.fromkeys(punctuation.replace("'", ""), " "))
_SIGNS = lexicon.DENIALS | lexicon.APOLOGIES | {"n"}
_OPENING = 600  # characters
CLAUSE_END = re.compile(rf"[;:!?()\n，。、–—]|[.,](?!\d)| - |\b(?:as|{lexicon.REASONS})\b")


class _Clause(NamedTuple):
    words: list[str]
    sentence: int
    has_particular: bool
    """Whether it gives a figure or a name."""

    @property
    def content(self) -> list[str]:
        return [word for word in self.words if word not in lexicon.ABOUT_ANSWERING]


def declines(span: str) -> bool:
    """Say whether any clause of the first sentence declines, so that no value is read from it."""
    if _BLANK.match(span):
        return True
    return _may_decline(span) and any(_declines(c, None) for c in _clauses(span) if not c.sentence)


def only_declines(text: str, question: str = "") -> bool:
    """Say whether a text opens with a refusal, and does not go on to answer after all.

    Args:
        text: Free text.
        question: What was asked, unless an existing answer is being scored. To repeat its words,
            to say that the sources are silent or to decline to write is then to say nothing new.
    """
    if _BLANK.match(text):
        return True
    if not _may_decline(text) or not (clauses := list(_clauses(text))):
        return False
    if text.replace("'", "").istitle() and len(text.split()) > 2 and clauses[0].content:
        return False  # the title of a work
    if not any(map(_denies, clauses)):
        return any(c.words[-1] in lexicon.APOLOGIES for c in clauses) and not any(
            c.content for c in clauses
        )
    asked = {word[:5] for clause in _clauses(question[-_OPENING:]) for word in clause.content}
    for at, clause in enumerate(clauses):
        is_empty = _denies(clause) and (_is_silent(clause) or _withholds(clause))
        if _declines(clause, asked) or (question and is_empty):
            is_plain_no = at > 0 and clauses[0].words == ["no"] and not _is_ignorant(clause)
            return not is_plain_no and not any(
                _answers(c, clause, asked) for c in clauses[at + 1 :]
            )
        # A clause that only sets the scene may come first: "As for the 2019 sales, ..."
        is_preface = clause.words[0] in lexicon.PREFACES and clause.sentence == 0
        if any(word[:5] not in asked for word in clause.content) and not is_preface:
            return False
    return False


def _may_decline(text: str) -> bool:
    """Say whether a text has any word of a refusal. Most have none, and skip the slow check."""
    opening = text.lstrip()[:_OPENING].lower()
    return not (opening.isascii() and _SIGNS.isdisjoint(opening.translate(_TO_SPACE).split()))


def _clauses(text: str) -> Iterator[_Clause]:
    found: list[str] = []
    sentence, has_particular = 0, False
    for piece in _PIECE.finditer(text.lstrip()[:_OPENING].replace("’", "'") + "\n"):
        word = (piece["word"] or "").lower()
        if found and (not word or word in lexicon.TURNING or word in lexicon.GROUNDS):
            yield _Clause(found, sentence, has_particular)
            found, has_particular, sentence = [], False, sentence + bool(piece["stop"])
        if word:
            is_name = bool(found) and piece[0][0].isupper() and word not in lexicon.ABOUT_ANSWERING
            has_particular = has_particular or is_name or any(map(str.isdigit, word))
            found.append(
                "n/a" if word.replace(" ", "").rstrip(".") == "n.a" else word.removesuffix("'s")
            )


def _denies(clause: _Clause) -> bool:
    # In "the answer is no", that word denies nothing.
    if not lexicon.DENIALS.isdisjoint(clause.words[: -1 if clause.words[-1] == "no" else None]):
        return True
    said = " ".join(clause.words)
    return any(phrase in said for phrase in lexicon.UNSPACED_REFUSALS)


def _declines(clause: _Clause, asked: Collection[str] | None) -> bool:
    """Say whether a clause declines. Without `asked`, none of its words count as new."""
    if not _denies(clause):
        return False
    if _is_ignorant(clause):
        return asked is None or not clause.has_particular or not _is_rule(clause, asked)
    found, content = set(clause.words), clause.content
    is_own, is_told = found & lexicon.SPEAKER, found & lexicon.TELLING
    if not content:
        return bool(is_own or is_told or found & lexicon.SOURCES or found & lexicon.UNKNOWN)
    echoes = [asked is None or word[:5] in asked for word in content]
    if _is_silent(clause):
        return any(echoes) or bool(found & lexicon.ASKING)
    if is_own and len(content) == 1 and clause.words[-1] in ("that", "this"):
        return True  # "I can't share that" names nothing
    return all(echoes) and bool(is_own or (asked and found & lexicon.UNKNOWN))


def _is_silent(clause: _Clause) -> bool:
    """Say whether a denial is about what the sources tell."""
    found = set(clause.words)
    return bool(found & lexicon.SOURCES and found & (lexicon.TELLING | {"about", "regarding"}))


def _withholds(clause: _Clause) -> bool:
    """Say whether the speaker will not write something, and names no particular case."""
    lead = set(takewhile(lambda word: word not in lexicon.PRODUCING, clause.words))
    is_own = bool(lead & lexicon.SPEAKER) and lead <= lexicon.ABOUT_ANSWERING
    return is_own and not lexicon.PRODUCING.isdisjoint(clause.words) and not clause.has_particular


def _is_ignorant(clause: _Clause) -> bool:
    """Say whether a clause denies that an answer can be given, whatever it goes on to name."""
    said = f" {' '.join(clause.words)} "
    if any(phrase in said for phrase in lexicon.UNSPACED_REFUSALS):
        return True
    if any(f" {phrase} " in said for phrase in lexicon.NOT_KNOWING):
        return True
    lead: set[str] = set()
    for word in clause.words:
        if not lexicon.DENIALS.isdisjoint(lead) and _is_about_answering(word, lead):
            return True
        lead.add(word)
    return False


def _is_about_answering(word: str, lead: set[str]) -> bool:
    """Say whether a denied word is about the model: "I can't help", but not "it doesn't help"."""
    if word not in lexicon.KNOWING:
        return word in lexicon.DETERMINING
    if lead & lexicon.SPEAKER:
        return lead <= lexicon.ABOUT_ANSWERING or bool(lead & lexicon.GIVING)
    if not lead <= lexicon.ABOUT_ANSWERING or "you" in lead:
        return False
    if word == "information":
        return bool(lead & lexicon.LACKING)
    return word not in lexicon.SERVING or bool(lead & lexicon.UNABLE)


def _is_rule(clause: _Clause, asked: Collection[str]) -> bool:
    """Say whether a denial has a figure of its own: "I can't help with refunds over $500"."""
    figures = (word for word in clause.content if word[0].isdigit() and word[:5] not in asked)
    return any(figures) and not lexicon.SERVING.isdisjoint(clause.words)


def _answers(clause: _Clause, refusal: _Clause, asked: Collection[str]) -> bool:
    """Say whether a clause after a refusal answers all the same, and is no excuse or advice."""
    is_new = any(word[:5] not in asked for word in clause.content)
    if not is_new or not lexicon.ADVICE.isdisjoint(clause.words) or _declines(clause, None):
        return False
    if clause.words[0] in lexicon.GROUNDS:  # why something cannot be done is an answer
        return not _is_ignorant(refusal) and not lexicon.SPEAKER.isdisjoint(refusal.words)
    return clause.has_particular or clause.words[0] in lexicon.TURNING


def doubts(found: Sequence[str]) -> bool:
    """Say whether any of these words denies or hedges."""
    return any(is_negation(word) or word in lexicon.DOUBTS for word in found)


def states(before: Sequence[str], after: Sequence[str], nouns: Collection[str] = ()) -> bool:
    """Say whether a sentence puts forward what stands between these words.

    Args:
        before: The sentence's words up to it.
        after: Those that follow it in its clause.
        nouns: Words that may follow it and change nothing, such as the "team" of "Which team?"
    """
    plain = [word for word in before if word not in lexicon.SOFTENERS]
    lead = [] if plain[-2:] == ["go", "for"] else plain[-1:]
    if (lead and lead[0] not in lexicon.LEADS) or doubts(before):
        return False
    if all(word in nouns for word in after) or after[0] == "that":
        return True
    # More may follow if it says of the thing what the question asks, or praises it for that.
    asked = {noun[:4] for noun in nouns if noun not in lexicon.LINKS}
    fits = [word[:4] in asked or word in lexicon.PURPOSES for word in after]
    if all(fit or word in lexicon.LINKS for fit, word in zip(fits, after, strict=True)):
        return any(fits)
    purpose = next((at for at, word in enumerate(after) if word in ("for", "to")), None)
    is_about_it = after[0] in lexicon.LINKS or after[0] in lexicon.PRAISE or fits[0]
    is_for_this = purpose is None or any(fits[purpose:])
    return is_about_it and is_for_this and not (lexicon.PRAISE.isdisjoint(after) or doubts(after))


def rest_of_clause(text: str) -> tuple[str, ...]:
    """Return the words up to the end of the first clause."""
    return words(CLAUSE_END.split(text[:300], maxsplit=1)[0])
