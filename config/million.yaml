# A million demons at 100 Hz: 1,000 ways to behave and to stop, times 1,000 things to predict.
# It needs about 6 GB of memory and two fast cores. `robotd bench` tells how many fit on your computer.

loop: {budget_ms: 8.5}
checkpoints: {enabled: false}   # each would be 5 GB

signals:
  left_side: max(ir_left, ir_front_left, ir_center_left)
  right_side: max(ir_center_right, ir_front_right, ir_right)

features:                       # 128, of which 8 are active
  - tiles: {left_side: [0, 1500], right_side: [0, 1500], wheel_left: [-120, 200], wheel_right: [-120, 200]}
    tilings: 8
    bins: 2

policies:
  wander: {stop: 0.05, forward: 0.5, back: 0.15, left: 0.15, right: 0.15}
  roam:
    - {if: bump, do: {left: 0.8, wander: 0.2}}
    - {do: wander}

behavior: {policy: roam, decide_every: 10, repeat: 0.8}

learning: {shared: 0}

demons:
  ahead:                        # 5 policies x 100 time scales x 1,000 targets
    pi: [behavior, forward, back, left, right]
    beta: {from: 0.2, to: 0.005, count: 100}
    z: {random: 1000}
  option:                       # 500 random options, each with its own policy and ending, x 1,000 targets
    pi: {random: 500}
    z: {random: 1000}

watch: ["ahead[pi=behavior,beta=0.2,z=random0]", "ahead[pi=behavior,beta=0.2,z=random1]", option]
