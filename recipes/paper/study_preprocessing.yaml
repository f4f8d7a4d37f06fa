# The rain study's first table: each preprocessing under both clusterings, on RaidaR.
dataset: {use: raidar, select: {limit: 2000, group_scenes: true}}
segment:
  - {use: gmm, clusters: 5}
  - {use: gmm, name: gmm_blur, clusters: 5, preprocess: blur}
  - {use: gmm, name: gmm_noise, clusters: 5, preprocess: noise}
  - {use: gmm, name: gmm_contours, clusters: 5, preprocess: contours}
  - {use: gmm, name: gmm_blobs, clusters: 5, preprocess: blobs}
  - {use: gmm, name: gmm_position, clusters: 5, preprocess: position}
  - {use: hierarchical, clusters: 5}
  - {use: hierarchical, name: hierarchical_blur, clusters: 5, preprocess: blur}
  - {use: hierarchical, name: hierarchical_noise, clusters: 5, preprocess: noise}
  - {use: hierarchical, name: hierarchical_contours, clusters: 5, preprocess: contours}
  - {use: hierarchical, name: hierarchical_blobs, clusters: 5, preprocess: blobs}
  - {use: hierarchical, name: hierarchical_position, clusters: 5, preprocess: position}
