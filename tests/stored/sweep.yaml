method: grid
metric: {name: validation/reward, goal: maximize}
parameters:
  agent: {value: power-ratio}
  episodes: {value: 4}
  env.tx_power_dbm: {values: [5, 15]}
