"""A long answer as sentences, and a judge's reply as a verdict on each."""
