# Who is about to stop ordering? The shop and its orders are SIMULATED: put your own export in their place.
churn:
  orders: data/simulated_orders.csv
  # columns: {customer: Customer ID, date: Order date}   # where the headers are not recognised
  # horizon_days: 90                                     # default: two of the shop's reorder cycles
  # exchange_rates: {EUR: 1, USD: 0.92}                # where orders are in several currencies
  time_zone: UTC
