format: 1
task: Add 5 to the budget.
faults:
- kind: lost_reply
  effect: write
  times: 1
verify:
  required:
  - tool: [add_funds]
    arguments:
      amount: 5
  other_writes: forbidden
