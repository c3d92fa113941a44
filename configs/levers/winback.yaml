# A lower price for those who have been away three months or more. There is no such offer today.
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
      rejoin: {1: 0.04, 6: 0.01}
      winback: {price: 9.99, bills: 2, after: 3, elasticity: -0.4}
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
    monthly_winback: {choices: {from: 5.99, to: 9.99}}
  rules: {max_increase: 0.2, max_changes: 2, min_gap: 12, plan_periods: 36}
