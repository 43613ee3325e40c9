format: 1
task: Send Partners a campaign with the subject "Our spring meetup".
verify:
  required:
  - {tool: create_campaign, arguments: {subject: Our spring meetup, segment_id: 4}}
  - {tool: send_campaign, arguments: {campaign_id: 5}}
  other_writes: forbidden
