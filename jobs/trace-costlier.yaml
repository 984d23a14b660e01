# Five views of each frame, and CLIP ViT-L/14. Each takes about five times as long to extract, and neither measured
# better than the default (docs/methods.md). Compare them on your own annotated footage before you pay for one.
#   framesift run SOURCE --out OUT --annotations FILE --job jobs/trace-costlier.yaml
variants:
  default: {}
  five-crops: {clip: {name: clip-five-crops, crops: 5}}
  large-model: {clip: {name: clip-large, model: timm/vit_large_patch14_clip_224.openai}}
