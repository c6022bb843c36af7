# An actor-critic learns to drive fast and to turn away before it bumps. Nothing tells it how:
# it gets a reward, and its critic learns to see that reward coming.

signals:
  speed: (wheel_left + wheel_right) / 2

learners:
  driver:
    kind: actor-critic
    reward: speed / 200 - bump - 100 * (bump and not prev(bump))    # a bump costs a second at full speed
    hold_s: 0.5                 # random turns of a tenth of a second would never get it off a wall

behavior:
  policy: driver                # with the default 5% of random actions, so demons can learn about all of them

demons:
  bump_if_forward:              # off-policy: would driving straight on end in a bump within a second or so?
    pi: forward
    goal: bump
    beta: 0.01
  speed_of_driver:              # a learner is a policy, so a demon can ask about it
    pi: driver
    beta: 0.02
    z: speed
