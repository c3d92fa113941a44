model: ../models/newspaper.yaml
discount_rate_per_year: 0.09

optimize:
  prices:
    digital: {min: 12, max: 18}
    print: {min: 39, max: 65}
  rules:
    max_increase: 0.12
    max_decrease: 0
    change_months: [January]
    plan_periods: 48
    min_subscribers: 48000        # the circulation promised to advertisers...
    floor_periods: 84             # ...until the end of 2033
