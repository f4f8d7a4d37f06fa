# A driving dataset in drizzle, in a downpour behind a wiper, and in fog. No rig is needed.
#   rainrig run driving_weather --data path/to/cityscapes
#   rainrig run driving_weather --data path/to/kitti --set "dataset={use: kitti, views: [left, right]}"
#   rainrig export runs/driving_weather --out driving_weather_dataset
dataset: {use: cityscapes, views: [left, right]}
seed: 0
passes:
  - name: drizzle
    effects: [{use: falling_rain, rate_mm_h: 2, speed_m_s: 10}]
    rain: {preset: drizzle}
  - name: downpour
    effects: [{use: falling_rain, rate_mm_h: 50, wind_m_s: 2, speed_m_s: 10}]
    rain: {preset: downpour, wiper_period_s: 1.5}
  - name: fog
    effects: [{use: fog, visibility_m: 80}]

# With no dataset root: generated streets, with their exact depth.
demo:
  dataset: {use: simulated, train: 8, val: 4, depth: true}
