# The default detector, each of its parts taken away, and the paper's rule on whole pictures.
#   framesift run SOURCE --out OUT --annotations FILE --job jobs/trace-ablation.yaml
variants:
  default: {}
  no-abruptness: {trace.motion_weight: 0}
  no-templates: {trace.templates: ["{}"]}
  no-smoothing: {trace.smoothing_seconds: 0}
  no-camera-offset: {trace.camera_offset: 0}
  nearest-only: {trace.aggregation: max}
  whole-pictures: {clip.name: clip-full, trace.look: whole}
  paper-rule:
    clip.name: clip-full
    trace:
      look: whole
      templates: ["{}"]
      context: words
      k: 5
      motion_weight: 0
      camera_offset: 0
      smoothing_seconds: 0
      merge_gap_seconds: 0
      bias: 0
