# The Rainy Screens protocol on BDD100K: photograph it dry, then wet; train; score.
dataset: {use: bdd100k}              # its root: `root:`, --data, or BDD100K_DATASET
rig: rigs/simulated.yaml             # --rig replaces it
seed: 0
passes:
  - name: clear
  - name: rainy
    spray: {regime: random, pressure: {min: 0.3, max: 1.0}}
derain: {use: compact, train: {target: original}}
segment: {use: unet, stride: 2, train: {epochs: 40}}

# With no dataset root and a simulated rig: generated streets, a small rig and small models.
demo:
  dataset: {use: simulated, train: 240, val: 60, width: 256, height: 128}
  rig: rigs/simulated_small.yaml
  derain: {train: {epochs: 12, crop: 96, batch_size: 16}}
  segment: {width: 16, depth: 2, train: {epochs: 6, crop: 96, learning_rate: 0.006}}
