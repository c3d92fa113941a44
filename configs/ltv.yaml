model: ../models/streaming.yaml
discount_rate_per_year: 0.10

ltv:
  campaigns:                          # made-up counts
    spring posters: {event: signup, plan: standard, extra: 40000, cost: 5000000}
    reminder email:
      event: save
      tenure: 1
      treated: {households: 50000, successes: 38950}
      control: {households: 50000, successes: 38500}
      cost: 25000
