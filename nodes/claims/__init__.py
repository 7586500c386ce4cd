"""The steps that score a long answer claim by claim."""
