# An adaptive critic chooses nothing. It watches the robot wander, and learns how much punishment is coming.
# Its value falls as a wall draws near, well before the bump that earns the punishment.

signals:
  outlook: judge.value          # a signal, so that the dashboard and exports show it

learners:
  judge:
    kind: critic
    reward: -bump
    beta: 0.01                  # it looks about a second ahead

policies:
  wander:
    - {if: bump or duration(not bump) < 0.5, do: left}
    - {do: {forward: 0.9, left: 0.1}}

behavior: {policy: wander}

demons:
  punishment:                   # the same question, asked of a demon, for comparison
    beta: 0.01
    r: -bump
