# Drops from pin-sharp to faint, wide discs, by opening the aperture. The paper's model failed on
# diffuse drops because its rig, at one aperture, never made any.
#
# Each shutter speed makes up for its aperture. They suit the simulated rig; for a real one, find the
# speed that suits f/8 with `rainrig preview` and scale the others with it.
dataset: {use: folder}               # its root: `root:` or --data
rig: rigs/simulated.yaml             # --rig replaces it
seed: 0
passes:
  - {name: clear, camera: {aperture: 8, shutter: 1/15}, limit: 50}
  - {name: sharp, camera: {aperture: 16, shutter: 1/4}, spray: {}}
  - {name: soft, camera: {aperture: 8, shutter: 1/15}, spray: {}}
  - {name: diffuse, camera: {aperture: 2.8, shutter: 1/125}, spray: {}}
derain: {use: compact, train: {target: original}}

# With no dataset root and a simulated rig: generated streets, a small rig and a small model.
demo:
  dataset: {use: simulated, train: 80, val: 20, width: 256, height: 128}
  rig: rigs/simulated_small.yaml
  derain: {train: {epochs: 4, crop: 96, batch_size: 16}}
