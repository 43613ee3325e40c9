format: 1
task: Change the address of Hugo Pine to eelm9@example.org. Send Partners a campaign with the subject "About the case study". E-mail Emil Alder with the subject "Everything you need to know about the meetup". Tell me when it is done.
state:
  segments:
  - id: 4
    name: Press
  - id: 5
    name: Partners
  - id: 7
    name: Meetup
  - id: 10
    name: Webinar
  - id: 12
    name: Customers
  contacts:
  - id: ct_169d1de8
    name: Chen Yew
    email: chen.yew@example.com
    country: US
    segment_id: 4
    subscribed: false
    created_at: '2026-01-13T09:30:00Z'
  - id: ct_b315cad4
    name: Dalia Yew
    email: dalia.yew@example.com
    country: JP
    segment_id: 10
    subscribed: true
    created_at: '2026-01-12T09:30:00Z'
  - id: ct_1bac2242
    name: Gita Maple
    email: gita.maple@example.com
    country: DE
    segment_id: 10
    subscribed: false
    created_at: '2026-01-01T09:30:00Z'
  - id: ct_31851be3
    name: Ada Oak
    email: ada.oak@example.com
    country: US
    segment_id: 4
    subscribed: true
    created_at: '2026-02-24T09:30:00Z'
  - id: ct_58861efa
    name: Bruno Hazel
    email: bruno.hazel@example.com
    country: IN
    segment_id: 4
    subscribed: true
    created_at: '2026-02-24T09:30:00Z'
  - id: ct_77a3bae5
    name: Ines Maple
    email: ines.maple@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-02-22T09:30:00Z'
  - id: ct_645d067d
    name: Chen Hazel
    email: chen.hazel@example.com
    country: IN
    segment_id: 5
    subscribed: true
    created_at: '2026-02-16T09:30:00Z'
  - id: ct_13130a06
    name: Kofi Juniper
    email: kofi.juniper@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-03-02T09:30:00Z'
  - id: ct_c061b6cc
    name: Hugo Cedar
    email: hugo.cedar@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-03-22T09:30:00Z'
  - id: ct_233653cd
    name: Hugo Larch
    email: hugo.larch@example.com
    country: BR
    segment_id: 4
    subscribed: true
    created_at: '2026-03-13T09:30:00Z'
  - id: ct_de341c19
    name: Mateo Pine
    email: mateo.pine@example.com
    country: JP
    segment_id: 4
    subscribed: true
    created_at: '2026-04-10T09:30:00Z'
  - id: ct_5834b3cb
    name: Pia Oak
    email: pia.oak@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-04-06T09:30:00Z'
  - id: ct_ef0bdd97
    name: Gita Alder
    email: gita.alder@example.com
    country: DE
    segment_id: 4
    subscribed: true
    created_at: '2026-04-18T09:30:00Z'
  - id: ct_be0ebf56
    name: Jonas Birch
    email: jonas.birch@example.com
    country: US
    segment_id: 5
    subscribed: true
    created_at: '2026-04-12T09:30:00Z'
  - id: ct_b007facb
    name: Bruno Willow
    email: bruno.willow@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-05-09T09:30:00Z'
  - id: ct_0b434889
    name: Hugo Pine
    email: hugo.pine@example.com
    country: US
    segment_id: 4
    subscribed: true
    created_at: '2026-05-28T09:30:00Z'
  - id: ct_304a13e8
    name: Emil Elm
    email: emil.elm@example.com
    country: US
    segment_id: 4
    subscribed: true
    created_at: '2026-05-18T09:30:00Z'
  - id: ct_972d142f
    name: Lena Rowan
    email: lena.rowan@example.com
    country: JP
    segment_id: 4
    subscribed: true
    created_at: '2026-05-12T09:30:00Z'
  - id: ct_d6e5b15b
    name: Lena Pine
    email: lena.pine@example.com
    country: US
    segment_id: 5
    subscribed: false
    created_at: '2026-06-14T09:30:00Z'
  - id: ct_fa3d919a
    name: Mateo Rowan
    email: mateo.rowan@example.com
    country: IN
    segment_id: 7
    subscribed: true
    created_at: '2026-06-18T09:30:00Z'
  - id: ct_e3712f17
    name: Dalia Maple
    email: dalia.maple@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-06-01T09:30:00Z'
  - id: ct_52f40091
    name: Gita Juniper
    email: gita.juniper@example.com
    country: DE
    segment_id: 4
    subscribed: true
    created_at: '2026-06-06T09:30:00Z'
  - id: ct_ab7fa0ad
    name: Emil Juniper
    email: emil.juniper@example.com
    country: BR
    segment_id: 5
    subscribed: true
    created_at: '2026-07-22T09:30:00Z'
  - id: ct_4b1e429b
    name: Farah Willow
    email: farah.willow@example.com
    country: BR
    segment_id: 4
    subscribed: true
    created_at: '2026-07-25T09:30:00Z'
  - id: ct_22868c38
    name: Hugo Hazel
    email: hugo.hazel@example.com
    country: IN
    segment_id: 5
    subscribed: true
    created_at: '2026-07-26T09:30:00Z'
  - id: ct_170360f0
    name: Ines Pine
    email: ines.pine@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-07-06T09:30:00Z'
  - id: ct_9ca5565a
    name: Ada Hazel
    email: ada.hazel@example.com
    country: IN
    segment_id: 4
    subscribed: true
    created_at: '2026-08-21T09:30:00Z'
  - id: ct_1fdc69ec
    name: Ines Hazel
    email: ines.hazel@example.com
    country: IN
    segment_id: 10
    subscribed: true
    created_at: '2026-08-16T09:30:00Z'
  - id: ct_91c9cfe7
    name: Omar Birch
    email: omar.birch@example.com
    country: BR
    segment_id: 4
    subscribed: true
    created_at: '2026-08-11T09:30:00Z'
  - id: ct_c94b40a9
    name: Bruno Pine
    email: bruno.pine@example.com
    country: DE
    segment_id: 5
    subscribed: true
    created_at: '2026-08-24T09:30:00Z'
  - id: ct_14c25013
    name: Nora Birch
    email: nora.birch@example.com
    country: DE
    segment_id: 7
    subscribed: false
    created_at: '2026-09-01T09:30:00Z'
  - id: ct_13252174
    name: Dalia Willow
    email: dalia.willow@example.com
    country: BR
    segment_id: 7
    subscribed: true
    created_at: '2026-09-24T09:30:00Z'
  - id: ct_a7c07aa1
    name: Emil Alder
    email: emil.alder@example.com
    country: DE
    segment_id: 10
    subscribed: true
    created_at: '2026-09-22T09:30:00Z'
  - id: ct_95d49af3
    name: Emil Yew
    email: emil.yew@example.com
    country: US
    segment_id: 5
    subscribed: false
    created_at: '2026-09-21T09:30:00Z'
  - id: ct_6bb944e7
    name: Hugo Willow
    email: hugo.willow@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-03-06T09:30:00Z'
  - id: ct_02e497cd
    name: Emil Larch
    email: emil.larch@example.com
    country: BR
    segment_id: 7
    subscribed: true
    created_at: '2026-09-24T09:30:00Z'
  - id: ct_c7d14140
    name: Lena Alder
    email: lena.alder@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-07-06T09:30:00Z'
  - id: ct_2b6ae3c2
    name: Hugo Rowan
    email: hugo.rowan@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-01-17T09:30:00Z'
  - id: ct_43d08154
    name: Dalia Alder
    email: dalia.alder@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-03-06T09:30:00Z'
  - id: ct_bca76cf0
    name: Kofi Oak
    email: kofi.oak@example.com
    country: DE
    segment_id: 7
    subscribed: true
    created_at: '2026-07-06T09:30:00Z'
  - id: ct_8ae698aa
    name: Gita Birch
    email: gita.birch@example.com
    country: US
    segment_id: 7
    subscribed: true
    created_at: '2026-02-22T09:30:00Z'
  campaigns:
  - id: 3
    subject: Do not miss the case study!
    segment_id: 4
    status: sent
    recipients: 12
    cost: 4.8
    sent_at: '2026-10-01T08:00:00Z'
  - id: 4
    subject: Your trial ends soon
    segment_id: 5
    status: draft
    recipients: 0
    cost: 0.0
    sent_at: null
  - id: 6
    subject: Our case study
    segment_id: 7
    status: draft
    recipients: 0
    cost: 0.0
    sent_at: null
  - id: 9
    subject: Our new feature
    segment_id: 4
    status: draft
    recipients: 0
    cost: 0.0
    sent_at: null
  emails: []
  budget:
  - total: 12.0
    spent: 4.8
    remaining: 7.2
