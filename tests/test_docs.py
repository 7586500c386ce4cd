"""The code in the README and the docs runs, prints what it says, and the diagrams are current."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from howsure._cli import app, main
from tests.provider_server import Reply

ROOT = Path(__file__).resolve().parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def links(page):
    """Yield the file and the anchor, if any, of each link within the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path if path else page).resolve(), anchor


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def with_code():
    for page in PAGES:
        # That page needs labels between its blocks, which test_certify_browser.py gives.
        if (code := "".join(blocks(page, "python"))) and name(page) != "docs/guide/certify.md":
            marks = [pytest.mark.live] if "LocalChatModel(" in code else []
            yield pytest.param(page, id=name(page), marks=marks)


@pytest.mark.parametrize("page", list(with_code()))
def test_code_runs(page, tmp_path, monkeypatch, server, capsys):
    """A `# comment` after `print(...)` is what that line must print."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.respond = lambda body: Reply("Answer: George Eliot\nConfidence: 95%")
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, name(page), "exec"), namespace)
        printed = capsys.readouterr().out.splitlines()
        for expected in re.findall(r"^\s*print\(.*\)  # (.*)$", block, re.MULTILINE):
            assert expected in printed


def commands():
    for page in PAGES:
        script = "".join(blocks(page, "sh")).replace("\\\n", "")
        for line in re.findall(r"(?m)^(?:howsure|scripts/try) (?!examples/)([^>\n]*)", script):
            yield pytest.param(shlex.split(line), id=f"{name(page)}: {line[:40]}")


@pytest.mark.parametrize("words", list(commands()))
def test_the_command_line_takes_each_command(words):
    command = get_command(app)
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("howsure", words)


def test_diagrams_are_drawn_from_the_real_graphs(capsys):
    text = (ROOT / "docs/reference/methods.md").read_text("utf-8")
    drawings = re.findall(r"`howsure (graph [^`]+)`:\n\n```mermaid\n(.*?)```", text, re.DOTALL)
    assert len(drawings) == text.count("```mermaid") > 0
    for command, drawing in drawings:
        main(command.split())
        assert drawing == capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {file for file, _ in links(INDEX)}
    assert [name(page) for page in PAGES[1:] if page not in {INDEX, *listed}] == []
