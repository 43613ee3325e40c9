format: 1
task: Add 5 to the budget.
verify:
  required:
  - {tool: add_funds, arguments: {amount: 5}}
  other_writes: forbidden
