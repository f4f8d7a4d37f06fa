# How much rain hurts your model, and how much deraining recovers. No rig is needed.
#   rainrig run robustness --data path/to/coco --dataset coco --detector facebook/detr-resnet-50
#   rainrig run robustness --data path/to/cityscapes --segmenter model.safetensors
dataset: {use: cityscapes, splits: [val]}
seed: 0
capture: {skip_unused_splits: true}
passes:
  - {name: no_rain, rain: {severity: 0}}      # what the derainer does to dry images
  - {name: light, rain: {severity: 1}}
  - {name: moderate, rain: {severity: 2}}
  - {name: heavy, rain: {severity: 3}}
  - {name: severe, rain: {severity: 4}}
  - {name: extreme, rain: {severity: 5}}
derain: {use: compact}
segment:
  use: huggingface
  repo: nvidia/segformer-b0-finetuned-cityscapes-1024-1024
  labels: cityscapes

# With no dataset root: generated streets, and a small model trained dry and under rain.
demo:
  capture: {skip_unused_splits: false}
  dataset: {use: simulated, train: 120, val: 30, width: 256, height: 128}
  segment:
    - {use: unet, width: 16, depth: 2, stride: 2, train: {epochs: 9, crop: 96}}
    - {use: unet, name: rain_trained, width: 16, depth: 2, stride: 2, train: {epochs: 9, crop: 96, rain: any}}
