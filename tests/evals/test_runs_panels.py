"""Runs of several models: what they share, and the recommendation that comes of them."""

import html
import re
from collections import Counter
from pathlib import Path

import pytest

from howsure import create_estimator, fit_policy
from howsure._cli import main
from howsure._cli.options import open_models
from howsure.evals import Run, evaluate, score
from howsure.evals.report.recommendation import python_for
from howsure.testing import ScriptedChatModel
from tests.provider_server import Reply
from tests.released.files import RELEASES, restore
from tests.released.models import sampler
from tests.released.program import FINISHED
from tests.scripts import says

SECRET = "not-a-real-secret-0123456789"


def quiz(rows):
    lines = (f"What is {n} plus 0?,{n}" for n in range(rows))
    Path("rows.csv").write_text("\n".join(["question,gold", *lines]))
    return "rows.csv"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stating(**percents):
    return [ScriptedChatModel(says(1, p), model_name=name) for name, p in percents.items()]


def run_of(models, methods="cot", **options):
    return evaluate(quiz(2), models, methods, out="run", answer_type="number", **options)


def confidences(run):
    return {label: next(run.results(label)).estimate.confidence for label in run.methods}


def test_each_model_and_the_panel_are_compared_on_shared_calls():
    models = stating(a=90, b=60, c=30)
    forecast = run_of(models, "cot,support", dry_run=True)
    run = run_of(models, "cot,support")
    scores = {"a": 0.9, "b": 0.6, "c": 0.3, "a+b+c": 0.6}
    assert confidences(run) == {
        f"{method}@{names}": value
        for method in ("cot", "support")
        for names, value in scores.items()
    }
    assert [len(model.calls) for model in models] == [12] * 3
    assert (forecast.calls, forecast.per_row["support@a+b+c"]) == (36, 3)
    live = create_estimator(models).invoke(next(run.results("support")).row.question)
    assert next(run.results("support")).estimate == live == next(run.rescore("support")).estimate


def test_labels_name_members_and_any_panel_can_be_rescored():
    models = stating(a=90, b=60, c=30)
    run = run_of(models, "cot@3+openai:a, cot@b")
    assert confidences(run) == {"cot@c+a": 0.6, "cot@b": 0.6}
    assert confidences(run.save_rescored("again", "support@b+c,cot@a")) == {
        "support@b+c": 0.45,
        "cot@a": 0.9,
    }
    assert run_of(models, "majority-vote@a+b", dry_run=True).calls == 0
    with pytest.raises(ValueError, match="never made"):
        run.rescore("support@a+b", samples=3)
    with pytest.raises(ValueError, match="names the model 'd', but the models are a, b, c"):
        run_of(models, "cot@a+d")
    with pytest.raises(ValueError, match="needs c, which is not among the models given"):
        run_of(models[:2], "cot@a+c")


@pytest.mark.parametrize("phrasing", ["Ask me@noon about {answer}", "I said {answer} @ noon"])
def test_an_at_sign_in_a_hint_names_no_model(phrasing):
    a, b = stating(a=90, b=60)
    label = f"hybrid:samples=1:hints={phrasing}"
    run = run_of(a, label)
    assert (run.methods, run.setup(label)["hints"]) == ([label], phrasing)
    assert next(run.rescore(label)).estimate == next(run.results(label)).estimate
    assert run_of([a, b], label).methods == [label, f"{label}@b", f"{label}@a+b"]
    assert main(["report", "run"]) == 0


def test_one_set_up_by_two_names_takes_one_share_of_delta():
    policy = fit_policy(run_of(stating(a=90, b=90), "cot,support"))
    compared = [each.method for each in policy.compared]
    assert compared == ["cot@a", "cot@b", "cot@a+b", "support@a", "support@b"]


def test_a_model_joins_a_run_and_only_its_own_calls_are_paid_for():
    a, b = stating(a=90, b=60)
    run_of(a)
    assert confidences(run_of([b, a])) == {"cot": 0.9, "cot@b": 0.6, "cot@b+a": 0.75}
    assert run_of(b).methods == run_of(a).methods == ["cot", "cot@b", "cot@b+a"]
    assert len(a.calls) == len(b.calls) == 2
    with pytest.raises(ValueError, match=r"name was 'a' and is now 'c'.*To add a model"):
        run_of(stating(c=10))
    with pytest.raises(ValueError, match=r"temperature was None and is now 0\.5"):
        run_of([a, b.model_copy(update={"temperature": 0.5})])


def test_a_model_joins_a_released_run():
    restore(RELEASES[0] / "runs/sums.sql", Path("sums/run.sqlite"))
    before, first, (second,) = Run.open("sums").methods, sampler(), stating(b=50)
    run = FINISHED["sums"]([first, second], "sums")
    assert run.methods[: len(before)] == before
    assert f"top-k@{run.model}+b" in run.methods
    assert ([call for call in first.calls if call.sample == 0], bool(second.calls)) == ([], True)


def test_the_replies_of_namesakes_never_collide():
    models = [ScriptedChatModel(says(1, percent)) for percent in (90, 50)]
    assert list(confidences(run_of(models)).values()) == [0.9, 0.5, 0.7]
    with pytest.raises(ValueError, match="cannot tell ScriptedChatModel from ScriptedChatModel#2"):
        run_of(models[1])


def test_namesakes_are_told_apart_by_their_servers(server):
    models = [server.client("openai", base_url=f"{server.url}/v{n}") for n in (1, 2)]
    run_of(models)
    assert run_of(models[1], "vanilla").methods[-1] == "vanilla@gpt-4o#2"


