"""Questions with their gold answers: users' files, public benchmarks, and grading."""

from howsure.evals.data._dataset import Dataset, Row
from howsure.evals.data._grading import is_correct
from howsure.evals.data.benchmarks.catalogue import BENCHMARKS, open_benchmark
from howsure.evals.data.benchmarks.metrics import task_metrics
from howsure.evals.data.files.api import open_file
from howsure.evals.data.files.read import read_records
from howsure.evals.data.files.write import write_rows

__all__ = [
    "BENCHMARKS",
    "Dataset",
    "Row",
    "is_correct",
    "open_benchmark",
    "open_file",
    "read_records",
    "task_metrics",
    "write_rows",
]
