"""`howsure ask` and `graph`."""

import json
from typing import Annotated

import typer

from howsure._cli.options import AnySetup, MethodName, ModelFlags, PolicyFile, TypeFlag, open_policy


def ask(
    question: Annotated[str, typer.Argument(help="The question; claims can do without.")] = "",
    *,
    choice: Annotated[list[str] | None, typer.Option(help="An option; repeat for each.")] = None,
    answer_type: TypeFlag = None,
    context: Annotated[list[str] | None, typer.Option(help="A passage to answer from.")] = None,
    answer: Annotated[str | None, typer.Option(help="An existing answer to score.")] = None,
    calling: ModelFlags,
    method: MethodName = "support",
    policy_file: PolicyFile = None,
    any_setup: AnySetup = False,
    seed: Annotated[
        int | None, typer.Option(help="Seeds hints, and samples where the model can.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimate as JSON.")] = False,
) -> None:
    """Answer a question, and say how sure the answer is."""
    import asyncio

    from howsure import Question, create_estimator
    from howsure._cli.display import print_estimate, with_progress
    from howsure._estimator.labels import arguments_in
    from howsure._estimator.setup import check_answers, check_no_agent, check_question, check_setup
    from howsure._model.connect import load_weights, resolve_model

    asked = Question(
        question, choices=choice, answer_type=answer_type, context=context or None, answer=answer
    )
    policy = open_policy(policy_file, any_setup)
    models = list(map(resolve_model, calling.open() or ()))
    name, options = arguments_in(method)
    estimator = create_estimator(models or None, name, **options | calling.options(), seed=seed)
    load_weights(models)  # now, so that its progress bars do not run into the command's
    if policy is not None:
        check_no_agent(policy)
        check_setup(policy, estimator)
        check_question(policy, asked)
        check_answers(policy, existing=answer is not None)
    estimate = asyncio.run(with_progress(estimator.astream(asked)))  # Ctrl-C cancels async calls
    if policy is not None:
        estimate = policy.apply(estimate)
    if not as_json:
        print_estimate(estimate, policy)
    elif policy is None:
        print(estimate.to_json())
    else:
        print(json.dumps(json.loads(estimate.to_json()) | {"accepted": policy.passes(estimate)}))


def graph(
    method: Annotated[str, typer.Argument(help="The method to draw.")],
    prompt: Annotated[str | None, typer.Option(help="The prompt of a fan-out's branches.")] = None,
) -> None:
    """Print a method's graph as a Mermaid diagram."""
    from howsure._estimator.factory import create_method
    from howsure._model.caller import Offline
    from howsure.graphs.parts import Assembly

    assembly = Assembly(create_method(method, prompt=prompt), Offline(), Offline())
    print(assembly.compile().get_graph(xray=True).draw_mermaid(), end="")
