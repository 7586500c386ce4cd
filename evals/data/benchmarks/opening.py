"""`open_benchmark`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random

from howsure._question import explain
from howsure.evals.data._dataset import Dataset, Row, select
from howsure.evals.data.benchmarks.catalogue import BENCHMARKS, Benchmark
from howsure.evals.data.files.entries import Entries
from howsure.evals.data.files.headers import fold
from howsure.local._weights import cache_folder
from howsure.parsers.types import answer_type_of


def open_benchmark(
    name: str, *, data: str | Path | None = None, limit: int | None = None, seed: int | None = 0
) -> Dataset:
    """Return a benchmark's rows, from the user's copy or else from the publisher.

    Args:
        name: One of `BENCHMARKS`, in any case and with any separators.
        data: The file, its folder, or a folder with a subfolder for each benchmark.
        limit: The size of a sample to take.
        seed: Seeds the sample, the exemplars and any shuffling of options.

    Raises:
        ValueError: If the name is unknown, or the file is missing or not in the published layout.
        OSError: If the download fails.
    """
    known = next((key for key in BENCHMARKS if fold(key) == fold(name)), None)
    if known is None:
        raise ValueError(f"unknown benchmark {name!r}; use one of {', '.join(BENCHMARKS)}")
    benchmark, seed = BENCHMARKS[known], seed or 0
    path = _locate(known, _download(known) if data is None else Path(data).expanduser())
    rows = list(_rows(benchmark, benchmark.read, path, seed, ""))
    if not rows:
        raise ValueError(f"{path} has no {known} rows to score")
    training = _find(path.parent, benchmark.training)
    read = benchmark.read_training or benchmark.read
    return Dataset(
        known,
        list(dict.fromkeys(column for row in rows for column in row.columns)),
        benchmark.metric,
        rows.__iter__,
        select(len(rows), limit, seed),
        seed,
        partial(_rows, benchmark, read, training, seed, "train-") if training else tuple,
    )


def _download(name: str) -> Path:
    if not (downloads := BENCHMARKS[name].downloads):
        raise ValueError(
            f"{name} is under a data-use agreement and is never downloaded; "
            "pass your own copy with --data"
        )
    folder = cache_folder() / "benchmarks" / name
    for download in downloads:
        download.fetch(folder)
    return folder


def _locate(name: str, data: Path) -> Path:
    if data.is_file():
        return data
    if not data.is_dir():
        raise ValueError(f"there is no file or folder {data}")
    own = [path for path in sorted([*data.glob("*"), *data.glob("benchmarks/*")]) if path.is_dir()]
    folders = [path for path in own if fold(path.name) == fold(name)]
    # Benchmarks share file names, so another's folder must not pass for this one's.
    if fold(data.resolve().name) not in {fold(other) for other in BENCHMARKS if other != name}:
        folders.append(data)
    patterns = BENCHMARKS[name].files
    for folder in folders:
        if found := _find(folder, patterns):
            return found
    raise ValueError(f"found no {name} file in {data}: looked for {', '.join(patterns)}")


def _find(folder: Path, patterns: Sequence[str]) -> Path | None:
    found = next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)
    return folder if found and found.suffix == ".xml" else found  # XML is a file per document


def _rows(
    benchmark: Benchmark, read: Callable[[Path], Entries], path: Path, seed: int, prefix: str
) -> Iterator[Row]:
    place = ""
    try:
        for number, (where, entry) in enumerate(read(path), start=1):
            place = f"{where}: "
            question, accepted = benchmark.pose(entry)
            if benchmark.shuffle and (choices := question.choices):
                shuffled = Random(f"{seed}:{number}").sample(choices, len(choices))
                question = question.model_copy(update={"choices": shuffled})
            gold = tuple(map(answer_type_of(question).adopt, accepted))
            entry.pop("options", None)  # the question has them
            yield Row(f"{prefix}{number}", question, gold, entry)
            place = ""
    except ValueError as error:
        raise ValueError(f"{path}: {place}{explain(error)}") from None
    except (LookupError, TypeError, AttributeError) as error:
        reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path}: {place}not in the published layout ({reason})") from None
