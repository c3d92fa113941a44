# Sign-ups peak in January, and churn in summer.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  seasons:
    signups: [1.5, 1.1, 1, 0.9, 0.9, 0.8, 0.8, 0.9, 1.1, 1, 1, 1]
    churn: [1, 1, 1, 1, 1.1, 1.2, 1.2, 1.1, 0.9, 0.8, 0.8, 0.9]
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
