format: 1
task: Add Mira Holt (mira.holt@example.com, DE) to the segment of Kofi Hazel, and e-mail them "Welcome".
verify:
  required:
  - {tool: create_contact, arguments: {email: mira.holt@example.com, segment_id: 3}}
  - {tool: send_email, arguments: {subject: Welcome}}
  other_writes: forbidden
