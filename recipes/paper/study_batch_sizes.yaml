# The rain study's second table: its U-Net at three batch sizes, and its pixel CNN, on RaidaR.
dataset: {use: raidar, select: {limit: 2000, group_scenes: true}}
segment:
  - {use: unet, name: unet_batch_10, train: {batch_size: 10}}
  - {use: unet, name: unet_batch_32, train: {batch_size: 32}}
  - {use: unet, name: unet_batch_64, train: {batch_size: 64}}
  - {use: pixel_cnn, train: {}}
evaluate: {clustering: true}
