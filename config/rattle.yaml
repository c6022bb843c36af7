# Can I get the rattle to sound? How? In the playroom it takes a turn one way and at once a turn the other.
# The robot moves at random and sounds it by accident. The demon works out the motion, off-policy.
# To see it done on purpose, set behavior to {policy: sound_rattle} and reload.
#
#   robotd evaluate config/rattle.yaml --seconds 1800

robot: {model: create2}

sim: {world: playroom}

signals:
  rattling: dirt > 40           # the base's piezo sensor hears it
  turn: (wheel_right - wheel_left) / 2
  # The state must remember the motion: how long this swing has lasted, and the one before it. Left is positive.
  swing: duration(turn > 60) - duration(turn < -60)
  last_swing: prev(swing) if swing == 0 and prev(swing) != 0 else prev(last_swing) * (since(swing) < 0.25)

features:
  - {tiles: {swing: [-0.6, 0.6], last_swing: [-0.4, 0.4], rattling: [0, 1]}, bins: [9, 5, 2]}

behavior: {policy: uniform, repeat: 0.8}

demons:
  sound_rattle:                 # its value is the detector, and its policy the skill
    pi: greedy
    goal: rattling
    beta: 0.01
  rattle_takes:                 # a greedy demon is an option. How many seconds would it run for?
    pi: sound_rattle
    beta: 1 if rattling else 0.01
    r: 0.01
