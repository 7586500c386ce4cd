"""The options that `score` and `eval` share. `ask` takes `--type` too."""

from typing import Annotated

import typer


def _column(holds: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="HEADER", help=f"The column with {holds}.")  # type: ignore[no-any-return]


QuestionColumn = Annotated[str | None, _column("the question")]
ChoicesColumn = Annotated[str | None, _column("the choices")]
ContextColumn = Annotated[str | None, _column("a passage to answer from")]
AnswerColumn = Annotated[str | None, _column("an existing answer to score")]
GoldColumn = Annotated[str | None, _column("the right answer")]
CorrectColumn = Annotated[str | None, _column("a yes or a no: is the existing answer right?")]
IdColumn = Annotated[str | None, _column("the row's id")]
TypeFlag = Annotated[
    str | None,
    typer.Option("--type", help="choice, number, boolean, text, code, labels or entities."),
]
Choices = Annotated[
    list[str] | None, typer.Option("--choice", help="An option for every row; repeat for each.")
]
Encoding = Annotated[
    str | None, typer.Option(help="The file's encoding, if it is neither Unicode nor Windows-1252.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only so many rows.")]
RunSeed = Annotated[
    int | None, typer.Option(help="Seeds the choice of rows, hints, and samples where it can.")
]
Concurrency = Annotated[int, typer.Option(min=1, help="The most calls in flight to each model.")]
PromptCache = Annotated[
    str, typer.Option(help="For long prompts: mark, off, or warm to send one call ahead.")
]
MaxCalls = Annotated[
    int | None, typer.Option(min=0, help="Stop rather than make more calls; the run can resume.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the calls, and make none.")]


def named_columns(**headers: str | None) -> dict[str, str]:
    """Return the header of each role that a flag names."""
    return {role: header for role, header in headers.items() if header is not None}
