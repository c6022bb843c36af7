# yaml-language-server: $schema=robotd.schema.json
#
# Learns to predict the ten infrared rangers of the University of Alberta's Critterbot from one of its logs,
# such as wandering.crtrlog in github.com/rlpark/critterbot:
#
#     robotd replay wandering.crtrlog --config config/critterbot.yaml --export predictions.csv
#
# The log is a table with a row every 10 ms, and each of its columns is a signal with automatic features. It
# names no actions, so every demon asks about the behavior that the robot followed.

# What `robotd check` should expect when it is given no table.
columns: [IRDistance0, IRDistance1, IRDistance2, IRDistance3, IRDistance4,
          IRDistance5, IRDistance6, IRDistance7, IRDistance8, IRDistance9]

demons:
  ranger:                       # 2 time scales x 10 rangers
    horizon_s: [0.1, 0.5]
    z: {each: "IRDistance*"}    # "*" would ask about every numeric column but the time
