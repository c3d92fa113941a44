# Who is about to stop ordering? The shop and its orders are SIMULATED: put your own export in their place.
churn:
  orders: data/simulated_orders.csv
  # columns: {customer: Customer ID, date: Order date}   # where the headers are not recognised
  # horizon_days: 90                                     # default: two of the shop's reorder cycles
  time_zone: UTC
