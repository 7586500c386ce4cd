"""`howsure review`."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from howsure._cli.options import Host, Port, Token

if TYPE_CHECKING:
    from howsure.review import Inbox, Review

review = typer.Typer(rich_markup_mode=None)

Location = Annotated[
    str | None,
    typer.Option("--inbox", help="A file or a URL; by default HOWSURE_INBOX or howsure-inbox.db."),
]
Queue = Annotated[str | None, typer.Option(help="The queue within the inbox; by default, default.")]
App = Annotated[
    str | None,
    typer.Option(help="The graph to resume: module:name, file.py:name, or a server's URL/name."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print a line of JSON for each review.")]


@review.callback(invoke_without_command=True)
def _group(
    context: typer.Context, inbox: Location = None, queue: Queue = None, as_json: AsJson = False
) -> None:
    """List and decide the answers that wait for a person."""
    context.obj = (inbox, queue, as_json)
    if context.invoked_subcommand is None:
        list_reviews(context)


@review.command("list")
def list_reviews(
    context: typer.Context,
    inbox: Location = None,
    queue: Queue = None,
    limit: Annotated[int, typer.Option(min=1, help="The most reviews to show.")] = 50,
    after: Annotated[str | None, typer.Option(help="Begin after the review with this id.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(help="Only reviews with this metadata, as key=value.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the open reviews, by priority and then oldest first."""
    from howsure.review._inbox import store_of
    from howsure.review._resume import failures
    from howsure.review._review import labelled_row

    if wrong := [text for text in where or () if "=" not in text]:
        raise ValueError(f"--where is key=value, not {wrong[0]!r}")
    opened = _open(context, inbox, queue)
    metadata = dict(text.split("=", 1) for text in where or ())
    found = opened.pending(limit + 1, after, metadata=metadata)
    page = found[:limit]
    if as_json or context.obj[2]:
        _print_json(
            {**labelled_row(r), "alternatives": r.alternatives, "error": r.error} for r in page
        )
    elif page:
        _print_table(page)
    else:
        which = " with that metadata" if where else ""
        print(f"Nothing{which} is waiting in {_line(repr(opened))}.")
    if len(found) > limit:
        print(f"There are more: add --after {page[-1].id}", file=sys.stderr)
    for troubled in [*(r for r in page if r.error), *failures(store_of(opened), 5)]:
        print(_line(f"{troubled.id[:8]} is {troubled.status}: {troubled.error}"), file=sys.stderr)


@review.command()
def decide(
    context: typer.Context,
    id: Annotated[str, typer.Argument(help="The review's id, or a prefix of it.")],
    decision: Literal["approve", "edit", "reject", "respond"],
    answer: Annotated[str | None, typer.Option(help="The right answer or calls, for edit.")] = None,
    message: Annotated[str | None, typer.Option(help="The reply, or a reason.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides.")] = None,
    app: App = None,
    inbox: Location = None,
    queue: Queue = None,
) -> None:
    """Store a decision. With --app, also resume the threads that are decided."""
    import asyncio
    from contextlib import nullcontext

    from howsure._gate.decisions import check_commas
    from howsure.review._application import apply_either, open_graph
    from howsure.review._inbox import store_of
    from howsure.review._review import describe_decision

    if (decision == "edit") != (answer is not None):
        raise ValueError("edit needs --answer, and no other decision takes it")
    if decision == "edit" and message is not None:
        raise ValueError("edit takes no --message")
    opened = _open(context, inbox, queue)

    async def store_and_apply() -> None:
        # The graph comes first: a mistyped --app stores nothing, and its classes check the edit.
        async with open_graph(app) if app else nullcontext() as graph:
            store_of(opened).notifier.adopt()
            given = {"type": decision, "answer": answer, "message": message}
            check_commas(opened.get(id).case, given)
            stored = opened.decide(id, given, by)
            print(_line(f"{stored.id[:8]} was {describe_decision(stored)}"))
            if graph is None or stored.kind != "review":
                return
            await apply_either(opened, graph)
        stored = opened.get(stored.id)
        if stored.status != "applied":
            reason = stored.error or "another worker has its thread"
            raise ValueError(f"{stored.id[:8]} is {stored.status}, and not applied: {reason}")
        print(_line(f"thread {stored.thread_id} was resumed"))

    try:
        asyncio.run(store_and_apply())
    except ValueError as error:
        from howsure._question import explain

        raise ValueError(_line(explain(error))) from error  # it may quote a name or a reply


@review.command()
def export(context: typer.Context, inbox: Location = None, queue: Queue = None) -> None:
    """Print every verdict as a labelled row of JSON."""
    _print_json(_open(context, inbox, queue).export())


@review.command()
def delete(
    context: typer.Context,
    id: Annotated[str | None, typer.Argument(help="A review's id, or a prefix of it.")] = None,
    thread: Annotated[str | None, typer.Option(help="All that is stored of this thread.")] = None,
    older_than_days: Annotated[
        float | None, typer.Option(help="All that is older, and no longer waits.")
    ] = None,
    inbox: Location = None,
    queue: Queue = None,
) -> None:
    """Erase content for good. A review that still waits is rejected."""
    opened = _open(context, inbox, queue)
    count = opened.delete(id, thread_id=thread, older_than_days=older_than_days)
    print(f"Erased {count:,} review{'s' * (count != 1)} in {_line(repr(opened))}.")


@review.command()
def serve(
    context: typer.Context,
    host: Host = "127.0.0.1",
    port: Port = 8765,
    token: Token = None,
    app: App = None,
    inbox: Location = None,
    queue: Queue = None,
) -> None:
    """Serve the review page. With --app, resume threads as they are decided."""
    import asyncio

    from howsure.review.web import app as desk
    from howsure.review.web.auth import check_binding

    check_binding(host, token)
    # An application may be starting for the first time, and have queued nothing yet.
    opened = _open(context, inbox, queue, create=app is not None)
    asyncio.run(desk.serve(opened, host, port, token, app))


def _open(
    context: typer.Context, inbox: str | None, queue: str | None, *, create: bool = False
) -> "Inbox":
    """Open the inbox that is named after the subcommand, or else before it."""
    from howsure.review import Inbox

    return Inbox(inbox or context.obj[0], queue=queue or context.obj[1] or "default", create=create)


def _print_json(rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row))  # ASCII only, so no control character reaches a terminal


def _print_table(reviews: "list[Review]") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from howsure._gate.case import is_calls, shown_confidence
    from howsure.parsers.types.calls import write_calls

    table = Table(box=None, pad_edge=False)
    for heading in ("Id", "Kind", "Confidence"):
        table.add_column(heading, no_wrap=True, min_width=8 if heading == "Id" else None)
    table.add_column("Answer", max_width=30, overflow="fold")
    table.add_column("Question", overflow="fold")
    for item in reviews:
        answer = "(none)" if item.answer is None else item.answer
        texts = [Text(_line(value, 160)) for value in (answer, item.question)]
        if is_calls(item.case) and item.answer is not None:  # whose end must not go unseen
            texts[0] = Text(_line(write_calls(item.answer), sys.maxsize))
        table.add_row(item.id[:8], item.kind, shown_confidence(item.case), *texts)
    Console(highlight=False).print(table)


def _line(value: Any, longest: int = 1000) -> str:
    from howsure._cli.display import shown

    text = " ".join(shown(value).split())
    return text if len(text) <= longest else text[: longest - 1] + "…"
