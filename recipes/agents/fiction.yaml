# Does RL in invented worlds teach searching a real corpus? Models from scratch, tested on the Factbook.
format: 1
scratch: {architecture: qwen3, vocabulary: 2048, layers: 3, width: 128}
output: runs/fiction
seeds: [0, 1, 2]
agent: {context: 2048, max_answer: 80, max_reply: 512}
prepare:
- nextstate invent -o {output}/worlds --count 60 --questions 100 --kind fact --rows 120
- nextstate invent --factbook -o {output}/factbook --questions 1500 --kind fact
tasks:
  fiction: &fiction {world: "{output}/worlds", steps: 3, skip: 150}
  some fiction: {<<: *fiction, most: 400}
  other questions: &real {world: "{output}/factbook", real: "{output}/factbook/corpus", steps: 3, skip: 500}
  factbook: {<<: *real, skip: 0, most: 300}
  held-out fiction: {<<: *fiction, skip: 0, most: 150}
stages:
- imitate: &start {tasks: fiction, steps: 1200, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
arms:
  only fiction:
  - test: before RL
  - &in_fiction
    agent_rl: &rl {tasks: fiction, steps: 30, batch: 8, group: 4, micro_batch: 32, temperature: 0.7, learning_rate: 1.0e-4, save_every: 10}
  no RL: [&mixed {imitate: {<<: *start, tasks: [some fiction, other questions], steps: 250, learning_rate: 2.0e-3}}]
  RL in fiction: [*mixed, *in_fiction]
  RL on the real corpus: [*mixed, agent_rl: {<<: *rl, tasks: other questions}]
tests: [factbook, held-out fiction]
