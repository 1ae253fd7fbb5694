# Which households will stop shopping? The rows, the target and every feature come from raw grocery
# baskets. `nbpipeline init --by household --lapse 30d` drafts a fuller file. See data/README.md.
name: baskets
events:
  baskets: {path: ../../data/baskets.parquet, time: at, id: basket, empty_days: 2017-12-25}

source: {active: baskets, by: household, last: 90d}
target: {value: count(*) = 0, from: baskets, by: household, next: 30d}
window: 120d

history:
  visits_30d: {value: count(*), from: baskets, by: household, last: 30d}
  visits_90d: {value: count(*), from: baskets, by: household, last: 90d}
  spent_90d: {value: sum(amount), from: baskets, by: household, last: 90d}
  all_visits: {value: count(*), from: baskets, by: household}
  days_since_last: {value: max(at), from: baskets, by: household}
  days_since_first: {value: min(at), from: baskets, by: household}

derive:
  usual_gap: days_since_first / nullif(all_visits, 0)

schedule: null               # the data ends in 2017, so there is no night to wait for
wait: 0s
