"""Pin a release: have it write the files that every later version must open.

From the root of this repository, with the release checked out elsewhere:

    PYTHONPATH=CHECKOUT:. python -P -m tests.released.write tests/released/NAME

The tests beside this file find the new folder. A folder that is committed is never written again.
"""

import pickle
import re
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from langgraph.checkpoint.sqlite import SqliteSaver

import howsure
from howsure import Inbox, create_estimator, create_gate, fit_policy
from howsure.evals import RunStoppedError
from tests.released import files, interface, program, shop, wording
from tests.released.models import QUESTIONS, WARRANTY, received, sampler

DECADES = 30 * 365 * 24 * 3600


def write_estimates(folder):
    made = {
        "text": create_estimator(sampler(), "hybrid", samples=2),
        "record": create_estimator(sampler(), samples=2),
        "number": create_estimator(sampler(), "metacognitive"),
        "choice": create_estimator(sampler(), "top-k"),
    }
    estimates = {kind: estimator.invoke(QUESTIONS[kind]) for kind, estimator in made.items()}
    for kind in ("panel", "tokens", "claims", "claims-sampled", "chain", "calls"):
        build, question = program.SCORERS[kind]
        long = {"answer": WARRANTY} if kind.startswith("claims") else {}
        estimates[kind] = build(sampler()).invoke(question | long)
    for kind, estimate in estimates.items():
        (folder / f"{kind}.json").write_text(estimate.to_json() + "\n")


def write_runs(folder):
    facts = {}
    for name, command in (program.FINISHED | program.UNFINISHED).items():
        whole, model = sampler(), sampler()
        run = command(whole, f"whole-{name}")
        cap = len(whole.calls) // 2 + 1 if name in program.UNFINISHED else None
        with suppress(RunStoppedError):
            command(model, name, max_calls=cap, concurrency=1)
        files.dump(f"{name}/run.sqlite", folder / f"{name}.sql.gz")
        forecast = command(sampler(), name, dry_run=True)
        left = received(whole)
        for call in received(model):
            left.remove(call)
        facts[name] = {
            "results": {label: program.outcomes(run.results(label)) for label in run.methods},
            "forecast": forecast.calls,
            "left": left,
        }
    files.write(folder / "facts.json", facts)


def fit(name, place):
    if name == "chosen":
        return fit_policy("sums", max_error=0.7, delta=0.4)
    if name in program.FINISHED or name == "field":
        run, field = ("chain", "total") if name == "field" else (name, None)
        method = "support@1+2" if name == "panel" else None
        return fit_policy(run, max_error=0.7, delta=0.4, method=method, field=field)
    # Each has its own number of rows, and so its own id.
    rows = {"isotonic": 1000, "no-threshold": 12}.get(name, 100 + place)
    correct = [n % 5 > 0 or n % 15 == 0 for n in range(rows)]
    confidence = [0.4 + n % 3 / 10 if n % 5 else 0.1 for n in range(rows)]
    return fit_policy(correct, confidence, estimator=program.ESTIMATORS[name]())


def write_policies(folder):
    """Fit each policy, and have one answer that it accepts audited."""
    facts, inbox = {}, Inbox("inbox.db", queue="audits")
    for place, (name, build) in enumerate(program.ESTIMATORS.items()):
        policy = fit(name, place)
        policy.save(folder / f"{name}.json")
        is_audited = name not in ("openai", "no-threshold")
        if is_audited:
            gate = create_gate(build(), policy=policy, inbox=inbox, audit_rate=1)
            gate.invoke(program.question_for(name))
            (audit,) = inbox.pending()
            inbox.decide(audit.id, "approve")
        facts[name] = {"id": policy.id, "audited": int(is_audited), "chance": policy.calibrate(0.3)}
    files.write(folder / "facts.json", facts)


def write_threads(saver):
    for name, given in program.THREADS.items():
        graph = program.gated(name, program.agent_model(), saver, Inbox("inbox.db", queue=name))
        graph.invoke(given, program.thread(name))
        if name == "batch":
            graph.invoke(program.resume({"type": "edit", "answer": 13}), program.thread(name))


def write_shop(folder, saver):
    """Pause each of the shop's threads. One more has a decision that no worker has applied."""
    facts = {}
    for name in [name for name in shop.THREADS if name != "call-decided"]:
        inbox = Inbox("inbox.db", queue=name)
        request = shop.Shop(name, saver, inbox).pause()
        facts[name] = {
            "actions": [action["args"] for action in request["action_requests"]],
            "reviews": shop.shown(inbox),
        }
    for kind in ("call", "claims"):
        files.write(folder / f"{kind}.json", {n: facts[n] for n in facts if n.startswith(kind)})
    inbox = Inbox("inbox.db", queue="call-decided")
    shop.Shop("call-decided", saver, inbox).pause()
    inbox.decide(inbox.pending()[0].id, "approve", by="day-shift")


