"""Find the answer and the confidence in a reply that may not keep to the form it was asked for.

This parser is frozen. Stored runs are rescored with it and policies were certified on its readings,
so it learns no new layouts. A reply that it cannot read is repaired by one more call. Change it
only where it reads a wrong answer or too high a confidence, and then leave that reply unread.
"""
