format: 1
task: Everyone who lives in Oslo has moved to Bergen.
verify:
  state:
  - len([row for row in entities if 'Lives in Bergen' in row.observations]) == 3
  - len([row for row in entities if 'Lives in Oslo' in row.observations]) == 0
