"""Show an estimate or a run, and the progress towards it, in a terminal."""

import sys
from collections import Counter
from collections.abc import AsyncIterable, Callable
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from howsure._core.display import doubtful, percent, stretches
from howsure._core.estimate import Claim, Usage, every_call
from howsure._estimate import Estimate
from howsure._policy import Policy
from howsure.evals.runs import Forecast, Run, RunStoppedError
from howsure.evals.runs.run import UNFINISHED, last_labels

_SOURCE_WIDTH = 56


async def with_progress(stream: AsyncIterable[Any]) -> Estimate:
    """Follow an estimator's stream on stderr, and return its estimate."""
    console = Console(stderr=True, highlight=False)
    total = drawn = 0
    with console.status("asking the model") as status:
        async for chunk in stream:
            if isinstance(chunk, Estimate):
                return chunk
            ((node, update),) = chunk.items()
            total += len(update.get("samples", ())) if node in ("prepare", "plan_round") else 0
            drawn += node in ("first_answer", "sample", "hinted_sample")
            is_lost = any(sample.fault for sample in update.get("samples", ()))
            line = f"{node} {'failed' if is_lost else 'done'}"
            line += f" ({drawn} of {total} samples)" if drawn else ""
            status.update(line)
            if not console.is_terminal:
                console.print(line)
    raise RuntimeError("the graph ended without an estimate")


def print_estimate(estimate: Estimate, policy: Policy | None = None) -> None:
    """Print the answer, the confidence and how the samples voted."""
    console = Console(highlight=False)
    answer = "none" if estimate.answer is None else shown(estimate.answer)
    doubts = doubtful(estimate.claims, policy.threshold if policy else None)
    parts = stretches(estimate.answer, doubts) if estimate.claims else ()
    marked = [(shown(text), "red underline" if claim else "") for text, claim in parts]
    console.print(Text.assemble("Answer:     ", *marked or [(answer, "bold")]), soft_wrap=True)
    note = "" if estimate.status == "ok" else f" ({estimate.status.replace('_', ' ')})"
    console.print(Text.assemble("Confidence: ", (percent(estimate.confidence), "bold"), note))
    for name, confidence in estimate.field_confidence.items():
        console.print(Text(f"  {shown(name)}: {percent(confidence)}"))
    if policy is not None:
        verdict = "accepted" if policy.passes(estimate) else "not accepted"
        console.print(f"Calibrated: {percent(estimate.calibrated_confidence or 0)}")
        console.print(Text.assemble("Policy:     ", (verdict, "bold")))
    console.print()
    console.print(_claims(estimate, doubts) if estimate.claims else _votes(estimate))
    made = every_call(estimate.samples, estimate.calls)
    for cause in dict.fromkeys(c.error for c in made if c.fault == "refused" and c.error):
        console.print(Text(f"Refused: {shown(cause)}"))
    usage = estimate.usage
    calls = _calls(usage)
    calls += " (stopped early)" if estimate.stopped_early else ""
    cached = f" ({usage.cached_tokens} cached)" if usage.cached_tokens else ""
    console.print(Text(f"\n{estimate.method}, {calls}, {usage.total_tokens} tokens{cached}", "dim"))
    if len(estimate.usage_by_model) > 1:
        for name, own in estimate.usage_by_model.items():
            line = f"  {shown(name)}: {_calls(own)}, {own.total_tokens} tokens"
            console.print(Text(line, "dim"))


def shown(value: Any) -> str:
    """Return a value as text that cannot steer the terminal."""
    if isinstance(value, list):
        return ", ".join(map(shown, value)) or "(none apply)"
    return "".join(c if c.isprintable() or c == "\n" else " " for c in str(value))


def _calls(usage: Usage) -> str:
    return f"{usage.calls} call{'s' * (usage.calls != 1)}"


