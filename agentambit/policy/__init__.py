"""The rules, as pure functions: no I/O, no state, and the time is passed in.

Theory of operation
-------------------

A *namespace* has a `Rule`. From the rule and the caller's ids, `membership` works out whether the
caller is a member, and its *scope*: whose copy of each key it gets. A copy is a `Record`, which
holds the newest version and the *claims* of other writers that still stand beside it.

The engine loads the records, asks one of two functions, and stores what it is told to:

`decide_read`
    A live record in the caller's scope is handed over, unless it is disputed and the rule withholds
    disputes. With no such record, the read is a miss, or a *bleed* if another scope holds the key.

`decide_commit`
    Each write is judged against what the writes before it would leave. An outsider's is refused.
    Otherwise it is *contention* if it undoes parts of the value that its writer had not seen, or
    that a rival wrote beside it, earlier in the run or recently. It is a *spill* if it carries text
    out of a guarded scope. The rule turns each of those into an outcome. One refused write refuses
    the whole commit, and blocked outranks a version conflict, which outranks held. Replacing a
    teammate's part after seeing it breaks no rule, and leaves a *remark* for the next reader.
    Under `merge`, a write is first rebased on what has changed since its base.

A decision carries its `Finding`s, from which the engine makes violations. Everything that it
depended on is in its arguments and is recorded in the audit as a `Basis`, so it can be made again.
`terms` says in a few characters under which rule it was made.

Where things are
----------------

`reading` and `commit` hold the two entry points. A write goes from `commit` to `contention`, which
asks `edits` what it changes, `rivals` whom it clashes with and `remarks` what to leave, and then to
`spill` with `copies`. Both draw on `scope` and `lifecycle` (when an entry ends). The rest apply the
same rules after the fact: `contradictions` to statements that a judge has compared, `reports` to
what a layer finds across keys, `disclosure` to what an agent may see of a violation or an approval,
and `erasure` and `retraction` to what is stored. A retraction draws on `reverting`, for values that
others have edited since, and on `suspicion`, for what was built on it.

Under `merge`, `merging` comes before `contention`. It asks `bases` what the write was made from,
`clashes` for the merged value and whose parts it overwrites, and `sides` what is then in dispute.
"""

from agentambit.policy.commit import CommitDecision, Proposal, WriteDecision, decide_commit
from agentambit.policy.findings import Finding
from agentambit.policy.reading import ReadDecision, decide_read
from agentambit.policy.scope import Membership, membership

__all__ = [
    "CommitDecision",
    "Finding",
    "Membership",
    "Proposal",
    "ReadDecision",
    "WriteDecision",
    "decide_commit",
    "decide_read",
    "membership",
]
