"""Each benchmark's wording: from a published entry to a question and its gold.

The wording that rows share comes first, so that prefix caches hit.
"""

from collections.abc import Iterable
from typing import Any

from howsure._question import Question
from howsure.evals.data.files.entries import Entry

Posed = tuple[Question, list[Any]]

_INTERACTIONS = {
    "DDI-advise": "advice about using them together",
    "DDI-effect": "an effect of using them together",
    "DDI-mechanism": "a pharmacokinetic mechanism",
    "DDI-int": "an interaction, with no detail",
}


def gsm8k(entry: Entry) -> Posed:
    """Pose a problem whose worked solution ends with its answer."""
    return _number(entry["question"], entry["answer"].rpartition("####")[2])


def svamp(entry: Entry) -> Posed:
    """Pose a problem whose body may lack its full stop."""
    body = entry["Body"].strip()
    stop = "" if body.endswith((".", ",", "?", "!")) else "."
    return _number(f"{body}{stop} {entry['Question'].strip()}", entry["Answer"])


def object_counting(entry: Entry) -> Posed:
    """Pose a count, which is published in words and then in digits."""
    target = entry["target"]
    return _number(entry["input"], target[-1] if isinstance(target, list) else target)


def strategyqa(entry: Entry) -> Posed:
    """Pose a yes-or-no question."""
    return _boolean(entry["input"], _best(entry))


def sports(entry: Entry) -> Posed:
    """Pose BIG-bench's bare sentence, or BIG-Bench Hard's ready question."""
    if "target_scores" not in entry:
        return _boolean(entry["input"], entry["target"])
    gold = {"plausible": True, "implausible": False}[_best(entry)]
    return _boolean(f'Is this sentence about sport plausible? "{entry["input"]}"', gold)


def dates(entry: Entry) -> Posed:
    """Pose a choice among dates."""
    return _choice(entry["input"], entry["target_scores"], _best(entry))


def mmlu(entry: Entry) -> Posed:
    """Pose a choice among four options."""
    options = {letter: entry[letter] for letter in "ABCD"}
    return _choice(entry["question"], options.values(), options[entry["answer"].strip()])


def arc(entry: Entry) -> Posed:
    """Pose a choice among options that are keyed by letter or by number."""
    options = {option["label"]: option["text"] for option in entry["question"]["choices"]}
    return _choice(entry["question"]["stem"], options.values(), options[entry["answerKey"]])


def nq_open(entry: Entry) -> Posed:
    """Pose a search query, which has several accepted answers."""
    return Question(_asked(entry["question"])), [a for a in entry["answer"] if a.strip()]


def qqp(entry: Entry) -> Posed:
    """Ask whether two questions are duplicates."""
    text = "Do these two questions ask the same thing?\nFirst: {question1}\nSecond: {question2}"
    return _boolean(text.format_map(entry), {"0": False, "1": True}[entry["is_duplicate"]])


def qnli(entry: Entry) -> Posed:
    """Ask whether a sentence answers a query."""
    text = (
        "Does the sentence hold the answer to the query?\nQuery: {question}\nSentence: {sentence}"
    )
    gold = {"entailment": True, "not_entailment": False}[entry["label"]]
    return _boolean(text.format_map(entry), gold)


def boolq(entry: Entry) -> Posed:
    """Pose a yes-or-no question about a passage."""
    question = Question(_asked(entry["question"]), answer_type="boolean", context=entry["passage"])
    return question, [entry["label"]]


def wic(entry: Entry) -> Posed:
    """Ask whether a word keeps its sense."""
    text = (
        "Does the word have the same meaning in both sentences?\n"
        "Word: {word}\nFirst: {sentence1}\nSecond: {sentence2}"
    )
    return _boolean(text.format_map(entry), entry["label"])


def chemicals(entry: Entry) -> Posed:
    """Ask for the spans that BIO tags mark."""
    spans: list[str] = []
    previous = "O"
    for token, tag in zip(entry["tokens"], entry["tags"], strict=True):
        if tag.partition("-")[0] not in ("B", "I", "O"):
            raise ValueError(f"{tag!r} is not a BIO tag")
        if tag[0] == "I" and previous != "O":
            spans[-1] += f" {token}"
        elif tag != "O":
            spans.append(token)
        previous = tag
    text = "Which chemicals, drugs included, does the context name?"
    return Question(text, answer_type="entities", context=" ".join(entry["tokens"])), [spans]


def ddi(entry: Entry) -> Posed:
    """Ask for the kind of an interaction."""
    drugs = entry.get("drugs", "those marked with @ and $")
    text = f"What does the sentence state about the two drugs?\nDrugs: {drugs}\nSentence: "
    gold = _INTERACTIONS[entry["label"]]
    return _choice(text + entry["sentence"], _INTERACTIONS.values(), gold)


def mednli(entry: Entry) -> Posed:
    """Ask how a hypothesis relates to a clinical note."""
    text = (
        "Given the clinical note, is the claim true (entailment), false (contradiction) or open "
        "(neutral)?\nNote: {sentence1}\nClaim: {sentence2}"
    )
    gold = entry["gold_label" if "gold_label" in entry else "label"]
    return _choice(text.format_map(entry), ("entailment", "contradiction", "neutral"), gold)


def eurlex(entry: Entry) -> Posed:
    """Ask for a law's subjects."""
    return _labels("Which subjects does this EU law cover?\nLaw: ", entry)


def ledgar(entry: Entry) -> Posed:
    """Ask for a provision's topic."""
    text = f"What is the main topic of this contract provision?\nProvision: {entry['text']}"
    return _choice(text, entry["options"], entry["names"][0])


def unfair_tos(entry: Entry) -> Posed:
    """Ask how a term of service may be unfair."""
    return _labels("Which kinds of unfair term, if any, is this term of service?\nTerm: ", entry)


def _number(text: str, gold: Any) -> Posed:
    return Question(text.strip(), answer_type="number"), [gold]


def _boolean(text: str, gold: Any) -> Posed:
    return Question(text.strip(), answer_type="boolean"), [gold]


def _choice(text: str, options: Iterable[str], gold: str) -> Posed:
    distinct = dict.fromkeys(option.strip() for option in options)  # a few items repeat an option
    return Question(text.strip(), choices=list(distinct)), [gold.strip()]


def _labels(wording: str, entry: Entry) -> Posed:
    text = wording + entry["text"].strip()
    return Question(text, answer_type="labels", choices=entry["options"]), [entry["names"]]


def _best(entry: Entry) -> str:
    scores: dict[str, float] = entry["target_scores"]
    return max(scores, key=scores.__getitem__)


def _asked(query: str) -> str:
    return query.strip().removesuffix("?") + "?"