def test_score_takes_a_list_as_one_panel_and_retries_a_member_that_was_down():
    a, b = stating(a=90, b=60)
    down = b.model_copy(update={"script": ConnectionError()})
    options = {"out": "out.csv", "answer_type": "number"}
    run = score(quiz(2), [a, down], **options)
    assert (confidences(run), run.counts("support")["lost"]) == ({"support@a+b": 0.45}, 2)
    with pytest.raises(ValueError, match="b failed in 2 of 2 rows"):
        fit_policy(run_of([a, down]))
    a, b = stating(a=90, b=60)
    policy = fit_policy([True] * 60, [0.7] * 60, estimator=create_estimator([a, b]))
    assert confidences(score("rows.csv", [a, b], policy=policy, **options)) == {"support@a+b": 0.75}
    assert (len(a.calls), len(b.calls)) == (0, 2)
    with pytest.raises(ValueError, match="another set-up"):
        score("rows.csv", [b, a], policy=policy, **options)


def gate_of(code, **names):
    exec(code, names)
    return names["gate"]


def test_calibrate_and_the_report_give_one_recommendation_that_runs(server, capsys, monkeypatch):
    def respond(body):  # each model is sure of itself, and wrong on rows of its own
        n = int(re.search(r"What is (\d+)", str(body["messages"]))[1])
        wrong = n % 5 == ["tiny", "claude-x"].index(body["model"])
        return Reply(says(n + 1000 * wrong, 90))

    server.respond = respond
    monkeypatch.setenv("ANTHROPIC_API_KEY", SECRET)
    hidden = server.url.replace("//", f"//user:{SECRET}@")
    models = ["--model", "tiny", "--model", "anthropic:claude-x"]
    models += ["--base-url", f"{hidden}/v1", "--base-url", server.url]
    command = ["eval", quiz(60), "--type", "number", "--method", "cot", "--out", "run"]
    assert main([*command, *models]) == 0
    assert Counter(body["model"] for body in server.requests) == {"tiny": 60, "claude-x": 60}

    capsys.readouterr()
    assert main(["calibrate", "run", "--max-error", "0.2", "--out", "policy.json"]) == 0
    headline, code = capsys.readouterr().out.strip().split("\n\n")[-2:]
    assert headline == (
        "Recommended: cot@tiny+claude-x. At a threshold of 90% it automates 60% of the rows "
        "within 20% error, for 2.0 calls and 30 tokens per answer."
    )
    assert main(["report", "run", "--policy", "policy.json"]) == 0
    page = html.unescape(re.sub("<.*?>", "", Path("run/report.html").read_text("utf-8")))
    for shown in (capsys.readouterr().out, page):
        assert headline in shown
        assert code in shown
        assert "lowest AURC" not in shown
    assert [path for path in Path("run").iterdir() if SECRET.encode() in path.read_bytes()] == []

    gate = gate_of(code)
    asked = [f"What is {n} plus 0?" for n in (2, 5)]
    assert [gate.invoke(question)["outcome"] for question in asked] == ["accepted", "abstained"]

    assert main(["ask", "What is 5?", "--type", "number", "--method", "cot", *models]) == 0
    assert re.search(r"1005 +1 of 2 +90% +tiny", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("label", "options", "part"),
    [
        ("support", {}, "'support', answer_type='number')"),
        ("hybrid:samples=2:hints=strong@2+1", {"seed": 3}, "hints='strong', seed=3, "),
        ("cot:judge=false@2", {"version": "v2"}, "judge=False, version='v2', "),
        ("cot", {"judge": "ollama"}, "judge="),
        ("vanilla", {"shots": 1, "judge": "ollama"}, "'judge': "),
        ("cot@1+2", {"key": abs}, "'cot', key=key, "),
        ("cot@3", {"prompts": {"cot": "Think."}}, ".setup('cot@own') | "),
    ],
)
def test_the_python_builds_the_set_up(server, monkeypatch, label, options, part):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.respond = lambda body: Reply(says(1, 80))
    own = stating(own=80)[0].with_retry()
    models = ["openai:gpt-4o", server.client("ollama", num_predict=99, top_p=0.9), own]
    if "judge" in options:
        options = {**options, "judge": server.client("ollama", model="judge")}
    run = run_of(models, label, **options)
    policy = fit_policy(run, method=run.methods[-1]).model_copy(update={"threshold": 0.8})
    policy.save("policy.json")
    code = python_for(run, policy.method, policy, Path("policy.json"))
    assert part in code
    assert gate_of(code, model=own, model_3=own, key=abs)


def test_the_report_follows_a_policy_for_a_method_that_was_rescored(capsys):
    evaluate(quiz(2), stating(a=90), "support,vanilla", out="run", answer_type="number")
    assert main(["calibrate", "run", "--method", "cot"]) == main(["report", "run"]) == 0
    assert capsys.readouterr().out.count("Nearest: cot.") == 2


def test_one_server_is_not_taken_for_that_of_two_providers(server, monkeypatch):
    *served, local = open_models(["a", "openai:b", "local"], [server.url])
    assert ([model.openai_api_base for model in served], local) == ([server.url] * 2, "local")
    assert open_models(["a", "anthropic:b"], [server.url, "-"])[1] == "anthropic:b"
    with pytest.raises(ValueError, match="once for each --model"):
        open_models(["a", "anthropic:b"], [server.url])
    monkeypatch.setenv("HOWSURE_MODEL", "local:my models/a.gguf")
    assert open_models(None, None) == ["local:my models/a.gguf"]
