"""`with_confidence`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from langchain_core.runnables import Runnable

from howsure._estimator.estimator import Estimator, assembly_of
from howsure._estimator.factory import create_method
from howsure._model.chain.caller import ChainCaller
from howsure._model.chain.checks import check_chain
from howsure._model.chain.reading import Signature
from howsure._model.connect import limited
from howsure._model.description import name_of
from howsure._model.limiter import Slots
from howsure._model.panel import Named
from howsure._model.patience import MAX_WAIT
from howsure.graphs.assembly import Assembly
from howsure.graphs.chain import CHAIN, OwnChain, Rerun
from howsure.graphs.parts import Method
from howsure.nodes.scoring.fields import Rule
from howsure.nodes.scoring.functions import Compare
from howsure.nodes.scoring.matching import Key


def with_confidence(
    chain: Runnable[Any, Any],
    samples: int = 5,
    *,
    fields: Mapping[str, Rule] | None = None,
    key: Key | None = None,
    compare: Compare | None = None,
    temperature: float | None = 0.7,
    seed: int | None = None,
    version: str | None = None,
    concurrency: int = 64,
    timeout: float | Literal["auto"] | None = "auto",
    max_wait: float = MAX_WAIT,
) -> Estimator:
    """Wrap your own chain so that it returns its output and a confidence.

    The chain runs once as it is, which gives the answer, and `samples` more times with only the
    temperature, the seed and caching changed. The confidence is the share of those that agree. The
    steps before its first model run only once.

    Args:
        chain: Such as `prompt | model.with_structured_output(Invoice)`. It is never changed.
        samples: The number of further runs, K.
        fields: A rule for some paths of the output: `unordered`, `ignore`, or a function of two
            values.
        key: A function of one output. Two agree if its results are equal.
        compare: A function of two outputs, in place of `key`.
        temperature: That of the samples. With `None`, they keep the model's own.
        seed: Seeds the samples, where the provider takes a seed.
        version: Your name for what a policy cannot see, such as the documents of a retriever.
        concurrency: The most runs in flight.
        timeout: The seconds after which a run is a lost sample, as for `create_estimator`.
        max_wait: The seconds for which a provider may refuse calls with 429, likewise.

    Raises:
        ValueError: If an option is not valid, or a sample would run a tool or write to a history.
    """
    options = {name: value for name, value in locals().items() if name not in ("chain", "timeout")}
    check_chain(chain, temperature)
    method = chain_method(Signature.of(chain), **options)
    runner = ChainCaller(chain, seed, max_wait)
    names = dict.fromkeys(map(name_of, runner.models))
    caller = limited(runner, runner.models, timeout, Slots(concurrency))
    caller = Named(caller, "+".join(names) or chain.get_name())
    return Estimator(Assembly(method, caller, caller))


def chain_method(signature: Signature, **options: Any) -> Method:
    """Return self-consistency with the user's chain for its source."""
    plain = create_method("self-consistency", judge=False, repair=False, **options)
    if signature.output is not None:
        plain.comparison.check(signature.output)
    settings = replace(plain.settings, method=CHAIN, prompts={})
    return Method(OwnChain(signature), Rerun(), plain.comparison, settings)


def is_chain(estimator: object) -> bool:
    """Say whether an estimator is from `with_confidence`, or is a fake of one."""
    if assembly := assembly_of(estimator):
        return assembly.method.source.name == CHAIN
    return bool(getattr(estimator, "fakes_chain", False))
