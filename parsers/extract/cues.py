"""Find the sentences that announce an answer or withdraw one: "the answer is B", "Wait"."""

import re
from collections.abc import Sequence

from howsure.parsers.extract.fields import Field
from howsure.parsers.extract.scan import Proposal, Scan
from howsure.parsers.text import lexicon
from howsure.parsers.text.assertion import doubts
from howsure.parsers.text.normalise import words
from howsure.parsers.text.spans import sentences

_NOT_TENTATIVE = "".join(f"(?<!{word}[ ])" for word in lexicon.TENTATIVE)
_CUE = re.compile(
    rf"""\b(?: (?=answer) {_NOT_TENTATIVE}
               answer[ ](?:to[ ](?:the|this)[ ]question[ ])?(?:{lexicon.BEING})
             | (?:{lexicon.BEST})[ ](?:{lexicon.DECISIONS})[ ]is
             | I(?:[ ]will|[ ]would|'ll|'d)?[ ](?:{lexicon.CHOOSING}) )\b:?
      | (?=\\boxed\{{) | ^\#{{4}}""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
HEARSAY = re.compile(rf"\b(?:{lexicon.HEARSAY}|(?<!I )thinks?)\b", re.IGNORECASE)
CORRECTION = re.compile(
    rf"""(?:^|(?<=[.!?][ ])) \W{{0,3}}
         (?: (?:(?:{lexicon.INTERJECTIONS}|{lexicon.REGRETS}),?[ ])? (?:{lexicon.CORRECTIONS})
           | (?:{lexicon.REGRETS})[,.!]?[ ] (?:{lexicon.POINTERS}) (?:[ ]answer)?
             (?:'s|[ ](?:{lexicon.SEEMING}))[ ] (?:{lexicon.WRONG}|not[ ](?:correct|right)) )\b""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_MOST_CUES = 5
_LONGEST_CUE = 500


def cued_proposals(scan: Scan, start: int, fields: Sequence[Field] = ()) -> list[Proposal]:
    """Read the last few such sentences from some place on, and any `fields` among them."""
    cues = [(cue.start(), cue.end()) for cue in _CUE.finditer(scan.text, start)]
    cues += [(field.start, field.value_start) for field in fields]
    proposals = []
    for cue_start, value_start in sorted(cues)[-_MOST_CUES:]:
        lead = re.split(r"[.!?] |\n", scan.text[max(0, cue_start - 100) : cue_start])[-1]
        if HEARSAY.search(lead) or doubts(words(lead.rpartition(",")[2].replace("but ", ""))):
            continue
        value = scan.text[value_start : value_start + _LONGEST_CUE]
        if value.startswith("\\boxed"):
            value = value[: sentences(value)[0].rfind("}") + 1]
        elif scan.answer_type.verbatim:  # its first sentence may not be all of the answer
            end = next((f.start for f in scan.fields if f.start >= value_start), None)
            value = scan.text[value_start:end]
        elif found := sentences(value):
            value = value[: value.index(found[0]) + len(found[0])]
        proposals.append(scan.proposal(Field("cue", "", cue_start, value_start, value)))
    return proposals
