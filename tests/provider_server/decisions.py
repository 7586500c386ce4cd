"""The decision APIs of OpenAI, whose questions are a list, and of Gemini, whose are a mapping.

A reply's `decide(instructions, labels)` returns the probability of yes, or one for each label, or
`None` to refuse. OpenAI then refuses that question, and Gemini blocks the whole input.
"""

from tests.provider_server.errors import write_error

_MOST_QUESTIONS, _MOST_LABELS = 400, 255


def questions_in(body):
    """Return each question's instructions and labels, by its name."""
    if isinstance(asked := body["questions"], dict):
        return {name: (q["instructions"], list(q.get("criteria", ()))) for name, q in asked.items()}
    return {
        q["name"]: (q["instructions"], [c["value"] for c in q.get("choices", ())]) for q in asked
    }


def fault_in(body):
    asked = questions_in(body)
    if not (body["input"] and 1 <= len(asked) == len(body["questions"]) <= _MOST_QUESTIONS):
        return f"A request needs an input, and 1 to {_MOST_QUESTIONS} questions of distinct names."
    if any(len(labels) == 1 or len(labels) > _MOST_LABELS for _, labels in asked.values()):
        return f"A choice needs 2 to {_MOST_LABELS} labels."
    return None


def write(reply, body):
    is_gemini = isinstance(body["questions"], dict)
    if reply.status != 200:
        return write_error(reply, "gemini" if is_gemini else "openai")
    if reply.raw is not None:
        return None, {}
    given = {name: reply.decide(*question) for name, question in questions_in(body).items()}
    if is_gemini:
        if None in given.values():
            return {"prompt_feedback": {"block_reason": "SAFETY"}}, {}
        answers = {name: _gemini(answer) for name, answer in given.items()}
        return {"answers": answers, "usage": {"total_input_tokens": 10, "total_tokens": 10}}, {}
    answers = [{"name": name, **_openai(answer)} for name, answer in given.items()]
    usage = {"input_tokens": 10, "output_tokens": 0, "total_tokens": 10}
    return {"model": reply.version or body["model"], "answers": answers, "usage": usage}, {}


def _openai(answer):
    if answer is None:
        return {"type": "refusal"}
    if not isinstance(answer, dict):
        return {"type": "predicate", "probability": answer}
    listed = [{"value": label, "probability": p} for label, p in answer.items()]
    return {**_chosen(answer), "probabilities": listed}


def _gemini(answer):
    if not isinstance(answer, dict):
        return {"type": "noul", "noul": answer, "confidence": max(answer, 1 - answer)}
    return {**_chosen(answer), "probabilities": answer}


def _chosen(answer):
    # A confidence that is no probability, so that a reader who takes it is found out.
    return {"type": "choice", "choice": max(answer, key=answer.get), "confidence": 0.123}
