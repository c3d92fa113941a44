# Your business, as a dashboard shows it. These numbers are made up: put in your own.
currency: USD
start: 2027-03                # the month of period 0
market_size: 250000           # households that could ever subscribe
plans:
  monthly:
    price: 9.99
    subscribers: 20000
    churn: 0.04               # share who leave each month; or by tenure: {1: 0.12, 6: 0.04, 24: 0.02}
    signups: 950              # a month, returning customers included
    elasticity:               # % change in each rate for a lasting 1% rise in price
      signups: -0.5
      churn: 0.3              # unsure? write {low: 0.1, high: 0.5}
    shock: 2                  # % more churn, in that month only, for each 1% that the bill rises
