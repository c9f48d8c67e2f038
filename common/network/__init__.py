"""The SeqNet detector that every method shares."""
