# The rain study's third table: supervised against unsupervised, on RaidaR.
dataset: {use: raidar, select: {limit: 2000, group_scenes: true}}
segment:
  - {use: unet, train: {batch_size: 10}}
  - {use: pixel_cnn, train: {}}
  - {use: gmm, clusters: elbow}
  - {use: hierarchical, clusters: elbow}
