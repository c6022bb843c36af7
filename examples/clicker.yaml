# Clicker training: the robot tries three tricks on the spot, and does more of the one that earns treats.
# See clicker.py.

inputs:
  treat: {pulse: true}

actions: {sit: [0, 0], spin_left: [-120, 120], spin_right: [120, -120]}

learners:
  trick:
    kind: automaton
    reward: treat
    hold_s: 1
    delay_s: 0.4                # about as long as a person takes to react
    rate: 0.1
    penalty: 0.01               # so that a trick that stops paying fades

behavior: {policy: trick}

demons:
  treat_soon: {horizon_s: 2, r: treat}
