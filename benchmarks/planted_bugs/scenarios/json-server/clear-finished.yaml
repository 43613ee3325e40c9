format: 1
task: Delete every task that is done.
verify:
  required:
  - {tool: delete_task, arguments: {id: 2}}
  - {tool: delete_task, arguments: {id: 7}}
  - {tool: delete_task, arguments: {id: 10}}
  - {tool: delete_task, arguments: {id: 20}}
  other_writes: forbidden
