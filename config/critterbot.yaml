# yaml-language-server: $schema=robotd.schema.json
#
# Learns to predict the ten infrared rangers of the University of Alberta's Critterbot from one of its logs,
# such as wandering.crtrlog in github.com/rlpark/critterbot:
#
#     robotd replay wandering.crtrlog --config config/critterbot.yaml --export predictions.csv
#
# The log is a table with a row every 10 ms, and each of its columns is a signal. It names no actions, so every
# demon asks about the behavior that the robot followed.

columns: &rangers               # what `robotd check` should expect of a table
  - IRDistance0
  - IRDistance1
  - IRDistance2
  - IRDistance3
  - IRDistance4
  - IRDistance5
  - IRDistance6
  - IRDistance7
  - IRDistance8
  - IRDistance9

features:                       # each ranger by itself, from 0 to 255; wide tiles generalise from few visits
  - {tiles: {IRDistance0: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance1: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance2: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance3: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance4: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance5: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance6: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance7: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance8: [0, 255]}, tilings: 32, bins: 2}
  - {tiles: {IRDistance9: [0, 255]}, tilings: 32, bins: 2}

learning:
  rate: 0.7                     # high, since the log is short and is read once

demons:
  ranger:                       # 2 time scales x 10 rangers
    pi: behavior
    beta: [0.1, 0.02]           # about 0.1 s and 0.5 s ahead
    lambda: 0.3
    z: *rangers
