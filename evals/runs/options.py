"""The options of a run."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from howsure._estimator.method_labels import MethodOptions
from howsure.nodes.claims.verifying import Verify
from howsure.nodes.scoring.fields import Rule
from howsure.nodes.scoring.functions import Compare
from howsure.nodes.scoring.matching import Key

Where = str | os.PathLike[str]


class Options(MethodOptions, total=False):
    """The options of `evaluate` and `score`. Those of `create_estimator` apply to every method.

    Attributes:
        data: The folder or file that holds a benchmark.
        columns: The header of each role's column in a file, such as `{"question": "Text"}`.
        answer_type: The answer type of a file's rows.
        choices: The choices of a file's rows.
        encoding: The encoding of a text file.
        limit: Use only so many rows.
        shots: The number of exemplars in each prompt.
        concurrency: The most calls in flight to each model. The default is 16.
        prompt_cache: How long prompts use a provider's cache, as for `create_estimator`.
        timeout: The seconds after which a call has failed, as for `create_estimator`.
        max_wait: The longest wait for a provider's rate limit, as for `create_estimator`.
        max_calls: Stop rather than make more calls than this.
        compare: As for `create_estimator`. It also grades the answers, as the next two do.
        key: As for `create_estimator`.
        fields: As for `create_estimator`.
        verify: As for `create_estimator`. It applies to the method `claims`.
        progress: Whether to show the columns' roles and progress on stderr.
    """

    data: Where | None
    columns: Mapping[str, str] | None
    answer_type: Any
    choices: Sequence[Any] | None
    encoding: str | None
    limit: int | None
    shots: int
    concurrency: int
    prompt_cache: str
    timeout: float | Literal["auto"] | None
    max_wait: float
    max_calls: int | None
    compare: Compare | None
    key: Key | None
    fields: Mapping[str, Rule] | None
    verify: Verify | None
    progress: bool
