# Tunes neural-tracker on validation episodes.
program: experiments/run.py
command: ["${env}", "${interpreter}", "${program}", train, "${args}"]
method: random
run_cap: 12
metric: {name: validation/reward, goal: maximize}
parameters:
  agent: {value: neural-tracker}
  steps: {value: 600}
  lr: {distribution: log_uniform_values, min: 0.002, max: 0.03}
  width: {values: [16, 32, 48]}
  batch_size: {values: [16, 24, 48]}
