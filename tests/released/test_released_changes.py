"""Released behaviour changes only with an upgrade step in the changelog."""

from pathlib import Path

import pytest

from tests.released.changes import CHANGES, faults, step_for

KEY = "test_no_command_or_flag_is_gone[*-howsure ask]"
CHANGELOG = """
### Fixed

A fault is now mended.

### Upgrading from 0.2

| `--old` | Use [the new flag](docs/cli.md)
in its place. |

## 0.2.0

This was the second release.
"""


def test_each_listed_change_has_its_upgrade_step():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    assert list(faults(CHANGES, changelog)) == []


@pytest.mark.parametrize(
    ("key", "step", "count"),
    [
        (KEY, "Use the new flag in its place.", 0),
        (KEY, "Use", 1),
        (KEY, "A fault is now mended.", 1),
        (KEY, "This was the second release.", 1),
        ("test_a_thread_resumes_directly[*]", "Use the new flag", 1),
    ],
)
def test_only_an_upgrade_step_counts_and_only_for_a_test_that_may_change(key, step, count):
    assert len(list(faults({key: step}, CHANGELOG))) == count


def test_a_change_covers_only_the_cases_that_it_names():
    test = "test_no_command_or_flag_is_gone[e89d7ba-howsure {}]"
    assert [step_for(test.format(c), {KEY: "step"}) for c in ("ask", "eval")] == ["step", None]
