# Two years ahead at today's prices, and what a rise in June would change.
model: ../models/streaming.yaml
discount_rate_per_year: 0.10

forecast:
  periods: 24

counterfactual:
  schedule:
    changes: {2027-06: {standard: 19.99, premium: 26.99}}
  periods: 36
