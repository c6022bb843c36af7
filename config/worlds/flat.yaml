# A flat of 6 m by 4 m: a living room with a kitchen corner, a bedroom and a study. Most of it is bare floor
# and wall. What else there is to learn lies out of the way, or takes a sequence of actions.
start: {at: [2200, 2000], heading_deg: 20}

walls:
  - {points: [[0, 0], [6000, 0], [6000, 4000], [0, 4000]], closed: true}
  - {points: [[3500, 0], [3500, 600]]}                    # the study's door is above this
  - {points: [[3500, 1500], [3500, 2300]]}                # and the bedroom's above this
  - {points: [[3500, 3200], [3500, 4000]]}
  - {points: [[3500, 2000], [6000, 2000]]}
  - {points: [[900, 0], [900, 1000]]}                     # the kitchen corner

obstacles:
  - {box: [2000, 3400, 3500, 4000], reflectance: 0.6}     # a sofa
  - {box: [1500, 0, 2700, 400], reflectance: 0.8}         # a sideboard
  - {box: [3500, 3500, 4300, 4000], reflectance: 0.8}     # a wardrobe

dark_floor:
  - {box: [4950, 2950, 5550, 3550], reflectance: 0.35}    # a grey mat in the bedroom

stall_spots:
  - {circle: [5350, 600, 200], overcurrent_after_s: 5}    # a rucked-up rug in the study

virtual_walls:
  - {points: [[0, 900], [900, 900]]}                      # keeps it out of the kitchen corner

# It rides on the robot: turn one way for 0.3 s, and at once the other way for 0.3 s.
rattle: {turn_deg_s: 35, hold_s: 0.3, gap_s: 0.25, ring_s: 0.3}

# Sunlight flickers through leaves, and dazzles the infrared sensors.
noise:
  - {box: [300, 2700, 1500, 3700], sensor: ir, amplitude: 600, hold_s: 0.1}
