format: 1
task: Northwind has bought Bluepeak. Move its relations over, and forget it.
verify:
  state:
  - missing(entities['Bluepeak'])
  - len([row for row in relations if row.to == 'Northwind']) == 4
  - len([row for row in relations if row['from'] == 'Northwind']) == 2
