# How the agents that choose their own number of probes trade gain for overhead.
program: experiments/run.py
command: ["${env}", "${interpreter}", "${program}", evaluate, "${args}"]
method: grid
parameters:
  agent: {values: [bayes-tracker, neural-tracker]}
  env.probe_cost: {values: [0.0025, 0.005, 0.01, 0.02, 0.04]}
