"""The options that `score`, `eval` and `label` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, cast

import typer

from howsure._cli.models import ModelFlags

if TYPE_CHECKING:
    from howsure.evals.runs.api import Options


def _column(holds: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="HEADER", help=f"The column with {holds}.")  # type: ignore[no-any-return]


GoldColumn = Annotated[str | None, _column("the right answer")]
CorrectColumn = Annotated[str | None, _column("a yes or a no: is the existing answer right?")]
TypeFlag = Annotated[
    str | None,
    typer.Option("--type", help="choice, number, boolean, text, code, labels or entities."),
]
Encoding = Annotated[
    str | None, typer.Option(help="The file's encoding, if it is neither Unicode nor Windows-1252.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only so many rows.")]
RunSeed = Annotated[
    int | None, typer.Option(help="Seeds the choice of rows, hints, and samples where it can.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the calls, and make none.")]


@dataclass(frozen=True)
class FileFlags:
    """How a file of questions is read."""

    question_column: Annotated[str | None, _column("the question")] = None
    choices_column: Annotated[str | None, _column("the choices")] = None
    context_column: Annotated[str | None, _column("a passage to answer from")] = None
    answer_column: Annotated[str | None, _column("an existing answer to score")] = None
    id_column: Annotated[str | None, _column("the row's id")] = None
    answer_type: TypeFlag = None
    choices: Annotated[
        list[str] | None, typer.Option("--choice", help="An option for every row; repeat for each.")
    ] = None
    encoding: Encoding = None

    def options(self, **headers: str | None) -> "Options":
        """Return them as a run takes them, with the headers of any further roles."""
        headers |= {
            "question": self.question_column,
            "choices": self.choices_column,
            "context": self.context_column,
            "answer": self.answer_column,
            "id": self.id_column,
        }
        return {
            "columns": {role: header for role, header in headers.items() if header is not None},
            "answer_type": self.answer_type,
            "choices": self.choices or None,
            "encoding": self.encoding,
        }


@dataclass(frozen=True)
class RunFlags(ModelFlags):
    """How a run calls its models."""

    concurrency: Annotated[
        int, typer.Option(min=1, help="The most calls in flight to each model.")
    ] = 16
    max_calls: Annotated[
        int | None,
        typer.Option(min=0, help="Stop rather than make more calls; the run can resume."),
    ] = None

    def of_run(self) -> "Options":
        """Return them as a run takes them."""
        return cast("Options", {**self.options(), "progress": True})
