format: 1
task: Can you look up the date of certification of the featured probe of the orbital dock Cequoprell? Answer with the value alone.
verify:
  table:
    columns:
    - date of certification of featured probe
    rows:
    - ['2108-09-17']
solution:
- name: web_search
  arguments:
    query: Cequoprell featured probe
- name: web_extractor
  arguments:
    url: https://chronicle.cibroll.example/about-cequoprell
- name: web_search
  arguments:
    query: Breskosh date of certification
- name: web_extractor
  arguments:
    url: https://registry.krekrerk.example/breskosh-revisited
