"""Labelled rows from a run."""

from collections import Counter
from dataclasses import replace

from howsure._core.chain_question import ChainQuestion
from howsure._core.estimate import Usage, every_call
from howsure._estimator.setup import KindTally, kind_of
from howsure.evals._arrays import checked
from howsure.evals.data.files.exports import is_verdict
from howsure.evals.data.files.verdicts import as_verdict
from howsure.evals.policy.labelled import REVIEW, Labelled, check_outages
from howsure.evals.policy.repeats import Repeats
from howsure.evals.runs.grades import grade_of
from howsure.evals.runs.recording import NOT_STORED
from howsure.evals.runs.run import UNFINISHED, Result, Run, graded, scored_with
from howsure.nodes.scoring.functions import ask
from howsure.nodes.scoring.matching import Matching


def from_run(run: Run, method: str, field: str | None = None) -> Labelled:
    """Return the rows of a run's method, or of one that its replies can be rescored with.

    With a `field`, a row is right if that field is, and has that field's confidence.
    """
    setup, tally, repeats = scored_with(run, method), KindTally(), Repeats()
    right, scores, usage, failed, existing = [], [], Usage(), 0, False
    outages: Counter[str | None] = Counter()
    paths: dict[str, None] = {}
    results = run.results(method) if method in run.methods else run.rescore(method)
    for result in graded(run, results):
        if result.error == UNFINISHED:
            raise ValueError(
                f"the run at {run.path} has not finished {method!r}; repeat its command first"
            )
        if not repeats.is_new(result.row.columns, result.row.question):
            continue
        if estimate := result.estimate:
            made = every_call(estimate.samples, estimate.calls)
            if any(call.error == NOT_STORED for call in made):
                raise ValueError(
                    f"{method!r} needs calls that the run never made, so its scores are not those "
                    "that it gives live; add it to the run with howsure eval"
                )
            usage += estimate.usage
            outages.update({call.model for call in made if call.fault == "failed"})
        _check_verdict(result)
        failed += estimate is None
        verdict, score = _outcome(result, field)
        right.append(verdict)
        scores.append(score)
        paths |= dict.fromkeys(estimate.field_confidence if estimate else ())
        existing |= result.row.question.answer is not None
        if result.grade and not result.row.question.choices:
            tally.add(result.grade.kind, None)  # this process may lack the class
        elif not isinstance(result.row.question, ChainQuestion):
            tally.add(*kind_of(result.row.question.answer_type, result.row.question.choices))
    if field is not None and field not in paths:
        known = ", ".join(list(paths)[:20]) or "none"
        raise ValueError(f"no answer of the run has the field {field!r}; they have {known}")
    if setup.panel:
        check_outages(method, outages, len(right))
    setup = replace(setup, questions=tally.kinds())
    calls, tokens = usage.calls / len(right), usage.total_tokens / len(right)
    rows = Labelled(*checked(right, scores), method, calls, existing, setup, failed, tokens)
    return replace(rows, warnings=repeats.warnings())


def _outcome(result: Result, field: str | None) -> tuple[bool, float]:
    if (estimate := result.estimate) is None:
        return False, 0.0
    right, score = result.correct, estimate.confidence
    if field is not None:
        grade = result.grade or ask(grade_of(result.row, estimate.answer, Matching()))
        right = field in grade.fields or (right and result.row.correct is not None)
        score = estimate.field_confidence.get(field, 0.0)
    return right, score if estimate.is_backed else 0.0


def _check_verdict(result: Result) -> None:
    """Refuse a run on an inbox's export that is no fair sample, or that overrules a reviewer."""
    if not is_verdict(row := result.row.columns):
        return
    if row["kind"] != "audit":
        raise ValueError(f"row {result.row.id}: {REVIEW}")
    was_wrong = result.row.correct is None and not as_verdict(row.get("correct"))
    if was_wrong and str(row.get("answer")) in map(str, result.row.gold):
        raise ValueError(
            f"row {result.row.id}: its gold is an answer that the reviewer did not accept; "
            "run howsure eval anew with --gold-column reviewer_answer"
        )
