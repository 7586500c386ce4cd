"""The folder of each release, and the text forms in which it keeps databases and records."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each(index, only=None):
    """Run a test for each `name` and `pinned` value in a JSON file of each `release`.

    A release has only the files and names that its features allow. `only` narrows the names.
    """
    cases = [
        pytest.param(release, name, pinned, id=f"{release.name}-{name}")
        for release in RELEASES
        if (release / index).exists()
        for name, pinned in read(release / index).items()
        if only is None or name in only
    ]
    assert cases, f"no release has such an entry in {index}"
    return pytest.mark.parametrize(("release", "name", "pinned"), cases)


def each_file(pattern):
    paths = [path for release in RELEASES for path in sorted(release.glob(pattern))]
    assert paths, f"no release has {pattern}"
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parents[1].name}-{p.stem}")


def read(path):
    return json.loads(path.read_text("utf-8"))


def write(path, records):
    """Write a dict as JSON, with a line for each entry."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in records.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def dump(database, path):
    """Write a database as SQL. A path that ends in `.gz` is compressed."""
    with closing(sqlite3.connect(database)) as db:
        pragmas = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version", "journal_mode")
        ]
        with _open(path, "wt") as file:
            file.write("\n".join([*pragmas, *db.iterdump(), ""]))


def restore(path, database):
    """Make a database from an SQL file, or from its `.gz` if the release compressed it."""
    path = path if path.exists() else path.with_name(f"{path.name}.gz")
    database.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(database)) as db, _open(path, "rt") as file:
        db.executescript("PRAGMA synchronous = OFF;" + file.read())
    return database


def _open(path, mode):
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding="utf-8")


def within(new, old):
    """Return JSON data without the keys that `old` lacks, since a later version may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [within(*pair) for pair in zip(new, old, strict=True)]
    return new


def as_version_0_1(setup, *, saw_host=True):
    """Return a set-up, or a model in it, with only what the first release would have recorded."""
    if isinstance(setup, list):
        return [as_version_0_1(each, saw_host=saw_host) for each in setup]
    if not isinstance(setup, dict):
        return setup
    unseen = ("format_version", "effort", "thinking_level")
    kept = {
        name: as_version_0_1(value, saw_host=saw_host)
        for name, value in setup.items()
        if name not in unseen and "." not in name
    }
    return kept | ({"host": None} if "host" in kept and not saw_host else {})
