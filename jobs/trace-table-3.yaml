# The TRACE paper's Table 3: the size of the bank. Otherwise as trace-paper.yaml.
#   framesift run SOURCE --out OUT --annotations FILE --split TEST_LIST --job jobs/trace-table-3.yaml
name: table-3
scorer: trace
train: true
trace:
  templates: ["{}"]
  context: words
  k: 5
  motion_weight: 0
  camera_offset: 0
  smoothing_seconds: 0
  merge_gap_seconds: 0
  bias: 0
sweep:
  trace.bank_size: [50, 100, 200, 400]
