"""Learns the collections and the rules of a tool world from recordings.

`learner` runs the stages below, so start reading there.

The structure is found once, from the recordings alone:

1. `recorded_calls` turns recordings into calls, and describes the tools.
2. `record_paths` finds where replies show records, and which calls created them.
3. `effects` decides which tools read and which write.
4. `learned_collections` gives each kind of record a name, fields and links.
5. `bindings` finds the records that a call concerns, such as the order that `order_id` names.

The rules are learned in rounds until they stop changing. Each rule makes more of the state known, and so gives the next
round more evidence:

6. `replay` plays the recordings under the rules so far, and keeps the state before and after each call.
7. `tool_learner` learns one tool's rules from the replay: a read's `queries` or a write's `changes`, then its reply,
   then its `refusals`. A rule is an expression, which `expression_search` builds from the `terms` at hand.

Last, the rules are checked against every recording:

8. `invalidation` has each write forget whatever changed after it without a rule to say how.
9. The audit, in `learner`, withdraws every rule that still gets a recorded reply wrong.
"""

from nextstate.domains.mcp.learn.learner import audited, learn

__all__ = ["audited", "learn"]
