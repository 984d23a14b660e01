# The TRACE paper's Table 2: how motion joins the CLIP embedding. Otherwise as trace-paper.yaml.
#   framesift run SOURCE --out OUT --annotations FILE --split TEST_LIST --job jobs/trace-table-2.yaml
name: table-2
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
sweep:
  fusion.variant: [concat, add, attention]
