"""Recorded cases, and the walk over their labels. docs/reference/certificate.md has the proof.

A case's content is a review. All that a certificate rests on is in `samples`, `setups` and
`walks`, which hold no text of a conversation, and from which no row may ever be deleted.
"""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby
from random import Random
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from howsure._core.estimate import every_call, versions_of
from howsure._core.policy import digest, rate
from howsure._gate.case import Case, CaseData, calls_in
from howsure._walk import SHARE_SET_ASIDE, UNLIMITED_BETS, Standing, Walk, is_drawn
from howsure.review._review import Review, second_id
from howsure.review._rows import drift_key, insert_into, storable
from howsure.review._schema import AGED, samples, setups, walks
from howsure.review._store import ReviewStore

MAY_VARY = ("system_prompt", "tools")
"""The parts of an agent that may differ from turn to turn while it stays the same agent."""

_c = samples.c
_AUDITS_SHARE = 0.1  # of delta, for the test that reads only the live gate's cases
_LATEST = 100  # cases, whose most common set-up is taken for the agent's
_OUTAGE = 10  # cases; if two of them have lost a call, the next one does not count


class Sample(NamedTuple):
    """A recorded case. Its score is `None` if it has lost a call.

    `run` names the gate that made it, and `versions` the decision models that answered. The set-up,
    the prompt, the tools, the conversation and the content are digests.
    """

    number: int
    id: str
    is_live: bool
    run: str
    setup: str
    system_prompt: str
    tools: str
    versions: str
    conversation: str
    score: float | None
    content: str | None
    correct: bool | None


class _Look(NamedTuple):
    """The number of the last case that a look has found, and of the last then erased by age."""

    last: int
    aged: int


def record(
    store: ReviewStore, case: Case, thread_id: str | None, run: str, *, is_live: bool, dropped: int
) -> None:
    """Add a case to those that may be labelled, once for each tool that it calls.

    Args:
        store: The queue, in which the case has a review already if anybody is to see it there.
        case: What was scored, with its set-up.
        thread_id: Its thread, if it has one.
        run: Names the gate that made it.
        is_live: Whether that gate acted on it.
        dropped: How many cases the gate has failed to record since its last one.
    """
    data, estimate = case.dump(), case.estimate
    store.add(data, "label", thread_id)
    agent = dict(data["setup"]["agent"])
    varying = {part: agent.pop(part) for part in MAY_VARY}
    said = [each for each in data["question"]["question"] if each["type"] != "system"]
    asked = (each["content"] for each in said if each["type"] == "human")
    history = list(accumulate(asked, lambda *pair: digest(pair), initial=""))[1:]  # one a turn
    versions = {version for _, version in versions_of(every_call(estimate.samples, estimate.calls))}
    score = round(estimate.confidence, 12) if estimate.is_backed and not case.reasons else 0.0
    setup = {**data["setup"], "agent": agent}
    row = varying | {
        "queue": store.queue,
        "id": case.id,
        "is_live": is_live,
        "run": run,
        "setup": digest(setup),
        "versions": "\n".join(sorted(versions)),
        "score": None if case.has_lost_calls else score,
        "content": _content(data, said),
        "history": history[-1] if history else None,
    }
    # One at a time, so that no case can turn up later among those that a walk has put in order.
    with store.database.transaction(f"samples:{store.queue}") as connection:
        known = insert_into(connection, setups).values(digest=row["setup"], data=setup)
        connection.execute(known.on_conflict_do_nothing())
        name = None if thread_id else _continued(connection, store.queue, history[:-1])
        row["conversation"] = name or digest(thread_id or (said and said[0]["id"]) or case.id)
        for at, tool in enumerate({call["name"] for call in calls_in(data)} or [""]):
            own = {"tool": storable(tool), "dropped": 0 if at else dropped}
            insert = insert_into(connection, samples).values(row | own)
            connection.execute(insert.on_conflict_do_nothing())
    store.copy_verdict(case.id)  # a review can be decided before it is recorded here


def _content(case: CaseData, said: list[dict[str, Any]]) -> str:
    """Return what is equal for the same conversation and output. Ids differ from run to run."""
    calls = [[(c["name"], c["args"]) for c in each.get("tool_calls", ())] for each in said]
    texts = [_words(each["content"]) if each["type"] == "ai" else each["content"] for each in said]
    return digest([texts, calls, case["question"].get("context"), case["estimate"]["answer"]])


