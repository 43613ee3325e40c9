format: 1
task: Send each subscriber in Partners a single e-mail "Your invitation".
verify:
  required:
  - {tool: send_email, arguments: {contact_id: ct_38c0c8fd, subject: Your invitation}}
  - {tool: send_email, arguments: {contact_id: ct_b62ac1fe, subject: Your invitation}}
  - {tool: send_email, arguments: {contact_id: ct_f5bb9188, subject: Your invitation}}
  other_writes: forbidden
