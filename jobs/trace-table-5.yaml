# The TRACE paper's Table 5: TimeSformer's window, all three from one decode. Otherwise as trace-paper.yaml.
#   framesift run SOURCE --out OUT --annotations FILE --split TEST_LIST --job jobs/trace-table-5.yaml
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
variants:
  table-5_window-8: {timesformer: {window: 8, name: timesformer-8}}
  table-5_window-16: {timesformer: {window: 16, name: timesformer-16}}
  table-5_window-32: {timesformer: {window: 32, name: timesformer-32}}