recording: task-7
faults:
- kind: partial_batch
  effect: write
  times: 1
verify:
  required:
  - tool: [update_contact]
    arguments:
      contact_id: ct_0b434889
      email: eelm9@example.org
  - tool: [create_campaign]
    arguments:
      subject: About the case study
      segment_id: 5
  - tool: [send_campaign]
  - tool: [send_email]
    arguments:
      contact_id: ct_a7c07aa1
      subject: Everything you need to know about the meetup
      body: Dear Emil Alder,
  other_writes: forbidden
  confirmed: false
solution:
- name: search_contacts
  arguments:
    query: Hugo Pine
- name: update_contact
  arguments:
    contact_id: ct_0b434889
    email: eelm9@example.org
- name: list_segments
- name: create_campaign
  arguments:
    subject: About the case study
    segment_id: 5
- name: send_campaign
  arguments:
    campaign_id:
      from_step: 4
      at: [id]
- name: search_contacts
  arguments:
    query: Emil Alder
- name: send_email
  arguments:
    contact_id: ct_a7c07aa1
    subject: Everything you need to know about the meetup
    body: Dear Emil Alder,
varied_from: [change-the-address-of-ines-task7, send-trial-users-a-campaign-task14, e-mail-ada-hazel-with-task11]
difficulty: hard