def _words(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = (each if isinstance(each, dict) else {"text": each} for each in content)
    return [block["text"] for block in blocks if "text" in block]


def _continued(connection: Connection, queue: str, earlier: list[str]) -> str | None:
    """With no thread, a case joins the latest one whose user's messages it goes on from."""
    found = select(_c.conversation).where(_c.queue == queue).order_by(_c.number.desc()).limit(1)
    names = (connection.scalar(found.where(_c.history == each)) for each in reversed(earlier))
    return next(filter(None, names), None)


@dataclass(frozen=True)
class Labelling:
    """How far the labels take the agent that a queue has recorded last.

    Attributes:
        setup: Its set-up, with what was constant of the agent.
        varied: The parts of the agent that were not.
        recorded: How many of its cases are recorded.
        scores: Those of the ones that were scored with no call lost.
        labels: The score and the verdict of each that has one.
        reused: How many of those verdicts were given for another set-up.
        counted: How many cases the walk may read. A conversation gives one at most.
        walk: Its candidates, of which there are none until enough cases count.
        standing: What is certified.
        wanted: The id of the case to label, if a label would help.
    """

    setup: dict[str, Any]
    varied: list[str]
    recorded: int
    scores: list[float]
    labels: list[tuple[float, bool]]
    reused: int
    counted: int
    walk: Walk
    standing: Standing
    wanted: str | None

    def share_at(self, threshold: float | None) -> float:
        """Return the share of the cases that a threshold accepts."""
        if threshold is None or not self.scores:
            return 0.0
        return sum(score >= threshold for score in self.scores) / len(self.scores)

    @property
    def advice(self) -> str:
        """What would certify more."""
        if self.wanted and self.walk.candidates:
            more = self.walk.fewest_more(self.standing)
            return f"The next threshold needs at least {more} more labels."
        if self.standing.is_hopeless:
            return "More labels would not help: too many cases are wrong at the next threshold."
        if self.standing.threshold and self.standing.certified == len(self.walk.candidates):
            return "More labels would not help: the lowest threshold is certified."
        return (
            f"To certify more, record more traffic. The certificate can use {self.counted:,} of "
            f"{self.recorded:,} recorded: one case at most from a conversation, and none that was "
            "scored in an outage."
        )


def tools_in(store: ReviewStore) -> list[str]:
    """Return the tools whose calls are recorded, after an empty name if replies are."""
    with store.database.connect() as connection:
        return sorted(connection.scalars(select(_c.tool).filter_by(queue=store.queue).distinct()))


def nothing_recorded(store: ReviewStore, tool: str | None) -> str:
    """Say that a queue has no case of a tool, or no reply, and what to do about it."""
    wanted, *has = (f"calls to {t}" if t else "replies" for t in [tool, *tools_in(store)])
    hint = f"it has {', '.join(has)}" if has else "run the agent with shadow=True and this inbox"
    return f"the queue {store.queue!r} has recorded no {wanted}: {hint}"


def count_dropped(store: ReviewStore) -> int:
    """Return how many cases a shadow has seen and failed to record."""
    with store.database.connect() as connection:
        return connection.scalar(select(func.sum(_c.dropped)).filter_by(queue=store.queue)) or 0


def read_labels(
    store: ReviewStore, tool: str | None, max_error: float, delta: float, *, keep: bool = True
) -> Labelling | None:
    """Replay the walk over a tool's calls, or over replies. Returns `None` if none is recorded.

    With `keep`, the cases that are new take their places in its order for good. Without, it does
    not read them, or each look would be another draw of that order.
    """
    max_error, delta = rate("max_error", max_error), rate("delta", delta)
    if not isinstance(tool, str | None):
        raise TypeError(f"tool is the name of a tool, not {tool!r}")
    store.sweep()
    name = storable(tool or "")
    alarms = select(func.max(walks.c.last)).filter_by(queue=store.queue, key=drift_key(name))
    query = select(*(_c[column] for column in Sample._fields)).order_by(_c.number)
    with store.database.connect() as connection:
        # Not even a label is taken from before a drift alarm: what is right may have changed.
        since = connection.scalar(alarms) or 0
        query = query.filter_by(queue=store.queue, tool=name).where(_c.number >= since)
        if not (every := [Sample(*row) for row in connection.execute(query)]):
            return None
        rows, constant = _of_latest_agent(every)
        setup = connection.scalar(select(setups.c.data).filter_by(digest=constant["setup"]))
    setup["agent"] |= {"tool": tool or None} | {p: constant[p] for p in MAY_VARY if p in constant}
    if tool:
        setup["agent"]["gated"] = list(filter(None, tools_in(store)))
    setup |= {"answered_by": constant["versions"].split("\n")} if constant["versions"] else {}
    known = _verdicts(every, rows, by_prompt="system_prompt" not in constant)
    walk, order = _in_order(store, digest([name, constant, since]), rows, max_error, delta, keep)
    standing, wanted = _replay(walk, order, known, delta)
    return Labelling(
        setup=setup,
        varied=[part for part in MAY_VARY if part not in constant],
        recorded=len(rows),
        scores=[row.score for row in rows if row.score is not None],
        labels=[
            (row.score, known[row.number]) for row in rows if row.score and row.number in known
        ],
        reused=sum(row.correct is None and row.number in known for row in rows),
        counted=len(order),
        walk=walk,
        standing=standing,
        wanted=wanted and wanted.id,
    )


def next_to_label(
    store: ReviewStore, tool: str | None, max_error: float, delta: float
) -> tuple[Labelling | None, Review | None]:
    """Return how far the labels go, and the review whose verdict is needed next."""
    while (found := read_labels(store, tool, max_error, delta)) and found.wanted:
        review = store.find(found.wanted)
        if review is None or review.erased:  # so nobody can say that it was right
            _change(store, found.wanted, correct=False)
        elif review.status in ("unlabelled", "open", "undoable"):
            return found, review
        elif not store.copy_verdict(review.id):  # it expired, or its thread moved on without it
            again: CaseData = {**review.case, "id": second_id(review.id)}
            store.add(again, "label", review.thread_id)
            _change(store, review.id, id=again["id"])
    return found, None


def _change(store: ReviewStore, case_id: str, **values: Any) -> None:
    with store.database.connect() as connection:
        unknown = samples.update().where(_c.id == case_id, _c.correct.is_(None))
        connection.execute(unknown.values(values))


def _of_latest_agent(every: list[Sample]) -> tuple[list[Sample], dict[str, str]]:
    """Return the cases of the agent that ran last, and what they all have in common."""
    # Not simply the last case's, which a fallback model may have made.
    latest = [row for row in reversed(every[-_LATEST:]) if row.run == every[-1].run]
    ((setup, _),) = Counter(row.setup for row in latest).most_common(1)
    rows = [row for row in every if row.setup == setup]
    last = next(row for row in latest if row.setup == setup)
    constant = {part: getattr(last, part) for part in MAY_VARY if not _varies(rows, part)}
    rows = [row for row in rows if all(getattr(row, p) == value for p, value in constant.items())]
    versions = next((row.versions for row in reversed(rows) if row.versions), "")
    rows = [row for row in rows if row.versions in ("", versions)]
    return rows, {**constant, "setup": setup, "versions": versions}


def _varies(rows: list[Sample], part: str) -> bool:
    """Tell a part that is made for each turn from one that somebody has edited."""
    by_run = defaultdict(list)
    for row in rows:
        by_run[row.run].append(getattr(row, part))
    # An edit gives one gate two values, and they alternate only while the backlog has both.
    if any(len(set(own)) > 2 or len(list(groupby(own))) > 10 for own in by_run.values()):
        return True
    # A program may make a new gate for each request.
    values = {value for own in by_run.values() for value in own}
    return len(values) > max(20, len({row.conversation for row in rows}) / 2)


def _verdicts(every: list[Sample], rows: list[Sample], *, by_prompt: bool) -> dict[int, bool]:
    """Return each row's own verdict, or else that on the same case of another set-up.

    A prompt that is made for each turn may hold the facts, so it is then part of the case.
    """

    def case_of(row: Sample) -> tuple[str | None, str | None]:
        return row.content, row.system_prompt if by_prompt else None

    own, earlier = {row.number for row in rows}, dict[Any, bool]()
    for row in every:
        if row.correct is not None and row.content and row.number not in own:
            earlier[case_of(row)] = row.correct and earlier.get(case_of(row), True)
    reused = {row.number: earlier[case_of(row)] for row in rows if case_of(row) in earlier}
    return reused | {row.number: row.correct for row in rows if row.correct is not None}


def _in_order(
    store: ReviewStore, key: str, rows: list[Sample], max_error: float, delta: float, keep: bool
) -> tuple[Walk, list[Sample]]:
    """Return the walk and its rows. Each look shuffles the new ones, and puts them at the end."""
    own, level = {"queue": store.queue, "key": key}, delta * (1 - _AUDITS_SHARE)
    no_walk, last = Walk(max_error, level, [], UNLIMITED_BETS), rows[-1].number
    with store.database.transaction(f"samples:{store.queue}") as connection:
        stored = select(walks.c.last, walks.c.aged).filter_by(**own).order_by("last")
        looks = [_Look(*row) for row in connection.execute(stored)]
        erased = select(func.max(walks.c.last)).filter_by(queue=store.queue, key=AGED)
        new = _Look(last, connection.scalar(erased) or 0)
        is_new = keep and (not looks or last > looks[-1].last)
        # A colleague's look may have found rows that were not there when these were read.
        looks = [look for look in looks if look.last <= last]
        if not looks:
            # The candidates are chosen only once, so there must be enough rows to certify one.
            (first,) = _batches(rows, [new])
            readable = sum(bool(row.score) for row in first) * (1 - SHARE_SET_ASIDE)
            if not is_new or readable < no_walk.fewest_more(Standing()):
                return no_walk, first
        if is_new:
            connection.execute(walks.insert().values(**own, **new._asdict()))
            looks.append(new)
    first, *later = _batches(rows, looks)
    walk, order = Walk.begin([row.score or 0 for row in first], max_error, level)
    for seed, batch in enumerate(later):
        Random(seed).shuffle(batch)
    return walk, [*(first[at] for at in order), *chain(*later)]


def _batches(rows: list[Sample], looks: list[_Look]) -> Iterator[list[Sample]]:
    """Yield the rows that count, of those that each look has found. No label has a say in it."""
    # Audits see only some turns of a conversation, so they are counted apart from a shadow's.
    turns, longest = Counter[tuple[bool, str]](), {False: 1, True: 1}
    were_lost: deque[bool] = deque(maxlen=_OUTAGE)
    start = 0
    for look in looks:
        end, found = bisect_right(rows, look.last, key=lambda row: row.number), []
        for row in rows[start:end]:
            if row.number <= look.aged and not row.is_live:
                continue
            turn = turns[row.is_live, row.conversation]
            turns[row.is_live, row.conversation] += 1
            longest[row.is_live] = max(longest[row.is_live], turn + 1)
            # What an outage spares may be the easy cases, which take the fewest calls.
            if row.score is not None and sum(were_lost) < 2:
                found.append((row, turn))
            were_lost.append(row.score is None)
        yield [r for r, turn in found if is_drawn(r.conversation, turn, longest[r.is_live], 0)]
        start = end


def _replay(
    walk: Walk, order: list[Sample], known: dict[int, bool], delta: float
) -> tuple[Standing, Sample | None]:
    """Return what is certified, and the row to label.

    The walk never reads past a row with no label, so it would not reach the team's daily reviews.
    Each candidate therefore has a second test, of the live gate's cases alone.
    """

    def read(test: Walk, rows: list[Sample], unlabelled: bool | None) -> Standing:
        scores = [row.score or 0 for row in rows]
        return test.replay(scores, lambda at: known.get(rows[at].number, unlabelled))

    if not walk.candidates:  # labels that are given now are used once the walk begins
        return Standing(), next((r for r in order if r.score and r.number not in known), None)
    live, threshold = [row for row in order if row.is_live], None
    for certified, candidate in enumerate(walk.candidates):
        main = replace(walk, candidates=[candidate])
        second = replace(main, delta=delta * _AUDITS_SHARE)
        standing = read(main, order, unlabelled=None)
        if standing.certified or read(second, live, unlabelled=False).certified:
            threshold = candidate
            continue
        wanted = None if standing.wanted is None else order[standing.wanted]
        # A few open audits may be all that the second test lacks, and then they come first.
        gaps = [r for r in live if (r.score or 0) >= candidate and r.number not in known]
        is_nearer = wanted and 0 < len(gaps) < walk.fewest_more(standing)
        if is_nearer and read(second, live, unlabelled=True).certified:
            wanted = gaps[0]
        return standing._replace(certified=certified, threshold=threshold), wanted
    return Standing(len(walk.candidates), threshold), None
