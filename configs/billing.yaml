# From a billing export to a price schedule. The history is SIMULATED: put your own export in its place.
fit:
  subscriptions: data/simulated_billing.csv
  # columns: {customer: Account, start: Began}   # where the headers are not recognised
  as_of: 2026-12-31             # the last day that the file covers
  market_size: 30000            # households that could ever subscribe
  currency: USD
  assume:                       # what billing data does not show
    notice: 1
    defaults: {cost: 1.5, fee: 0.03}

discount_rate_per_year: 0.10

optimize:
  prices:
    basic: {choices: {from: 9.99, to: 11.99, step: 0.5}}
    premium: {choices: {from: 15.99, to: 19.99, step: 0.5}}
  rules: {max_increase: 0.15, max_decrease: 0, min_gap: 12, plan_periods: 36}

uncertainty: {draws: 400}       # how sure the gain is, from the fit's own draws

# Remove the "#" to switch on:
# ltv: {}
# forecast: {periods: 24}
# export: {stripe: {}}
