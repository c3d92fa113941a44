# Why a robust schedule differs from the plain one. The plain schedule takes the likeliest price responses at
# their word and raises the price three times. But they could be 70% stronger, and then the last rises
# lose more subscribers than they pay for. The CVaR schedule looks only at the worst fifth of the draws, so it
# rises later and stops at a lower price: it gives up gain on average, and loses in far fewer draws.
model: ../models/starter.yaml
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 14.99, step: 0.5}}
  rules: {max_increase: 0.15, max_decrease: 0, min_gap: 12, plan_periods: 36}

uncertainty:
  scale:
    "*.elasticity.*": {low: 0.6, likely: 1, high: 1.7}
  robust: {objective: cvar, tail: 0.2}
  population: {households: 5000}
