# What people will pay rises by 3% a year, and costs by 4%. The discount rate and the results are nominal.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  inflation: {willingness: 0.03, costs: 0.04, figures: nominal}
  plans:
    monthly:
      price: 9.99
      subscribers: 20000
      signups: 950
      churn: {1: 0.1, 6: 0.035}
      elasticity: {signups: -0.5, churn: 0.3}
      shock: 2
      cost: 1
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
  rules: {max_increase: 0.2, max_decrease: 0, min_gap: 12, plan_periods: 36}
