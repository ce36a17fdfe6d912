# G_N against the speed of the user.
program: experiments/run.py
command: ["${env}", "${interpreter}", "${program}", evaluate, "${args}"]
method: grid
parameters:
  agent: {values: [neighbour-search, bayes-tracker, neural-tracker]}
  env.speed_mps: {values: [5, 10, 20, 30, 40, 50]}
