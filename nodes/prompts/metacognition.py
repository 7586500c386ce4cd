"""The five stages of metacognitive prompting: one call each, in one growing conversation."""

from functools import partial

from langchain_core.messages import AIMessage, HumanMessage

from howsure._core.estimate import Sample
from howsure._core.reply_format import Line, ReplyFormat
from howsure._model.caller import Calling, Request
from howsure.nodes.messages import (
    CONFIDENCE,
    REASONING,
    REASSESSMENT,
    answer_line,
    both_ways,
    build_messages,
    describe,
    join,
)
from howsure.nodes.prompts.asking import (
    hint_note,
    note_change,
    rate,
    read_or_repair,
    with_reading,
    worked_examples,
)
from howsure.nodes.prompts.one_call import METACOGNITIVE_SINGLE
from howsure.nodes.state import Settings
from howsure.parsers.reply import read_answer
from howsure.parsers.types import AnswerType

STAGES = {
    "comprehend": "Stage 1. Restate the question and what it means. Do not answer it yet.",
    "preliminary_judgment": "Stage 2. Make a preliminary judgment of the answer.",
    "critical_reassessment": (
        "Stage 3. Check that judgment against the facts. Keep it if it holds; if not, revise it."
    ),
    "final_decision": "Stage 4. Make your final decision, and give the reasons for it.",
    "confidence": "Stage 5. Rate your confidence in that final decision, and say why.",
}
WORDING = {
    "metacognitive": "You will work on the question in five stages. Do only the stage asked for.",
    **STAGES,
}


def comprehend(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Stage 1: restate the question."""
    return (yield from _reflect("comprehend", settings, answer_type, sample))


def preliminary_judgment(
    settings: Settings, answer_type: AnswerType, sample: Sample
) -> Calling[Sample]:
    """Stage 2: a first answer. The later stages can go on even if it is unreadable."""
    sample = yield from _reflect("preliminary_judgment", settings, answer_type, sample)
    if sample.fault:
        return sample
    return sample.updated(preliminary=read_answer(sample.calls[-1].text, answer_type).answer)


def critical_reassessment(
    settings: Settings, answer_type: AnswerType, sample: Sample
) -> Calling[Sample]:
    """Stage 3: test that answer."""
    return (yield from _reflect("critical_reassessment", settings, answer_type, sample))


def final_decision(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Stage 4: the answer that counts."""
    request = _request("final_decision", settings, answer_type, sample)
    calls, reading = yield from read_or_repair(
        settings, answer_type, request, (yield request), read_answer, needs_confidence=False
    )
    reading = reading.model_copy(update={"preliminary": sample.preliminary, "confidence": None})
    return note_change(
        answer_type, _keep_stage("final_decision", with_reading(sample, calls, reading))
    )


def confidence(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Stage 5: rate that answer."""
    request = _request("confidence", settings, answer_type, sample)
    return _keep_stage("confidence", (yield from rate(settings, answer_type, sample, request)))


def _reflect(
    stage: str, settings: Settings, answer_type: AnswerType, sample: Sample
) -> Calling[Sample]:
    call = yield _request(stage, settings, answer_type, sample)
    return _keep_stage(stage, sample.updated(call, fault=call.fault))


def _keep_stage(stage: str, sample: Sample) -> Sample:
    """Keep the text of the stage just done: that of its repair, if it had one that worked."""
    last = sample.calls[-1]
    call = sample.calls[-2] if last.purpose == "repair" and last.fault else last
    return sample.updated(stages={**sample.stages, stage: call.text})


def _request(stage: str, settings: Settings, answer_type: AnswerType, sample: Sample) -> Request:
    forms = _forms(answer_type)

    def prompt_of(name: str, form: ReplyFormat) -> str:
        return join(settings.prompts[name], describe(form))

    prompts = [both_ways(partial(prompt_of, name), forms[name]) for name in [*sample.stages, stage]]
    first, *later = (usual for usual, _ in prompts)
    examples = worked_examples(settings, METACOGNITIVE_SINGLE.reply_format(settings, answer_type))
    instructions = join(settings.prompts["metacognitive"], settings.prompts["scale"], examples)
    messages = build_messages(instructions, answer_type, hint_note(settings, sample), first)
    for reply, prompt in zip(sample.stages.values(), later, strict=True):
        messages += [AIMessage(reply), HumanMessage(prompt)]
    structured = answer_type.structured and any(line.kind == "value" for line in forms[stage])
    drawn = sample.temperature, sample.index, structured
    return Request(stage, messages, forms[stage], *drawn, rewording=dict(prompts))


def _forms(answer_type: AnswerType) -> dict[str, ReplyFormat]:
    return {
        "comprehend": (Line("Understanding", "prose", "the question, in your words"),),
        "preliminary_judgment": (REASONING, answer_line(answer_type)),
        "critical_reassessment": (REASSESSMENT,),
        "final_decision": (REASONING, answer_line(answer_type, "Final answer")),
        "confidence": (REASONING, CONFIDENCE),
    }
