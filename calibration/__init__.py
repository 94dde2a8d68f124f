"""How often each default test rejects a true hypothesis. Run `python -m calibration --help` from the project's root.

A `study` repeats a trial until its rates are known well enough. `studies` lists them all, and is the place to add one.
"""
