"""The compiled channel of 3GPP TR 38.901, whose clauses, steps and equations the docstrings cite."""
