import runpy
from pathlib import Path

import pytest

from howsure import Inbox
from howsure.testing import ScriptedChatModel, tool_call
from tests.scripts import says, voting

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, model):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](model)
        return capsys.readouterr().out.splitlines()

    monkeypatch.chdir(tmp_path)
    return run


def test_rag_check(example):
    model = ScriptedChatModel({"You compare": "2: same as 1", "30 days of": says("30 days", 90)})
    assert example("rag_check", model) == [
        "30 days: 90%",
        "60 days: 0%",
        "  the passages suggest: 30 days",
    ]


def test_invoice(example):
    record = '{{"vendor": "Example Tools Ltd", "total": 120.5, "due": "2026-03-0{}"}}'
    assert example("invoice", voting(*[(record.format(day), 100) for day in "333311"])) == [
        "vendor: Example Tools Ltd (100%)",
        "total: 120.5 (100%)",
        "due: 2026-03-03 (67%)  <- check this",
        "whole invoice: 67%",
    ]


def test_tickets(example):
    model = ScriptedChatModel({"sue": says("legal", 40), "": says("billing", 90)})
    before = example("tickets", model)
    assert before[0].startswith("T-1  90%  accepted: billing")
    assert before[3].startswith("T-4  40%  waiting for review")
    inbox = Inbox("tickets-demo/inbox.db")
    inbox.decide(inbox.pending()[0].id, "approve", by="day-shift")
    assert example("tickets", model)[3].startswith("T-4  40%  approved: legal")
    assert len(model.calls) == 30


def test_refunds(example):
    def script(call):
        if call.messages[-1].type == "tool":
            return "Done."
        order, amount = (101, 40) if "101" in call.prompt else (102, 30 + (call.sample or 0))
        return tool_call("issue_refund", order=order, amount=amount)

    def payments():
        return [line.strip() for line in example("refunds", model) if "paid $" in line]

    model = ScriptedChatModel(script)
    assert payments() == ["paid $40 for order 101"]
    inbox = Inbox("refunds-demo/inbox.db")
    inbox.decide(inbox.pending()[0].id, {"type": "edit", "answer": {"order": 102, "amount": 15}})
    assert (payments(), payments()) == (["paid $15 for order 102"], [])


@pytest.mark.slow
def test_certify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "certify.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("at most 10% of such answers are wrong") == 2
    assert printed.splitlines()[-2:] == [
        "Refund order 1001. -> accepted",
        "Refund half of order 1002. -> waiting for review",
    ]


@pytest.mark.live
def test_rag_check_on_the_embedded_model(example):
    assert "60 days: 0%" in example("rag_check", "local")


@pytest.mark.live
def test_invoice_on_the_embedded_model(example):
    assert example("invoice", "local")[0].startswith("vendor: Example Tools")
