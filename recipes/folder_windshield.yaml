# Rainy pairs from any directory of images, and a derainer trained on them. No labels are needed.
dataset: {use: folder}               # its root: `root:` or --data
rig: rigs/simulated.yaml             # --rig replaces it
seed: 0
passes:
  - name: clear
  - name: rainy
    spray: {regime: random, pressure: {min: 0.3, max: 1.0}}
derain: {use: compact, train: {target: original}}

# With no dataset root and a simulated rig: generated streets, a small rig and a small model.
demo:
  dataset: {use: simulated, train: 240, val: 60, width: 256, height: 128}
  rig: rigs/simulated_small.yaml
  derain: {train: {epochs: 12, crop: 96, batch_size: 16}}
