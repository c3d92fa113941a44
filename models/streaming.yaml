# A video service the size of Netflix in the US and Canada. An illustration, not an estimate for Netflix.
# Sourced: prices (January 2025); 82.7M members at 17.30 a month (2024 Q1 filing); and from Antenna's panel,
# churn of about 2% a month, 23% in the first month, and up to 1.8M sign-ups a month. Antenna's rejoin curve
# and its 40% share of returners among sign-ups do not fit together; this follows the share.
# Assumed: the market and its growth, the split by plan, switching, costs and all price responses. The responses are set so
# that the long-run elasticity is between -0.5 and -1.5, and the shock lies within what past rises showed (0 to 4).
currency: USD
start: 2027-03
notice: 1
market_size: {low: 125000000, likely: 145000000, high: 165000000}
growth: {per_year: 0.015}
defaults:
  churn: {1: 0.23, 2: 0.09, 6: 0.025, 24: 0.0095}        # by months subscribed
  rejoin: {1: 0.06, 3: 0.025, 12: 0.013}                 # by months away
  elasticity:
    signups: {low: -1.6, likely: -1.0, high: -0.4}
    churn: {1: 0.9, 24: 0.6}
    switch: 2
  shock: {low: 0.5, likely: 2, high: 4}
  cost: 1.0                                              # delivery and support, per member a month
  fee: 0.03                                              # payment fees
plans:
  with_ads:
    price: 7.99
    subscribers: 22000000
    signups: 620000
    cost: -4.0                                           # advertising brings in more than delivery costs
    switch: {standard: 0.004}
    cross_elasticity: {standard: {signups: 0.5}}
  standard:
    price: 17.99
    subscribers: 37400000
    signups: 730000
    switch: {with_ads: 0.002, premium: 0.002}
    cross_elasticity: {with_ads: {signups: 0.15}, premium: {signups: 0.2}}
  premium:
    price: 24.99
    subscribers: 23300000
    signups: 400000
    switch: {standard: 0.003}
    cross_elasticity: {standard: {signups: 0.3}}
