# A regional daily in a shrinking market. Sourced: US dailies that raised prices by 40 to 60% lost about 20% of
# their subscribers (Pattabhiramaiah, Sriram and Sridhar, SSRN 2885476). All the numbers below are assumed.
currency: USD
start: 2027-01
market_size: 420000
growth: {per_year: -0.02}
defaults:
  rejoin: {1: 0.04, 6: 0.008}
  fee: 0.025
plans:
  digital:
    price: 12
    subscribers: 38000
    signups: 1200
    churn: {1: 0.12, 4: 0.05, 18: 0.02}
    elasticity: {signups: -0.55, churn: {1: 0.5, 18: 0.25}, switch: 1}
    shock: 2
    cost: 0.5
    cross_elasticity: {print: {signups: 0.1}}
  print:
    price: 39
    subscribers: 24000
    signups: 260
    churn: {1: 0.06, 18: 0.012}
    elasticity: {signups: -0.9, churn: 0.55, switch: 1.5}
    shock: 1.5
    cost: 14                      # printing and delivery, less advertising
    switch: {digital: 0.002}
