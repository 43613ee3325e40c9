"""Faults that code injects around any environment, real or simulated.

A rule (`core.faults.Fault`) names a kind of fault and says which calls it is aimed at. `wrapper.WithFaults`
decides when each rule is due, and a behaviour (`base.FaultBehaviour`) decides what the agent then sees.

To add a kind of fault:

1. Subclass `FaultBehaviour` in the module that fits: `failures`, `replies`, `conditions`, `screens` or `search`.
   Override `alter_reply` to change a reply, or `fire` to answer without the environment.
   To change a reply's JSON, subclass `replies.Reshaping` and override `reshape`, as `PartialReply` does.
   A plain HTTP error needs no class: add its wording to the table at the top of `failures`, and use `Refusal`.
2. Give it a name in its domain's table in `catalogue`.
3. Give findings a phrase for it, in `_FAULT_PHRASES` in `evaluate/findings.py`.
4. Test it in `tests/faults`, and add a row for it to `docs/faults.md`.
"""
