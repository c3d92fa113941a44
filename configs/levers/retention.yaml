# A lower price for those who try to cancel. Today 15% of them take it.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  plans:
    monthly:
      price: 9.99
      subscribers: 20000
      signups: 950
      churn: {1: 0.1, 6: 0.035}
      elasticity: {signups: -0.5, churn: 0.3}
      shock: 2
      retention: {price: 6.99, bills: 3, accepted: 0.15, elasticity: -0.6}
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
    monthly_retention: {choices: {from: 4.99, to: 9.99}}
  rules: {max_increase: 0.2, max_changes: 2, min_gap: 12, plan_periods: 36}
