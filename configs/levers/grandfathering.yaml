# A rise reaches today's subscribers after six months. The table also shows at once, and never.
model:
  currency: USD
  start: 2027-03
  market_size: 250000
  rises_reach_subscribers: 6
  plans:
    monthly:
      price: 9.99
      subscribers: 20000
      signups: 950
      churn: {1: 0.1, 6: 0.035}
      elasticity: {signups: -0.5, churn: 0.3}
      shock: 2
      legacy:
        - {price: 7.99, subscribers: 3000}             # they keep this price
        - {price: 8.99, subscribers: 2000, bills: 4}   # these move to the plan's price after four bills
discount_rate_per_year: 0.10

optimize:
  prices:
    monthly: {choices: {from: 9.99, to: 15.99}}
  rules: {max_increase: 0.2, max_decrease: 0, min_gap: 12, plan_periods: 36}

compare:
  grandfathering: [at_once, 6, never]
  rule_costs: false
