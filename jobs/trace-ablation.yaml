# framesift's zero-shot default, each of its additions taken away, and the paper's rule on CLIP alone.
#   framesift run SOURCE --out OUT --annotations FILE --job jobs/trace-ablation.yaml
variants:
  default: {}
  no-motion: {trace.motion_weight: 0}
  no-templates: {trace.templates: ["{}"]}
  no-smoothing: {trace.smoothing_seconds: 0}
  no-camera-offset: {trace.camera_offset: 0}
  no-context: {trace.context: off}
  context-in-words: {trace.context: words}
  nearest-only: {trace.aggregation: max}
  paper-rule:
    trace:
      templates: ["{}"]
      context: words
      k: 5
      motion_weight: 0
      camera_offset: 0
      smoothing_seconds: 0
      merge_gap_seconds: 0
      bias: 0
