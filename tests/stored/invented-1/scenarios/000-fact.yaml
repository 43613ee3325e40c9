format: 1
task: I need the final bill of the migration Kachoball Migration. Answer with the value alone.
verify:
  table:
    columns:
    - final bill
    rows:
    - ['5545688']
solution:
- name: web_search
  arguments:
    query: Kachoball Migration final bill
- name: web_extractor
  arguments:
    url: https://registry.krekrerk.example/profile-of-kachoball-migration
