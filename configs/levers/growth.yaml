# The market grows by 8% a year today, slowing as it nears 1.5 times its size.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  growth: {per_year: 0.08, limit: 1.5}
  plans:
    monthly:
      price: 9.99
      subscribers: 20000
      signups: 950
      churn: {1: 0.1, 6: 0.035}
      elasticity: {signups: -0.5, churn: 0.3}
      shock: 2
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
  rules: {max_increase: 0.2, max_decrease: 0, min_gap: 12, plan_periods: 36}
