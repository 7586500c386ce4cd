"""Replay SelfCheckGPT's biographies through `claims`, with recorded verdicts as `verify`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.replay_tables import arguments, publish, table
from howsure import create_estimator
from howsure.evals.metrics import auroc
from howsure.testing import ScriptedChatModel

RESAMPLES = 1000

Scored = list[tuple[bool, float]]
"""Whether each item of a group is right, and its score."""


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Return the rows of a JSON Lines file."""
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def pooled(groups: Iterable[Scored]) -> float:
    """Return the AUROC of all groups together, or NaN if their items are all alike."""
    right, scores = zip(*(item for group in groups for item in group), strict=True)
    return auroc(right, scores)


def with_interval(groups: Sequence[Any], figure: Any = pooled) -> str:
    """Return a figure as a percentage, with its 95% interval from a bootstrap over groups."""
    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
    figures = [figure([groups[at] for at in draw]) for draw in draws]
    low, high = 100 * np.nanpercentile(figures, [2.5, 97.5])
    return f"{100 * figure(groups):.1f} [{low:.1f}, {high:.1f}]"


def replay(row: dict[str, Any], judge: str) -> Scored:
    """Score a biography's labelled sentences.

    Where howsure splits it otherwise than the recording does, the lowest of those that overlap
    counts, both for a verdict and for a score.
    """
    answer, texts = row["answer"], [sample.strip() for sample in row["samples"]]
    spans, end = [], 0
    for labelled in row["claims"]:
        start = answer.index(labelled["text"], end)
        spans.append((start, end := start + len(labelled["text"]), labelled))

    def verify(claim: str, evidence: str) -> bool:
        at, sample = answer.index(claim), texts.index(evidence)
        own = [each for start, end, each in spans if start < at + len(claim) and at < end]
        return min((each["verdicts"][judge][sample] == "Y" for each in own), default=False)

    model = ScriptedChatModel(lambda call: texts[call.sample - 1])
    estimator = create_estimator(model, "claims", verify=verify, timeout=None)
    estimate = estimator.invoke({"question": "Write this person's biography.", "answer": answer})
    if estimate.status != "ok":
        raise SystemExit(f"a verdict of {row['id']} was not found")
    claims = estimate.claims
    return [
        (each["correct"], min(c.confidence for c in claims if c.start < end and start < c.end))
        for start, end, each in spans
    ]


def main() -> None:
    """Print a row for each recorded judge."""
    options = arguments(__doc__).parse_args()
    rows, lines = read_rows(options.folder / "claims-wikibio.jsonl"), []
    for judge in rows[0]["claims"][0]["verdicts"]:
        scored = [replay(row, judge) for row in rows]
        within = [each for group in scored if not np.isnan(each := pooled([group]))]
        lines.append((judge, with_interval(scored), with_interval(within, np.mean)))
    headings = ["Recorded judge", "Sentence AUROC", "Within a passage"]
    publish([table(headings, lines)], "claims.md", write=options.write)


if __name__ == "__main__":
    main()
