"""What the headers of people's files, and of other tools' exports, usually mean."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

NAMES = {
    "question": (
        *("question", "questions", "questiontext", "prompt", "query", "input", "userinput"),
        "messages",
    ),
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

PERHAPS_GOLD = ("answers", "label", "labels", "target", "reference")
RETRIEVED = ("contexts", "retrievedcontexts", "retrievalcontext")
"""Beside these, as in Ragas, `answer` is what the application said."""

GROUPS = ("inputs", "vars", "outputs", "reference_outputs")
"""The columns in which LangSmith and promptfoo keep an object of further columns."""

# Words in a header that raise a doubt and settle nothing. They are singular.
TRUTH = {"gold", "golden", "truth", "gt", "true", "correct", "corrected", "expected", "ideal"}
MACHINE = {"prediction", "predicted", "pred", "generated", "generation", "llm"}
_REPLY = {"answer", "response", "output", "reply", "completion", "actual"}
_KEY = {"reference", "target", "label", "correction", "human"}
CLAIMS = _REPLY | _KEY | {"confidence", "verdict", "rating", "passed"}
"""Last words of the headers that hold another answer, or a judgement of one."""

HINTS = {
    "context": {"context", "passage", "document", "doc", "source", "chunk", "evidence", "article"}
    | {"paragraph", "snippet", "retrieved", "instruction", "input", "prompt"},
    "answer": _REPLY | MACHINE,
    "gold": TRUTH - {"correct"} | _KEY | {"solution", "answer", "output"},
}

_MEMBER = re.compile(r"(inputs?|vars|outputs?|reference(?:_outputs)?)\.(.+)|(input|output)_(.+)")
_OF_A_RUN = {"referenceoutputs", "runtype", "traceid", "run", "executiontime", "latency"}


def fold(header: object) -> str:
    """Reduce a header to its letters and digits, less the number given to a repeated one."""
    text = unicodedata.normalize("NFKC", re.sub(r" \(\d+\)$", "", str(header))).casefold()
    return re.sub(r"[\W_]", "", text) or text


def words(header: str) -> list[str]:
    """Return the words of a header, in lower case and singular."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()
    return [word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", spaced)] or [header]


def usual_names(headers: Iterable[str]) -> dict[str, str]:
    """Return the name in `NAMES` or `PERHAPS_GOLD` that each header stands for, or else its own."""
    names = {header: fold(header) for header in headers}
    if set(names.values()) & set(NAMES["question"]):
        return names
    groups: dict[str, dict[str, str]] = {"inp": {}, "out": {}, "ref": {}}
    for header in names:
        if member := _MEMBER.fullmatch(header):
            group = (member[1] or member[3]).replace("vars", "inputs")
            groups[group[:3]][header] = fold(member[2] or member[4])
    inputs, outputs, references = groups.values()
    asked = _principal(inputs, (*NAMES["question"], "messages"))
    # Without a dot, a header such as input_tokens need not be one of LangSmith's.
    asked = [header for header in asked if "." in header or inputs[header] in NAMES["question"]]
    if not asked:
        return names | {header: "question" for header in names if header in GROUPS[:2]}
    # A data set's outputs are its gold. Those of a run or an experiment are the model's.
    is_run = bool(references or _OF_A_RUN & set(names.values()))
    replies = (*NAMES["answer"], *NAMES["gold"], *PERHAPS_GOLD, "output", "result")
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
