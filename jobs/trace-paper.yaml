# TRACE as its paper describes it, with none of framesift's additions. The fusion trains on the videos
# outside the split. TimeSformer's weights are CC-BY-NC: non-commercial use only.
#   framesift run SOURCE --out OUT --annotations FILE --split TEST_LIST --job jobs/trace-paper.yaml
name: paper
scorer: trace
train: true
trace:
  templates: ["{}"]
  context: words
  bank_size: 200
  k: 5
  motion_weight: 0
  camera_offset: 0
  smoothing_seconds: 0
  merge_gap_seconds: 0
  bias: 0
