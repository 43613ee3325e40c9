"""The expression language of learned rules, faults and verifiers."""
