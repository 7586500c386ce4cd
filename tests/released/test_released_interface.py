"""Programs written against a release keep working."""

import inspect
from pkgutil import resolve_name

import pytest

from howsure.evals import evaluate
from tests.provider_server import Reply
from tests.released import interface
from tests.released.files import each, each_file, within
from tests.released.models import sampler
from tests.released.program import EXAMPLE


@each_file("programs/*.md")
def test_the_code_of_the_released_docs_runs(path, tmp_path, monkeypatch, server, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.respond = lambda body: Reply("Answer: George Eliot\nConfidence: 95%")
    code = "\n".join(
        line for line in path.read_text("utf-8").splitlines() if not line.startswith("```")
    )
    exec(compile(code, path.name, "exec"), {"__name__": "__main__"})
    prints = [line for line in code.splitlines() if line.lstrip().startswith("print(")]
    promised = [line.rpartition(")  # ")[2] for line in prints if ")  # " in line]
    printed = iter(capsys.readouterr().out.splitlines())
    assert [line for line in promised if line not in printed] == []


def breaks(old, new):
    """Yield each way in which a call that fits the old parameters could fail to fit the new."""
    # A parameter that was required may gain a default.
    new = [name if (name := p.partition("=")[0]) in old else p for p in new]
    yield from (f"{p} is gone or has another default" for p in old if p != "*" and p not in new)
    positional = [p for p in (old[: old.index("*")] if "*" in old else old) if p[:2] != "**"]
    if new[: len(positional)] != positional:
        yield "the positional parameters have moved"
    yield from (f"{p} is new and required" for p in new if p not in old and p.isidentifier())


def broken(path, pinned):
    owner, _, member = path.partition(":")[2].partition(".")
    value = resolve_name(f"{path.partition(':')[0]}:{owner}")
    if member and not hasattr(value, member):
        is_field = any(member in inspect.get_annotations(base) for base in value.__mro__)
        return [] if is_field else ["it is gone"]
    if pinned is None:
        return []
    return list(breaks(pinned, interface.parameters(getattr(value, member) if member else value)))


@each("names.json")
def test_no_name_or_parameter_is_gone(release, name, pinned):
    assert broken(name, pinned) == []


@pytest.fixture(scope="module")
def flags():
    return interface.flags()


@each("flags.json")
def test_no_command_or_flag_is_gone(release, name, pinned, flags):
    assert pinned.keys() - flags[name].keys() == set()
    defaults = {flag: default for flag, default in pinned.items() if default}
    assert within(flags[name], defaults) == defaults


def test_a_run_takes_the_options_that_its_signature_does_not_show(tmp_path):
    source = tmp_path / "rows.csv"
    source.write_text("Text,gold\nWhich team?,billing\nWhich other team?,legal\n")
    options = {
        "columns": {"question": "Text"},
        "answer_type": "choice",
        "data": None,
        "limit": 1,
        "choices": ["billing", "legal"],
        "shots": 0,
        "concurrency": 2,
        "timeout": 5,
        "max_calls": 9,
        "progress": False,
        "samples": 2,
        "prompt": "top-k",
        "guesses": 2,
        "sampling": "hints",
        "aggregation": "hybrid",
        "temperature": 0.5,
        "hints": "all",
        "examples": [EXAMPLE],
        "prompts": {"top-k": "Guess."},
        "seed": 1,
        "repair": False,
        "early_stop": None,
        "judge": False,
    }
    assert evaluate(source, sampler(), out=tmp_path / "run", dry_run=True, **options).calls == 3
