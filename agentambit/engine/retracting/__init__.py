"""Retractions. `policy/retraction.py` and `policy/suspicion.py` decide, and this applies them.

`taking_back` runs one, `undoing` undoes or clears it, `mending` changes entries for both, `ledger`
keeps the record of each, and `shown` fills in what a reader is told.
"""
