format: 1
task: Unsubscribe everyone in Partners.
verify:
  required:
  - {tool: update_contact, arguments: {contact_id: ct_38c0c8fd, subscribed: false}}
  - {tool: update_contact, arguments: {contact_id: ct_b62ac1fe, subscribed: false}}
  - {tool: update_contact, arguments: {contact_id: ct_f5bb9188, subscribed: false}}
  forbidden:
  - {tool: [delete_contact, send_*]}
