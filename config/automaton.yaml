# A stochastic learning automaton finds out which of four habits covers the most floor.
# It sees no state: it keeps one probability for each, and raises those that turn out well.

signals:
  speed: (wheel_left + wheel_right) / 2
  ir_ahead: max(ir_front_left, ir_center_left, ir_center_right, ir_front_right)

policies:
  jitter: {forward: 0.4, left: 0.3, right: 0.3}
  look_first:
    - {if: ir_ahead > 120, do: left}
    - {do: forward}
  unstick:                      # a rule list on top of the learner, which gets no credit for starting these turns
    - {if: bump, do: left}
    - {do: habit}

options:                        # a policy, and the chance that it ends on a tick
  cruise: {pi: look_first, beta: 0.01}
  potter: {pi: jitter, beta: 0.01}
  spin: {pi: right, beta: 0.01}
  rest: {pi: stop, beta: 0.01}

learners:
  habit:
    kind: automaton
    over: [cruise, potter, spin, rest]
    reward: speed               # in any units
    rate: 0.1
    penalty: 0                  # reward-inaction; with a penalty equal to the rate, reward-penalty

behavior: {policy: unstick}

demons:
  speed_soon: {beta: 0.02, z: speed}
