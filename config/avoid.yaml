# A prediction as state: the robot turns away whenever it expects that driving on would end in a bump.
# Nothing tells it what an IR reading means. It hits a few walls, and then hardly any.
#
#   robotd run config/avoid.yaml --sim --fast --seconds 1200

robot: {model: create2}

policies:
  roam:                         # mostly straight on, and away from what it has hit
    - {if: bump, do: {back: 0.5, left: 0.5}}
    - {if: since(bump) < 1, do: left}
    - {do: {forward: 0.9, left: 0.05, right: 0.05}}
  careful:
    - {if: bump_if_forward > 0.5 and not bump, do: left}
    - {do: roam}

behavior: {policy: careful, explore: 0.05}

demons:
  bump_if_forward:              # above 0.5, a bump is less than 0.7 s away
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