def write_team(folder, saver):
    """Fill one queue with leases, priorities, expiry and an event that no hook has heard."""
    hooked = Inbox("inbox.db", queue="team", on_event=lambda event, review: None)
    inbox, ids = Inbox("inbox.db", queue="team"), {}
    threads = {
        "unheard": (9, {}),
        "leased": (3, {}),
        "lapsed": (2, {}),
        "plain": (0, {"expires_in": DECADES}),
        "queued": (0, {"on_low": "queue"}),
        "expiring": (0, {"expires_in": 5}),
    }
    for name, (priority, options) in threads.items():
        gate = program.team(sampler(), saver, hooked if name == "unheard" else inbox, **options)
        metadata = {"review_priority": priority, "review_metadata": {"customer": name}}
        gate.invoke(QUESTIONS["choice"], {**program.thread(name), "metadata": metadata})
        ids[name] = inbox.pending(metadata={"customer": name})[0].id
    inbox.decide(ids["unheard"], {"type": "edit", "answer": "legal"}, by="day-shift")
    inbox.claim(by="day-shift", lease=DECADES)
    inbox.claim(by="late-shift", lease=1)
    files.write(folder / "team.json", {"team": ids})


def write_labels(folder):
    """Label the rows that have no gold on the page: one right, one corrected and one wrong."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home = f"http://127.0.0.1:{port}"
    transport = httpx.HTTPTransport(retries=6)
    options = {"headers": {"origin": home}, "follow_redirects": True, "transport": transport}
    with ThreadPoolExecutor() as pool, httpx.Client(base_url=home, **options) as client:
        pool.submit(program.labelled, sampler(), port=port)
        for key in ("approve", "option-2", "reject"):
            while not (page := client.get("/")).url.path.startswith("/rows/"):
                time.sleep(0.1)
            seen = re.search(r'name="seen" value="(\w+)"', page.text)[1]
            client.post(page.url.path, data={"type": key, "seen": seen}).raise_for_status()
        client.post("/finish").raise_for_status()
    shutil.copy("labelled.jsonl", folder)
    files.dump("labelled.jsonl.run/run.sqlite", folder / "run.sql.gz")
    fit_policy("labelled.jsonl", max_error=0.7, delta=0.4).save(folder / "policy.json")


def write_desk(folder, saver):
    """Fill one queue with a review or an audit of each status, on a thread of that name."""
    inbox = Inbox("inbox.db", queue="desk")
    gate = program.desk(sampler(), saver, inbox)
    decisions = {
        "applied": {"type": "reject", "message": "Ask again."},
        "decided": {"type": "edit", "answer": "legal"},
        "recorded": "reject",
    }
    for name in ("applied", "direct", "decided", "recorded", "open", "open-audit"):
        question = (
            "Which team?" if name in ("recorded", "open-audit") else "Which team? It is hard."
        )
        gate.invoke({**QUESTIONS["choice"], "question": question}, program.thread(name))
        if name in decisions:
            inbox.decide(inbox.pending()[0].id, decisions[name], by="day-shift")
        if name == "applied":
            inbox.apply(gate)
        if name == "direct":
            gate.invoke(program.resume({"type": "approve"}), program.thread(name))
    files.write(folder / "verdicts.json", {row["thread_id"]: row for row in inbox.export()})


def write_objects(folder, saver):
    objects = program.keepsakes(folder)
    program.own_graph(saver).invoke(objects, program.thread("own"))
    for name, value in objects.items():
        (folder / f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))


def write_interface(folder):
    checkout = Path(howsure.__file__).parents[1]
    pages = [checkout / "README.md", *sorted(checkout.glob("docs/**/*.md"))]
    texts = {page: page.read_text("utf-8") for page in pages}
    for page, text in texts.items():
        blocks = re.findall(r"^```python\n.*?^```\n", text, re.DOTALL | re.MULTILINE)
        # A block that loads the embedded model needs a download, and later blocks use that model.
        if kept := list(takewhile(lambda block: "LocalChatModel(" not in block, blocks)):
            name = "-".join(page.relative_to(checkout).parts).removeprefix("docs-")
            (folder / "programs" / name).write_text("\n".join(kept), "utf-8")
    files.write(folder / "names.json", interface.names("\n".join(texts.values())))
    files.write(folder / "flags.json", interface.flags())
    for name, (observe, variants) in wording.PINS.items():
        files.write(folder / f"{name}.json", {variant: observe(variant) for variant in variants})


def main(folder):
    print(f"Pinning {Path(howsure.__file__).parent}")
    for part in ("estimates", "runs", "policies", "labels", "shop", "pickles", "programs"):
        (folder / part).mkdir(parents=True)
    with TemporaryDirectory() as scratch, chdir(scratch):
        write_estimates(folder / "estimates")
        write_runs(folder / "runs")
        write_policies(folder / "policies")
        write_labels(folder / "labels")
        with SqliteSaver.from_conn_string("threads.db") as saver:
            write_threads(saver)
            write_desk(folder, saver)
            write_objects(folder, saver)
            write_shop(folder / "shop", saver)
            write_team(folder, saver)
        files.dump("inbox.db", folder / "inbox.sql.gz")
        files.dump("threads.db", folder / "threads.sql.gz")
        write_interface(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
