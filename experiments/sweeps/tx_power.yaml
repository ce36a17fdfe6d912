# G_N against transmit power. The learned agents keep the weights that they learned at 15 dBm.
program: experiments/run.py
command: ["${env}", "${interpreter}", "${program}", evaluate, "${args}"]
method: grid
parameters:
  agent: {values: [power-ratio, matched-filter, ca-lstm, neural-tracker]}
  env.tx_power_dbm: {values: [10, 15, 20, 25]}
