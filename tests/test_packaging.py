"""What the source imports is what an install brings."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = ("local", "verifier", "review", "postgres")
FOLDERS = ("howsure", "graphs", "nodes", "parsers", "evals")
SOURCES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]


def canonical(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    project = SETTINGS["project"]
    extras = [project["optional-dependencies"][name] for name in EXTRAS]
    declared = {canonical(each) for group in (project["dependencies"], *extras) for each in group}
    declared.add("pydantic-core")  # pydantic pins it
    used = {name for path in SOURCES for name in imported(path)} - sys.stdlib_module_names
    owners = packages_distributions()  # an extra that is not installed has no entry
    missing = {n for n in used & set(owners) if not declared & set(map(canonical, owners[n]))}
    assert missing <= {"howsure"}


def test_every_folder_is_a_listed_package():
    folders = {path.parent.relative_to(ROOT).parts for path in SOURCES}
    names = {".".join(parts if parts[0] == "howsure" else ("howsure", *parts)) for parts in folders}
    assert names == set(SETTINGS["tool"]["setuptools"]["packages"])


CORE = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in sys.argv[1:] else find(name, *rest)

from openpyxl import Workbook
import howsure.review
from howsure import Inbox, create_estimator, create_gate
from howsure._cli import main
from howsure.evals import evaluate
from howsure.testing import ScriptedChatModel

model, inbox = ScriptedChatModel("Answer: 50%\\nConfidence: 60%"), Inbox("inbox.db")
create_gate(create_estimator(model, "vanilla"), on_low="flag", inbox=inbox).invoke("Share?")
book = Workbook()
book.active.append(["question", "gold"])
book.active.append(["Share?", 0.5])
book.active["B2"].number_format = "0%"
book.save("rows.xlsx")
(result,) = evaluate("rows.xlsx", model, "vanilla", out="run").results("vanilla")
assert result.correct
assert not main(["report", "run"]) and not main(["review", "list", "--inbox", "inbox.db"])
assert main(["review", "serve", "--inbox", "inbox.db"])
"""


def test_the_core_works_with_only_its_own_dependencies(tmp_path):
    needed, waiting = {"howsure"}, [(each, "") for each in SETTINGS["project"]["dependencies"]]
    while waiting:
        text, extra = waiting.pop()
        wanted = Requirement(text)
        if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
            new = [*wanted.extras, *([] if canonical(text) in needed else [""])]
            waiting += [(each, extra) for each in requires(wanted.name) or () for extra in new]
            needed.add(canonical(text))
    owners = packages_distributions().items()
    blocked = [module for module, names in owners if not needed & set(map(canonical, names))]
    assert {"starlette", "uvicorn", "pytest"} <= set(blocked)
    command = [sys.executable, "-c", CORE, *blocked]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "pip install 'howsure[review]'" in done.stderr
