"""Searching near a guess, which `brnn-lstm` and the classical searches share."""
