# A B2B product sold per account, to small firms and to larger ones. All numbers are assumed.
currency: EUR
start: 2027-04
notice: 2
market_size: 60000
defaults:
  churn: {1: 0.07, 6: 0.03, 18: 0.016}
  rejoin: {1: 0.02, 6: 0.006}
  elasticity: {signups: -0.7, churn: {1: 0.55, 18: 0.3}, switch: 1.5}
  shock: 2.5
  fee: 0.029
plans:
  team:
    price: 49
    subscribers: 5200
    signups: 165
    cost: 9                       # hosting and support, per account a month
    switch: {business: 0.005}
    cross_elasticity: {business: {signups: 0.15}}
  business:
    price: 149
    subscribers: 1700
    signups: 22
    cost: 31
    switch: {team: 0.003}
    cross_elasticity: {team: {signups: 0.2}}
segments:                         # both pay the same prices
  small_firms: {share: 0.7, sensitivity: 1.15}
  larger_firms:
    share: 0.3
    sensitivity: 0.7
    plans:
      business: {churn: {1: 0.04, 18: 0.01}}
