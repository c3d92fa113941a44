# The streaming example, taken from a schedule to a decision.
model: ../models/streaming.yaml
discount_rate_per_year: {low: 0.07, high: 0.13}

optimize:
  prices:
    with_ads: {choices: {from: 7.99, to: 11.99, step: 0.5}}
    standard: {choices: {from: 17.99, to: 26.99}}
    premium: {choices: {from: 24.99, to: 36.99}}
  rules:
    max_increase: 0.15
    max_decrease: 0
    min_gap: 12
    last_changed: {with_ads: 2026-04, standard: 2026-04, premium: 2026-04}
    plan_periods: 60
    ladder: [with_ads, standard, premium]
    ladder_gap: 0.3

compare:
  yearly_rise: [0.04]
  schedules:
    budget:
      changes:
        2027-09: {with_ads: 8.49, standard: 18.99, premium: 26.99}
        2029-03: {standard: 20.99, premium: 28.99}

uncertainty:
  scale:                            # moves the whole curve at once
    defaults.elasticity.churn.*: {low: 0.5, likely: 1, high: 1.5}

export:
  stripe: {}
