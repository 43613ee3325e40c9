# Does searching invented worlds teach searching a real corpus? A model from scratch, tested on the Factbook.
# Not yet run at this size.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 4, width: 128}
output: runs/fiction
seeds: [0, 1, 2]
agent: {context: 3072, max_answer: 128}
prepare:
- nextstate invent -o {output}/worlds --count 200
- nextstate invent --factbook -o {output}/factbook --questions 600
tasks:
  fiction: {world: "{output}/worlds", steps: 8}
  other questions: &real {world: "{output}/factbook", real: "{output}/factbook/corpus", steps: 8, skip: 150}
  factbook: {<<: *real, skip: 0, most: 150}
stages:
- imitate: {tasks: fiction, steps: 600, batch: 4, learning_rate: 5.0e-3, optimizer: muon}
arms:
  no RL: []
  RL in fiction: [agent_rl: &rl {tasks: fiction, steps: 30, batch: 4, learning_rate: 1.0e-4, save_every: 10}]
  RL on the real corpus: [agent_rl: {<<: *rl, tasks: other questions}]
tests: [factbook]
