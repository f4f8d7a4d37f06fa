# `unet` and `deeplabv3plus` on dry CamVid, sized for a GPU. docs/papers.md has CPU settings.
dataset: {use: camvid}               # its root: `root:`, --data, or CAMVID_DATASET
segment:
  - use: unet
    stride: 2
    train: {epochs: 400, crops_per_picture: 1}
  - use: deeplabv3plus
    train: {epochs: 200, crops_per_picture: 1, jitter: 0.3}
