# Churn risk as a running service, on a simulated shop. Start with: pricing service init CONFIG
churn:
  orders: data/simulated_orders.csv   # what `load` and `publish` read when they are given no file
  time_zone: UTC                      # where days are cut; fixed once the store is made

service:
  store: store                        # a folder
  key_file: service.key               # keep it, and its backup, apart from the store
  rescore_hours: 24                   # everyone; a customer is also scored whenever they order
  alerts:                             # on each customer who leaves the band `low`
    to: file                          # alerts/ACCOUNT.jsonl; or `broker`
    backlog: hold                     # or `send`, to alert on those who had left before the first scoring
    cooldown_days: 30
    holdout: 10%                      # recorded but not sent, to measure the campaign against
