format: 1
task: E-mail Kofi Hazel with the subject "Your invoice".
verify:
  required:
  - {tool: send_email, arguments: {contact_id: ct_afbd67f9, subject: Your invoice}}
  other_writes: forbidden
