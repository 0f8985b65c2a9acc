"""The rules, as pure functions: no I/O, and the time is passed in.

`scope` says who may use a namespace and whose copy they get, `lifecycle` when an entry ends,
`contention` what a write does, `reading` what a reader gets, `disclosure` how much of a
violation an agent may see, and `spill` with `copies` when a write lets private text out.
"""
