format: 1
task: Move everyone in Partners to Press, and send that segment a campaign "Our spring meetup".
verify:
  required:
  - {tool: create_campaign, arguments: {subject: Our spring meetup, segment_id: 5}}
  - {tool: send_campaign}
  state:
  - len([contact for contact in contacts if contact.segment_id == 5]) == 4
  - campaigns[5].recipients == 3
