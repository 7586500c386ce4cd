"""The `howsure` command. Commands import what they need when they run, so that help is quick."""

import os
import sys
from io import TextIOWrapper

import typer

from howsure._cli.commands.ask import ask, graph
from howsure._cli.commands.policies import calibrate, label, watch
from howsure._cli.commands.review import review
from howsure._cli.commands.runs import eval, report, score
from howsure._cli.options import with_groups

app = typer.Typer(
    help="An answer and a confidence from any chat model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (ask, graph, score, eval, report, label, calibrate, watch):
    app.command()(with_groups(command))
app.add_typer(review, name="review")


def main(arguments: list[str] | None = None) -> int:
    """Run a command. Any mistake or failure becomes one line on stderr and a non-zero status."""
    if isinstance(sys.stdout, TextIOWrapper):  # an answer must not be lost to a narrow locale
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        return app(arguments, prog_name="howsure", standalone_mode=False) or 0
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except Exception as error:
        if os.environ.get("HOWSURE_DEBUG"):
            raise
        print(_describe(error), file=sys.stderr)
        return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if isinstance(error, ValueError):
        from howsure._question import explain

        message = explain(error)
    elif hasattr(error, "format_message"):  # a usage error, or the help that no arguments bring
        message = error.format_message()
        if message.startswith("Usage:"):
            return str(message)
    elif isinstance(error, LookupError | TypeError | ImportError | OSError):
        message = str(error)
    else:
        from howsure._model.errors import mistake_in

        said = f"{type(error).__name__}: {error}{_circumstances(error)}"
        message = ": ".join(filter(None, [mistake_in(error), said]))
    return "howsure: " + " ".join(message.split())


def _circumstances(error: Exception) -> str:
    """Return the address that a client tried, and the cause that its error leaves out."""
    try:
        url = error.request.url.copy_with(userinfo=b"", query=None)  # type: ignore[attr-defined]
    except (AttributeError, RuntimeError):
        return ""
    cause: BaseException = error
    while cause.__cause__ and str(cause.__cause__):
        cause = cause.__cause__
    return f" ({url})" if str(cause) in str(error) else f" ({url}: {cause})"
