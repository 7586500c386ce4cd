"""The options of a command that serves a page."""

from typing import Annotated

import typer

Host = Annotated[str, typer.Option(help="Any but a loopback address needs --token.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Token = Annotated[
    str | None, typer.Option(envvar="HOWSURE_REVIEW_TOKEN", help="What reviewers sign in with.")
]
