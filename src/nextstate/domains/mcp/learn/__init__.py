"""Learns a tool world from recordings.

First the structure: which replies show records, which tools write, and which records a call
concerns. Then rounds of replay and learning, since each rule makes more of the state known and so
gives the next round more evidence. Last, an audit against every recording.
"""

from nextstate.domains.mcp.learn.learner import audited, learn

__all__ = ["audited", "learn"]
