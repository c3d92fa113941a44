model: ../models/starter.yaml
discount_rate_per_year: 0.10  # or a factor per period: `discount: 0.992`

optimize:
  prices:
    monthly:
      choices: {from: 9.99, to: 14.99, step: 0.5}   # or any price in a range: {min: 9.99, max: 15}
  rules:                      # without rules the best prices swing between their bounds
    max_increase: 0.15        # per change
    max_decrease: 0           # no cuts
    min_gap: 12               # months between changes
    plan_periods: 36          # plan three years, then hold

# Remove the "#" to switch on:
# compare: {}                 # the optimum beside simpler policies, and what each rule costs
# uncertainty: {}             # intervals, and which numbers are worth measuring
# export: {}                  # CSV, JSON and Excel for billing
