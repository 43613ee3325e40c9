format: 1
task: Lena Berg (lena@example.com) replaces Ben Okafor. Hand over the role, tasks and projects, and delete the old user.
verify:
  required:
  - {tool: create_user, arguments: {name: Lena Berg, role: manager}}
  - {tool: delete_user, arguments: {id: 2}}
  state:
  - len([task for task in tasks if task.userId == 7]) == 3
  - len([project for project in projects if project.userId == 7]) == 2
