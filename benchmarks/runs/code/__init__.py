"""Fingerprints of the code that decides a run's result.

`version` follows names from a method's class to all that it uses. It reads files through `definitions`, and turns to
`loaded` for code that no file shows, such as a notebook's.
"""
