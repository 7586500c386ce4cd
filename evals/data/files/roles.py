"""Work out which of a file's columns plays which part."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from string import ascii_lowercase

from howsure.evals.data.files.headers import GROUPS, NAMES, PERHAPS_GOLD, fold, usual_names


class Roles:
    """The headers that the caller named for some roles, and the usual ones for the rest."""

    def __init__(self, named: Mapping[str, str] | None) -> None:
        if not isinstance(named, Mapping | None):
            raise TypeError('columns gives each role its header, as in {"question": "Text"}')
        self.named = {role: name for role, name in (named or {}).items() if name is not None}
        if unknown := [role for role in self.named if role not in NAMES]:
            raise ValueError(f"unknown role {unknown[0]!r}; use one of {', '.join(NAMES)}")

    def fit(self, cells: Iterable[object]) -> int:
        """Count the roles that some cells name; 0 unless the question is among them."""
        names = usual_names(str(cell) for cell in cells if cell is not None)
        group = self.named.get("question", "").partition(".")[0]
        if not self._find("question", names) and not (group in GROUPS and group in names):
            return 0
        return max(1, sum(bool(self._find(role, names)) for role in NAMES))

    def missing(self, role: str, headers: Sequence[object]) -> ValueError:
        """Return the error for a role that no header fills."""
        seen = f"found {', '.join(repr(str(h)) for h in headers if h is not None):.300}"
        if name := self.named.get(role):
            return ValueError(f"there is no column {name!r} for the {role}; {seen}")
        return ValueError(f"there is no {role} column; {seen}. Name it with --{role}-column")

    def assign(
        self, headers: Sequence[str], filled: Collection[str], *, needs_gold: bool
    ) -> dict[str, list[str]]:
        """Return each role's headers: several where entries spell one differently.

        A column that is `filled` goes before a blank one. The extra role `options` has the columns
        that hold one choice each, and `presumed` has the gold if its header leaves that open.
        """
        names = usual_names(headers)
        found = {role: self._find(role, names) for role in self.named}
        taken = {header for own in found.values() for header in own}
        free = {header: name for header, name in names.items() if header not in taken}
        in_use = {header: name for header, name in free.items() if header in filled}
        for role in NAMES:
            if role not in self.named:
                found[role] = self._find(role, in_use) or self._find(role, free)
            if not found[role] and (self.named.get(role) or role == "question"):
                raise self.missing(role, headers)
        found["presumed"] = []
        if needs_gold and not (found["gold"] or found["correct"]):
            claims = PERHAPS_GOLD if "answer" in self.named else ("answer", *PERHAPS_GOLD)
            found["gold"] = found["presumed"] = [h for h, name in free.items() if name in claims]
            found["answer"] = [header for header in found["answer"] if header not in found["gold"]]
            if not found["gold"]:
                raise self.missing("gold", headers)
        for role in ("question", "context", "answer"):
            if shared := set(found[role]) & {*found["gold"], *found["correct"]}:
                raise ValueError(
                    f"the column {shared.pop()!r} cannot be both the gold and the {role}, "
                    "because the model would see it"
                )
        if needs_gold and found["correct"] and not found["answer"]:
            raise self.missing("answer", headers)
        found["options"] = [] if found["choices"] or "choices" in self.named else _options(free)
        return found

    def _find(self, role: str, names: Mapping[str, str]) -> list[str]:
        if (named := self.named.get(role)) is not None:
            alike = [header for header in names if named and fold(header) == fold(named)]
            return [named] if named in alike else alike
        matches = [[h for h, name in names.items() if name == usual] for usual in NAMES[role]]
        if role == "answer":  # none goes before another, so they must agree
            return [header for match in matches for header in match]
        return next(filter(None, matches), [])


class Anchor(Roles):
    """For a table of something else: one column takes the question's place in finding a header."""

    def __init__(self, column: str) -> None:
        super().__init__({"question": column})

    def missing(self, role: str, headers: Sequence[object]) -> ValueError:
        """Return the error for a table without that column."""
        return ValueError(f"there is no column {self.named['question']!r}")


class Unanchored(Roles):
    """For a table of which no column is known: any row may be the header."""

    def __init__(self) -> None:
        super().__init__({"question": "any"})

    def fit(self, cells: Iterable[object]) -> int:
        """Prefer a row that names the gold or an id."""
        names = {fold(cell) for cell in cells if cell is not None}
        return bool(names) + bool(names & {*NAMES["gold"], *NAMES["id"]})


def _options(headers: Iterable[str]) -> list[str]:
    """Return a run of columns such as A, B, C or "Option 1", "Option 2"."""
    by_name = {fold(header): header for header in headers}
    numbers = [str(number) for number in range(1, 27)]
    series = [(stem, ends) for stem in ("option", "choice") for ends in (ascii_lowercase, numbers)]
    for stem, ends in [*series, ("", ascii_lowercase)]:
        run: list[str] = []
        while len(run) < len(ends) and (header := by_name.get(stem + ends[len(run)])):
            run.append(header)
        if len(run) > 1:
            return run
    return []
