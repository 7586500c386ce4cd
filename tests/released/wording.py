"""What the methods say to a model, and the shape of their graphs."""

from langgraph.checkpoint.memory import InMemorySaver

from howsure import create_estimator, fit_policy
from howsure.testing import ScriptedChatModel
from tests.released.models import QUESTIONS, digest, fill_in, received, sampler
from tests.released.program import EXAMPLE, SCORERS
from tests.released.shop import Shop

PROMPTS = [
    *("vanilla", "cot", "plan-and-solve", "multi-step", "top-k", "self-probing"),
    *("metacognitive-single", "metacognitive"),
]
FAN_OUTS = [
    *("support", "self-consistency", "induced-consistency", "hybrid", "hybrid-sampled"),
    "majority-vote",
]
METHODS = {name: {"method": name} for name in PROMPTS + FAN_OUTS}
BRANCHES = {
    f"{method}, {prompt}": {"method": method, "prompt": prompt, "samples": 2}
    for method in ("support", "hybrid")
    for prompt in PROMPTS
}
OPTIONS = {
    "no judge": {"judge": False},
    "no seed": {"method": "hybrid", "seed": None},
    "own temperature": {"temperature": None},
    "early stop": {"early_stop": 0.5},
    "all hints": {"method": "hybrid", "hints": "all", "samples": 12},
    "own hint": {"method": "hybrid", "hints": ["Try {answer}."], "samples": 1},
    "two guesses": {"method": "top-k", "guesses": 2},
    "own prompts": {"samples": 2, "prompts": {"cot": "Think.", "scale": "Odds.", "judge": "Sort."}},
    **{f"examples, {prompt}": {"method": prompt, "examples": [EXAMPLE]} for prompt in PROMPTS},
}
VARIANTS = METHODS | BRANCHES | OPTIONS


AGENTS = {f"agent, {name}": name for name in ("calls-with-text", "claims", "claims-after-retry")}


def _estimator(variant, model):
    if variant in SCORERS:
        return SCORERS[variant][0](model)
    return create_estimator(model, **VARIANTS[variant])


def setup(variant):
    found = fit_policy([True, False], [0.9, 0.1], estimator=_estimator(variant, sampler())).setup
    # That entry is a note on how to compare set-ups, and says nothing about this one.
    return {**found, "model": {k: v for k, v in found["model"].items() if k != "added since 0.1"}}


def shape(variant):
    graph = _estimator(variant, sampler()).graph.get_graph(xray=True)
    edges = (f"{e.source} {'-?' if e.conditional else '->'} {e.target}" for e in graph.edges)
    return {"nodes": " ".join(sorted(graph.nodes)), "edges": ", ".join(sorted(edges))}


def _unreadable_at_first(call):
    return fill_in if "could not read" in call.prompt else "Hm."


def _summary(model, status):
    return f"{len(model.calls)} {digest(received(model))} {status}"


def calls(variant):
    """For each kind of question: the number of calls, a digest of them, and the status."""
    if variant in AGENTS:
        shop = Shop(AGENTS[variant], InMemorySaver())
        shop.pause()
        return {"turn": _summary(shop.model, "paused")}
    if variant in SCORERS:
        model = sampler(temperature=0.3)
        estimate = _estimator(variant, model).invoke(SCORERS[variant][1])
        return {"question": _summary(model, estimate.status)}
    kinds = QUESTIONS if variant in (*PROMPTS, "support", "hybrid") else ("number", "text")
    cases = {kind: (fill_in, QUESTIONS[kind]) for kind in kinds}
    if variant in PROMPTS:
        cases["repair"] = (_unreadable_at_first, QUESTIONS["number"])
    found = {}
    for kind, (script, question) in cases.items():
        model = ScriptedChatModel(script, temperature=0.3)
        estimate = create_estimator(model, **{"seed": 7, **VARIANTS[variant]}).invoke(question)
        found[kind] = _summary(model, estimate.status)
    return found


PINS = {
    "setups": (setup, [*METHODS, *(f"support, {p}" for p in PROMPTS), "hybrid, self-probing"]),
    "shapes": (
        shape,
        [
            *METHODS,
            "early stop",
            "support, metacognitive",
            "hybrid, self-probing",
            "tokens",
            "reasoned-tokens",
            "claims",
        ],
    ),
    "calls": (calls, [*VARIANTS, *(name for name in SCORERS if name != "field"), *AGENTS]),
}
