"""Read a file whose columns are the input of the user's own chain."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from howsure._core.serialise import load_instance
from howsure._model.chain.inspect import Signature
from howsure._question import ChainQuestion, explain
from howsure.evals.data._dataset import Dataset, Row, select
from howsure.evals.data.files.cells import checked
from howsure.evals.data.files.entries import Entry
from howsure.evals.data.files.headers import NAMES, PERHAPS_GOLD, fold
from howsure.evals.data.files.opening import keep, read_records
from howsure.evals.data.files.tables import is_blank

_WHOLE = "input"

_log = logging.getLogger("howsure")


def open_inputs(
    path: Path,
    signature: Signature,
    *,
    needs_gold: bool,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """As `open_file`. `columns` gives the header for a variable of the chain, `gold` or `id`."""
    path, named = path.expanduser(), dict(columns or {})
    anchors = [*filter(None, named.values()), *(signature.required or ())]
    try:
        records = read_records(path, anchors[0] if anchors else None, encoding=encoding)
        spool, headers, total = keep(records)
        layout = _Layout.of(signature, headers, named, needs_gold)
        ids = set()
        for place, entry in spool:
            try:
                layout.row("", entry)
            except ValueError as error:
                raise ValueError(f"{place}: {explain(error)}") from None
            ids.add(str(entry.get(layout.id or "") or ""))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    has_ids = len(ids - {""}) == total

    def rows() -> Iterator[Row]:
        for number, (_, entry) in enumerate(spool, start=1):
            yield layout.row(str(entry[layout.id or ""] if has_ids else number), entry)

    used = ", ".join(map(repr, layout.inputs.values()))
    gold = f"; gold {layout.gold!r}" if layout.gold else ""
    _log.info("%s", reading := f"Columns of {path.name}: input {used}{gold}")
    scored = select(total, limit, seed)
    return Dataset(path.name, headers, "accuracy", rows, scored, seed or 0, reading=reading)


@dataclass(frozen=True)
class _Layout:
    signature: Signature
    inputs: dict[str, str]
    gold: str | None
    id: str | None
    needs_gold: bool

    @classmethod
    def of(
        cls, signature: Signature, headers: Sequence[str], named: dict[str, str], needs_gold: bool
    ) -> "_Layout":
        def find(name: str) -> str | None:
            return (
                name
                if name in headers
                else next((h for h in headers if fold(h) == fold(name)), None)
            )

        def header(role: str) -> str:
            if (found := find(name := named.get(role, role))) is None:
                raise ValueError(
                    f"there is no column {name!r}; found {', '.join(map(repr, headers)):.300}. "
                    f"Name it, as in columns={{{role!r}: 'Header'}}"
                )
            return found

        variables = signature.required or [role for role in named if role not in ("gold", "id")]
        if unknown := set(named) - {*variables, *signature.optional, "gold", "id"}:
            raise ValueError(f"the chain has no variable {min(unknown)!r}")
        inputs = {name: header(name) for name in variables}
        inputs |= {name: header(name) for name in signature.optional if find(named.get(name, name))}
        free = [each for each in headers if each not in inputs.values()]
        gold = header("gold") if named.get("gold") else None
        if "gold" not in named:
            gold = _gold_among(free, needs_gold)
        if needs_gold and gold is None:
            header("gold")
        if gold in inputs.values():
            raise ValueError(f"the column {gold!r} cannot be the gold, as the chain would see it")
        id = header("id") if named.get("id") else find("id")
        if signature.required is None:  # so the chain may use any column
            rest = [
                each for each in free if each not in (gold, id if signature.takes_text else None)
            ]
            inputs = inputs if signature.takes_text and inputs else {h: h for h in rest} | inputs
        if signature.takes_text and len(inputs) != 1:
            raise ValueError(
                f"the chain takes one text, which could be in {' or '.join(map(repr, inputs))}. "
                f"Name it, as in columns={{{_WHOLE!r}: 'Header'}}"
            )
        return cls(signature, inputs, gold, id, needs_gold)

    def row(self, id: str, entry: Entry) -> Row:
        cells = {name: entry.get(header) for name, header in self.inputs.items()}
        if cells and all(map(is_blank, cells.values())):
            raise ValueError("the chain's input is empty")
        given = {
            name: "" if cell is None else cell
            for name, cell in cells.items()
            if cell is not None or name not in self.signature.optional
        }
        value = given.popitem()[1] if self.signature.takes_text else given
        question = ChainQuestion.of(value, self.signature.output)
        try:
            return Row(id, question, (self._gold(entry),), entry)
        except ValueError:
            if self.needs_gold:
                raise
            return Row(id, question, (), entry)

    def _gold(self, entry: Entry) -> Any:
        if is_blank(cell := entry.get(self.gold or "")) and cell not in ([], {}):
            raise ValueError("the gold answer is empty")
        gold = checked(cell, "gold answer")
        return gold if self.signature.output is None else _record(self.signature.output, gold)


def _gold_among(headers: Sequence[str], needs_gold: bool) -> str | None:
    claims = [header for header in headers if fold(header) in NAMES["gold"]]
    if needs_gold and not claims:
        claims = [header for header in headers if fold(header) in ("answer", *PERHAPS_GOLD)]
    if len(claims) > 1:
        raise ValueError(f"the gold could be in {' or '.join(map(repr, claims))}; name it")
    return claims[0] if claims else None


def _record(kind: type[BaseModel], gold: Any) -> Any:
    """Check gold against the chain's class. It may leave out fields, such as those ignored."""
    try:
        data = json.loads(gold) if isinstance(gold, str) else gold
        load_instance(kind, data)
    except ValidationError as error:
        if any(problem["type"] != "missing" for problem in error.errors()):
            raise ValueError(f"the gold answer is no {kind.__name__}: {explain(error)}") from None
    except ValueError as error:
        raise ValueError(f"the gold answer is not JSON ({error})") from None
    return data
