format: 1
task: Move Chen Wei and Dana Levi from Beacon to Atlas, and note its new size there as "Team of N".
verify:
  state:
  - len([row for row in relations if row.to == 'Beacon' and row.relationType == 'contributes_to']) == 0
  - len([row for row in relations if row.to == 'Atlas' and row.relationType == 'contributes_to']) == 4
  - "'Team of 4' in entities['Atlas'].observations"
