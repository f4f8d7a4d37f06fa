# Trains a `compact` larger than the shipped one from nothing, on simulated rain over dry photos.
#   rainrig run compact/train --data DIR
dataset: {use: folder}
rig: null
seed: 0
passes:
  - {name: defocused, rain: defocused, limit: 48}
  - {name: window, rain: {preset: window, focus: 0, pupil_mm: 0.2}, limit: 48}
derain:
  use: compact
  weights: null
  width: 72
  depth: 4
  working_side: 720
  train:
    rain:
      - {weight: 54, preset: defocused, pane_mm: [38, 140], pupil_mm: [1.3, 5.5], water: [0.07, 0.33], contact_deg: [30, 60], contrast: [0.45, 1], sky: [2.5, 16], fine_spray: [0.045, 0.115], mist: [0, 0.08]}
      - {weight: 21, preset: defocused, pane_mm: [85, 260], pupil_mm: [0.9, 3], water: [0.04, 0.3], irregularity: [1, 3], sky: [1, 9], fine_spray: [0.02, 0.09], contrast: [0.3, 1], smears: 0, mist: 0}
      - {weight: 11, preset: window, pane_mm: [70, 330], pupil_mm: [0.8, 4.5], focus: [0.7, 1], drop_mm: [0.25, 0.9], water: [0.05, 0.45], contact_deg: [45, 80]}
      - {weight: 4, preset: window, pane_mm: [130, 330], pupil_mm: [2, 4.5], water: [0.2, 0.55], sky: [8, 30], sun: [0.5, 1]}
      - {weight: 4, preset: window, pane_mm: [50, 260], pupil_mm: [0.08, 0.8], focus: 0, drop_mm: [0.25, 1.1], contact_deg: [45, 80]}
      - {weight: 6, preset: car_camera, pane_mm: [16, 70], pupil_mm: [0.35, 1.4], water: [0.12, 0.9], tilt_deg: [30, 85]}
    jitter: 0.8
    decoys: 0.3
    cutmix: 0.3
    jpeg: 0.25
    dry: 0.22
    crop: 320
    crops_per_picture: 256
    batch_size: 32
    learning_rate: 0.0015
    epochs: 16
