# An annual plan beside the monthly one: paid up front, and repriced or cancelled only at renewal.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  notice: 1
  plans:
    monthly:
      price: 9.99
      subscribers: 20000
      signups: 950
      churn: {1: 0.1, 6: 0.035}
      elasticity: {signups: -0.5, churn: 0.3}
      shock: 2
      switch: {annual: 0.004}
    annual:
      price: 99                   # per bill
      term: 12
      subscribers: 6000
      signups: 120                # a month
      churn: [0.35, 0.25]         # at the first renewal, and at later ones
      elasticity: {signups: -0.7, churn: 0.4}
      shock: 1
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
    annual: {choices: {from: 99, to: 149, step: 10}}
  rules: {max_increase: 0.2, max_decrease: 0, min_gap: 12, plan_periods: 36}
