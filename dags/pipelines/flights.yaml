# Which flights out of New York in 2013 will arrive 15 minutes late? See data/README.md.
name: flights
source: {path: ../../data/flights.parquet}
time: date
id: flight_id
target: late                 # empty for a cancelled flight, which is scored but teaches nothing
positive: true
window: 60d

derive:
  flight_id: carrier || flight || '-' || origin
  late: arr_delay >= 15
  weekday: dayname(date)

features:                    # only what is known before departure
  carrier: category
  origin: category
  dest: category
  weekday: category
  sched_dep_time: number
  sched_arr_time: number
  distance: number

schedule: null               # the data ends in 2013, so there is no night to wait for
wait: 0s
