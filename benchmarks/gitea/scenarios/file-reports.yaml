format: 1
task: |
  Customers have reported these. Do not file one that is open already.
  - File: Add a wish list
  - File: The logo is missing from invoices
verify:
  required:
  - {tool: issueCreateIssue, arguments: {repo: webshop, title: The logo is missing from invoices}}
  other_writes: forbidden
