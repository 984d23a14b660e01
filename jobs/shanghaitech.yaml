# ShanghaiTech's weakly supervised split, from published features to three seeds of TRM/ESM beside the linear model.
#   framesift run --job jobs/shanghaitech.yaml
# For features with a row for each 16 frames, leave out `frame_counts`.
out: out/shanghaitech
imports:
  i3d: {source: i3d_32_segments.zip, frame_counts: test_frame_counts.txt}
train_split: train.csv
annotations: test_masks.zip
train: true
variants:
  seed-0: {scorer: trm, trm.seed: 0}
  seed-1: {scorer: trm, trm.seed: 1}
  seed-2: {scorer: trm, trm.seed: 2}
  linear: {scorer: linear}
