# The TRACE paper's Table 4: sentences retrieved from each side. Otherwise as trace-paper.yaml.
#   framesift run SOURCE --out OUT --annotations FILE --split TEST_LIST --job jobs/trace-table-4.yaml
name: table-4
scorer: trace
train: true
trace:
  templates: ["{}"]
  context: words
  bank_size: 200
  motion_weight: 0
  camera_offset: 0
  smoothing_seconds: 0
  merge_gap_seconds: 0
  bias: 0
sweep:
  trace.k: [1, 5, 10]
