"""Records, tool calls and long replies that wait for review."""

import json
from contextlib import nullcontext
from copy import deepcopy
from datetime import date
from decimal import Decimal
from typing import Literal
from unittest.mock import patch

from langgraph.checkpoint.memory import InMemorySaver
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, computed_field, field_validator

from howsure import Estimate, Question, create_estimator, create_gate
from howsure._core.estimate import Claim
from howsure.testing import ScriptedChatModel
from tests.private import new_case, store_of
from tests.review.desk import thread


class Line(BaseModel):
    item: str
    quantity: int = Field(ge=1)
    unit_price: Decimal = Field(alias="unitPrice", decimal_places=2)


class Supplier(BaseModel):
    name: str
    postcode: str
    vat_id: str | None = None


class Invoice(BaseModel):
    number: str
    issued: date
    currency: Literal["EUR", "GBP", "USD"]
    paid: bool
    supplier: Supplier
    lines: list[Line]
    discount: float = 0.0
    note: str | None = None


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str | None = None


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str | None = None


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    colour: str = "red"


class Payment(BaseModel):
    means: Card | Bank = Field(discriminator="kind")
    by_year: dict[str, Card] = {}
    amount: float | str = Field(0.0, validation_alias=AliasChoices("sum", "total"))
    serial: int = 0
    loose: Loose = Loose()

    @computed_field
    def is_card(self) -> bool:
        return self.means.kind == "card"


PAYMENT = {"means": {"kind": "card"}, "serial": 10**30}


class Even(BaseModel):
    note: str
    counts: list[int]

    @field_validator("counts")
    @classmethod
    def _even(cls, counts):
        if sum(counts) % 2:
            raise ValueError("the sum is odd")
        return counts


SCAN = """Brandt & Söhne Bürobedarf
Lindenstraße 4, 01067 Dresden

INVOICE 00417            3 March 2030

  10  Copy paper A4, box        4.90
   2  Toner, black             61.00
   5  Ring binder               2.35
  l2  Whiteboard marker         1.20
   1  Desk lamp                24.50

Less 5.0% for members. Amounts in EUR.
Payable within 30 days."""

ROWS = [
    ("Copy paper A4, box", 10, "4.90"),
    ("Toner, black", 2, "61.00"),
    ("Ring binder", 5, "2.35"),
    ("Whiteboard marker", 2, "1.20"),
    ("Desk lamp", 1, "24.50"),
]
INVOICE = {
    "number": "00417",
    "issued": "2030-03-03",
    "currency": "EUR",
    "paid": False,
    "supplier": {"name": "Brandt & Söhne Bürobedarf", "postcode": "01067", "vat_id": None},
    "lines": [dict(zip(("item", "quantity", "unit_price"), row, strict=True)) for row in ROWS],
    "discount": 5.0,
    "note": "Payable within\r\n30 days.",
}

PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63fccfc0f01f0005000201a5f645400000000049454e44ae426082"
)

POLICY = [
    "Unused items can be returned within 30 days of delivery for a full refund.",
    "Refunds reach the original card within 5 to 10 working days. Return postage is 4.50 EUR.",
]
REPLY = """## Returning your lamp

I am sorry that it is not what you hoped for. You can return it **within 30 days** of delivery.

1. Pack it in its original box.
2. Print the label from [your orders](http://127.0.0.1:1/orders). Postage is **free** for members.

| Paid by | Refund takes |
|---|--:|
| Card | 5 to 10 working days |
| Voucher | `24` hours |

Please write again if anything is unclear."""


def changed(data, path, value):
    """Return a copy of JSON data with one value replaced."""
    data = holder = deepcopy(data)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    return data


def hold(inbox, *records, kind=Invoice, question="Read this invoice.", context=SCAN, **options):
    """Pause a gate on the first record, with the others as samples. Returns it and the review."""
    records = records or [*[INVOICE] * 3, *[changed(INVOICE, "lines.3.quantity", 12)] * 2]
    model = ScriptedChatModel([f"Answer: {json.dumps(r)}\nConfidence: 90%" for r in records])
    estimator = create_estimator(model, samples=len(records) - 1)
    options = {"threshold": 0.95, **options}
    gate = create_gate(estimator, checkpointer=InMemorySaver(), inbox=inbox, **options)
    asked = {"question": question, "context": context, "answer_type": kind}
    (pause,) = gate.invoke(asked, thread("t"))["__interrupt__"]
    return gate, inbox.get(pause.value["review_id"])


def queue_reply(inbox, text=REPLY, claims=None, question="Can I send my lamp back?"):
    """Queue a reply. `claims` has the confidence and the source of each of some stretches."""
    if claims is None:
        claims = {
            "You can return it **within 30 days** of delivery.": (1, POLICY[0]),
            "Postage is **free** for members.": (0.2, None),
            "Card | 5 to 10 working days": (0.7, POLICY[1]),
            "Voucher | `24` hours": (0, None),
        }
    found = [
        Claim(text=part, start=(at := text.index(part)), end=at + len(part), confidence=c, source=s)
        for part, (c, s) in claims.items()
        if part in text
    ]
    estimate = Estimate(answer=text, confidence=0, status="ok", method="claims", claims=found)
    case = {**new_case(Question(question, context=POLICY), estimate), "threshold": 0.8}
    store_of(inbox).add(case, "review", "t")
    return inbox.get(case["id"])


def without_classes(is_so=True):
    """Be a process that has not imported the answer's class, as the page is without `--app`."""
    return patch("howsure._question.classes_named", lambda *_: []) if is_so else nullcontext()
