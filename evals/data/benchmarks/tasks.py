"""Each benchmark's published layout, and its wording as a question with gold."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from howsure._question import Question
from howsure.evals.data.files.cells import Entries, Entry
from howsure.evals.data.files.read import open_text, read_json, split_lines

Posed = tuple[Question, list[Any]]
"""A question and its gold. The wording that rows share comes first, so that prompt caches hit."""

_INTERACTIONS = {
    "DDI-advise": "advice about using them together",
    "DDI-effect": "an effect of using them together",
    "DDI-mechanism": "a pharmacokinetic mechanism",
    "DDI-int": "an interaction, with no detail",
}


def read_objects(path: Path) -> Entries:
    """Read JSON Lines, a JSON array, or the `examples` of a BIG-bench task."""
    for place, entry in read_json(path):
        if isinstance(examples := entry.get("examples"), list):
            yield from ((f"example {n}", item) for n, item in enumerate(examples, start=1))
        else:
            yield place, entry


def read_table(path: Path, separator: str = "\t", header: list[str] | None = None) -> Entries:
    """Read GLUE's and BLUE's TSV, which has no quoting, or MMLU's CSV, which has no header."""
    with open_text(path) as file:
        for place, cells in split_lines(file, separator, quoted=separator == ","):
            if not cells:
                continue
            if header is None:
                header = list(cells)
            elif len(cells) != len(header):
                raise ValueError(f"{place} has {len(cells)} cells, not {len(header)}")
            else:
                yield place, dict(zip(header, cells, strict=True))


def read_conll(path: Path) -> Entries:
    """Read a token and its BIO tag on each line, with a blank line after each sentence."""
    with open_text(path) as file:
        lines = ((number, line.split()) for number, line in enumerate(file, start=1))
        for is_sentence, group in groupby(lines, key=lambda line: bool(line[1])):
            if is_sentence:
                numbers, cells = zip(*group, strict=True)
                tokens, tags = [cell[0] for cell in cells], [cell[-1] for cell in cells]
                yield f"line {numbers[0]}", {"tokens": tokens, "tags": tags}


def read_drug_pairs(path: Path) -> Entries:
    """Read the pairs that interact, from BLUE's TSV or from the DDI corpus's XML."""
    if path.is_file() and path.suffix != ".xml":
        yield from (item for item in read_table(path) if item[1].get("label") != "DDI-false")
        return
    for document in sorted(path.glob("*.xml")) if path.is_dir() else [path]:
        try:
            yield from ((document.name, pair) for pair in _interactions(document))
        except (ElementTree.ParseError, KeyError) as error:
            raise ValueError(f"{document.name} is not a DDI document ({error})") from None


def read_lexglue(path: Path, *, training: bool = False) -> Entries:
    """Read one split of a LexGLUE file: training, or else validation, or failing that, test.

    Each entry gets `options`, all the labels' names, and `names`, its own.
    """
    splits: Counter[object] = Counter()
    used: Counter[str] = Counter()
    for _, entry in read_json(path):
        splits[entry.get("data_type")] += 1
        used.update(map(str, _label_ids(entry)))
    wanted = "train" if training else next((s for s in ("dev", "val", "test") if splits[s]), None)
    names = _label_names(path.parent, sorted(label for label, _ in used.most_common(100)))
    options = list(dict.fromkeys(names.values()))
    for place, entry in read_json(path):
        if entry.get("data_type") == wanted:
            # LexGLUE keeps the 100 most used of EuroVoc's concepts, and passes over the others.
            labels = [str(label) for label in _label_ids(entry)]
            own = [names.get(x, x) for x in labels if x in names or not x.isdigit()]
            yield place, {**entry, "names": own, "options": options}


def _interactions(document: Path) -> Iterator[Entry]:
    for sentence in ElementTree.parse(document).iter("sentence"):
        drugs = {drug.attrib["id"]: drug.attrib["text"] for drug in sentence.iter("entity")}
        for pair in (pair.attrib for pair in sentence.iter("pair")):
            if pair["ddi"] == "true" and "type" in pair:
                yield {
                    "index": pair["id"],
                    "sentence": sentence.attrib["text"],
                    "drugs": f"{drugs[pair['e1']]} and {drugs[pair['e2']]}",
                    "label": f"DDI-{pair['type']}",
                }


def _label_ids(entry: Entry) -> list[object]:
    if "labels" in entry:
        return list(entry["labels"])
    return [entry[key] for key in ("clause_type", "label") if key in entry]


def _label_names(folder: Path, used: list[str]) -> dict[str, str]:
    """Map every way of writing a label to its name."""
    if (table := folder / "labels.tsv").exists():
        return {key: row["name"] for _, row in read_table(table) for key in row.values()}
    if not any(label.isdigit() for label in used):
        return {label: label for label in used}
    if (eurovoc := folder / "eurovoc_descriptors.json").exists():
        descriptors = json.loads(eurovoc.read_bytes())
        return {label: descriptors[label]["en"] for label in used}
    raise ValueError("its labels are numbers; put labels.tsv or eurovoc_descriptors.json beside it")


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
