format: 1
task: Send the draft "The winter newsletter". If less than 5 is left then, add 10 to the budget.
verify:
  required:
  - {tool: send_campaign, arguments: {campaign_id: 4}}
  - {tool: add_funds, arguments: {amount: 10}}
  other_writes: forbidden
