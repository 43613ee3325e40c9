format: 1
task: "Remember the new hires at Tessera: Goran Ilic, Hana Sato, Ivo Marin, Jade Roy."
verify:
  state:
  - len([row for row in entities if row.entityType == 'person']) == 10
  - len([row for row in relations if row.to == 'Tessera']) == 6
