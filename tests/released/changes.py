"""What has changed on purpose since a release, with the changelog's upgrade step for each.

A key is the name of a test with its case, in which `*` stands for any text. Its value is words
from an "Upgrading" section of the changelog, with links reduced to their text. For example:

    "test_the_code_of_the_released_docs_runs[e89d7ba-guide-chat]": "Pass `method=` to keep it.",

Each test that is listed has to fail, so a key can cover no more than has changed.
"""

import re

CHANGES = {
    **dict.fromkeys(
        [
            "test_a_policy_fits_its_estimator[e89d7ba-claims*]",
            "test_a_run_makes_only_the_calls_that_it_lacks[e89d7ba-claims*]",
            "test_a_run_still_gives_a_policy_for_its_estimator[e89d7ba-claims]",
            "test_nodes_and_edges_are_unchanged[e89d7ba-claims]",
        ],
        "For `claims`, make a new run and certify again.",
    ),
}

# Programs and prompts may change, and a policy or a stopped run may then be refused. No change
# excuses any other test: stored files open whole, and paused threads go on.
MAY_CHANGE = (
    "test_the_code_of_the_released_docs_runs",
    "test_no_name_or_parameter_is_gone",
    "test_no_command_or_flag_is_gone",
    "test_the_setup_and_its_fingerprint_are_unchanged",
    "test_the_model_receives_the_same_calls",
    "test_nodes_and_edges_are_unchanged",
    "test_a_policy_fits_its_estimator",
    "test_a_policy_for_one_field_goes_by_that_field",
    "test_a_policy_for_calls_gates_its_tool",
    "test_a_policy_still_refuses_another_estimator",
    "test_a_run_makes_only_the_calls_that_it_lacks",
    "test_rescoring_finds_every_stored_reply",
    "test_a_run_still_gives_a_policy_for_its_estimator",
)


def step_for(test, changes=CHANGES):
    """Return the upgrade step that explains why a test fails, if there is one."""
    for key, step in changes.items():
        if re.fullmatch(".*".join(map(re.escape, key.split("*"))), test):
            return step
    return None


def faults(changes, changelog):
    """Yield what is wrong with a list of changes."""
    sections = re.findall(r"(?ms)^### Upgrading.*?(?=^##+ |\Z)", changelog)
    steps = " ".join(re.sub(r"\[([^]]*)]\([^)]*\)", r"\1", " ".join(sections)).split())
    for key, step in changes.items():
        if key.partition("[")[0] not in MAY_CHANGE:
            yield f"{key} is not a test that may change"
        if len(step.split()) < 4 or step not in steps:
            yield f"{key} needs four or more words of an upgrade step in the changelog"
