"""Reply text to a typed answer and a confidence. Pure functions, linear in the reply's length."""

from howsure.parsers.reply import parse_reply

__all__ = ["parse_reply"]