def _claims(estimate: Estimate, doubts: list[Claim]) -> Table:
    table = Table("Confidence", Column("Claim", overflow="fold"), box=None, pad_edge=False)
    for claim in estimate.claims:
        text = Text(shown(claim.text))
        if claim.source:
            source = Text(shown(" ".join(claim.source.split())))
            source.truncate(_SOURCE_WIDTH, overflow="ellipsis")
            text.append(f"\nfrom: {source}", "dim")
        figure, is_doubtful = percent(claim.confidence), claim in doubts
        table.add_row(figure + " doubtful" * is_doubtful, text, style="red" * is_doubtful)
    return table


def _votes(estimate: Estimate) -> Table:
    is_weighed = any(sample.probability is not None for sample in estimate.samples)
    figure = "Token probability" if is_weighed else "Stated confidence"
    table = Table("Answer", "Votes", figure, box=None, pad_edge=False)
    stated = {
        s.index: "?" if s.confidence is None else percent(s.confidence) for s in estimate.samples
    }
    models = {s.index: s.model for s in estimate.samples if s.model}
    if is_panel := len(set(models.values())) > 1:
        table.add_column("Models", overflow="fold")

    def by(indices: list[int]) -> list[Text]:
        names = dict.fromkeys(models[index] for index in indices if index in models)
        return [Text(shown(", ".join(names)))] if is_panel else []

    groups = [(estimate.answer, estimate.agreeing)] if estimate.answer is not None else []
    groups += [(other.answer, other.samples) for other in estimate.alternatives if other.samples]
    for answer, indices in groups:
        votes = f"{len(indices)} of {len(estimate.samples)}"
        table.add_row(
            Text(shown(answer)), votes, " ".join(stated[index] for index in indices), *by(indices)
        )
    for other in [other for other in estimate.alternatives if not other.samples]:
        table.add_row(Text(shown(other.answer)), "", percent(other.support), style="dim")
    for fault, count in Counter(s.fault for s in estimate.samples if s.fault).items():
        lost = by([sample.index for sample in estimate.samples if sample.fault == fault])
        name = f"(lost: {fault.replace('_', ' ')})"
        table.add_row(name, f"{count} of {len(stated)}", "", *lost, style="dim")
    return table


def print_forecast(forecast: Forecast) -> None:
    """Print the calls of a dry run."""
    most = "At most " if forecast.stops_early else ""
    print(f"{most}{forecast.calls} calls to make, for {forecast.pending} of {forecast.rows} rows.")
    for label, calls in forecast.per_row.items():
        print(f"  {label}: {calls} for each row")
    print("Shared calls count once. Repairs, and for free text the judge and hints, come on top.")


def attempt(start: Callable[[], Run]) -> Run:
    """Carry out a run. If it stops early, say why in one line and exit."""
    try:
        return start()
    except RunStoppedError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        print("howsure: interrupted; the same command goes on from here", file=sys.stderr)
        raise


def exit_if_failed(run: Run) -> None:
    """Exit with an error if any row has no result, or a confidence that failed calls lowered."""
    counts = {label: run.counts(label) for label in last_labels(run)}
    worst = max(counts, key=lambda label: (counts[label]["failed"], counts[label]["lost"]))
    lost = max(count["lost"] for count in counts.values())
    troubles = [f"calls failed in {lost} of {run.size} rows"] if lost else []
    if failed := counts[worst]["failed"]:
        troubles.append(f"{failed} of {run.size} rows failed")
        errors = (r.error for r in run.results(worst) if r.error != UNFINISHED)
    else:
        estimates = filter(None, (result.estimate for result in run.results(worst)))
        calls = (call for each in estimates for call in every_call(each.samples, each.calls))
        errors = (call.error for call in calls if call.fault == "failed")
    if troubles:
        cause = next((f" ({error})" for error in errors if error), "")
        _fail(f"{', and '.join(troubles)}{cause}; the same command retries them")


def note_missing_calls(run: Run) -> None:
    """Say where a rescored run wanted calls that were not stored, since they lower confidence."""
    for label in run.methods:
        if lost := run.counts(label)["lost"]:
            message = f"{label} lacks calls in {lost} of {run.size} rows; they count as failed"
            print(f"howsure: {message}", file=sys.stderr)


def _fail(message: str) -> NoReturn:
    print("howsure:", *shown(message).split(), file=sys.stderr)
    raise typer.Exit(1)
