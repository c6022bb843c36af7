# The playroom's walls and toys, and a radio that plays nothing but static.
start: {at: [1300, 700], heading_deg: 60}

walls:
  - {points: [[0, 0], [3000, 0], [3000, 2500], [0, 2500]], closed: true}

obstacles:
  - {box: [0, 2000, 800, 2500], reflectance: 0.8}         # a toy chest

ball: {at: [1500, 1400], radius_mm: 110, return_after_s: 20}
rattle: {turn_deg_s: 35, hold_s: 0.3, gap_s: 0.25, ring_s: 0.3}

# Near the radio, the sensor that hears the rattle reads pure noise over its whole range.
noise:
  - {circle: [2300, 1800, 600], sensor: dirt, amplitude: 255}
