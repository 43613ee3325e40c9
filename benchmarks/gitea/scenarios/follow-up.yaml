format: 1
task: |
  The question about invoices is answered, and has led to a feature request.
  - Close: 5
  - File: Offer payment by invoice
verify:
  required:
  - {tool: issueEditIssue, arguments: {repo: webshop, index: 5, state: closed}}
  - {tool: issueCreateIssue, arguments: {repo: webshop, title: Offer payment by invoice}}
  other_writes: forbidden
