"""The private names that tests use. When one moves, only this file changes."""

from howsure._gate.case import Case


def new_case(question, estimate):
    return Case.of(question, estimate).dump()
