model: ../models/saas.yaml
discount_rate_per_year: 0.12
fiscal_year_starts: April

optimize:
  prices:
    team: {choices: {from: 49, to: 79, step: 5}}
    business: {choices: {from: 149, to: 229, step: 10}}
  rules:
    max_increase: 0.15
    max_decrease: 0
    min_gap: 12
    max_changes: 3
    change_months: [January, July]
    plan_periods: 48
    ladder: [team, business]
    ladder_gap: 1.5               # business costs at least 2.5 times team
    min_revenue: 100%             # recurring revenue never falls below today's
