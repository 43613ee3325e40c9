format: 1
task: Mark task 16 as done. If its project has none in "todo" then, add "Plan the next release".
verify:
  required:
  - {tool: update_task, arguments: {id: 16, status: done}}
  - {tool: create_task, arguments: {projectId: 1, title: Plan the next release}}
  other_writes: forbidden
