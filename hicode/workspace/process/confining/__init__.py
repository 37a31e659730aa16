"""The kinds of sandbox, a file for each. `kind.py` has what they share."""
