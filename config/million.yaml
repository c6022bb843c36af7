# A million demons at 100 Hz, with the default features, behavior and rule:
# 5 policies x 200 time scales x 1,000 things to predict.
# It needs about 18 GB of memory, two fast cores, and disk for at least two checkpoints of 13 GB.
# `robotd check` tells what it would cost on your computer.

loop: {budget_ms: 8.5}

demons:
  ahead:
    pi: [behavior, forward, back, left, right]
    beta: {from: 0.2, to: 0.005, count: 200}
    z: {random: 1000}

watch: ["ahead[pi=behavior,beta=0.2,z=random0]", "ahead[pi=forward,beta=0.2,z=random1]"]
