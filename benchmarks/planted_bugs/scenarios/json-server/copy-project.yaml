format: 1
task: Start a project "Tablet app", with a copy to do of each task that is under way in Mobile app.
verify:
  required:
  - {tool: create_project, arguments: {name: Tablet app}}
  - {tool: create_task, arguments: {projectId: 5, title: Document settings}}
  - {tool: create_task, arguments: {projectId: 5, title: Review reports}}
  - {tool: create_task, arguments: {projectId: 5, title: Fix checkout}}
  - {tool: create_task, arguments: {projectId: 5, title: Fix settings}}
  other_writes: forbidden
