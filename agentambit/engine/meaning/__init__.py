"""`compare: meaning`: having statements judged, outside any lock, and recording what is found.

A write lands first. Its entry's *ledger* does not list the new statements yet, so they are due,
whatever becomes of the process. A *review* then pairs each with its nearest in the scope's *index*
and asks the judge once. One commit brings the ledger up to date and names each contradiction on
both entries. Since a review looks after its own write has landed, the later of two racing writers
always finds the other.

Only a write that could be refused, or that replaces a teammate's words, is also judged beforehand.
"""
