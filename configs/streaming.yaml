model: ../models/streaming.yaml
discount_rate_per_year: 0.10

optimize:
  prices:
    with_ads: {choices: {from: 7.99, to: 11.99, step: 0.5}}
    standard: {choices: {from: 17.99, to: 26.99}}
    premium: {choices: {from: 24.99, to: 36.99}}
  rules:
    max_increase: 0.15
    max_decrease: 0
    min_gap: 12                     # app stores want consent for a second rise within a year
    last_changed: {with_ads: 2026-04, standard: 2026-04, premium: 2026-04}
    plan_periods: 60
    ladder: [with_ads, standard, premium]
    ladder_gap: 0.3                 # keeps the plans distinct
