"""From an unlabelled file to one that `eval` and `calibrate` take."""
