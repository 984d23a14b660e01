# Five views of each whole picture, and CLIP ViT-L/14 on it. Each takes about four times as long to extract as the
# default, and neither measured better (docs/methods.md). Compare them on your own footage before you pay for one.
#   framesift run SOURCE --out OUT --annotations FILE --job jobs/trace-costlier.yaml
variants:
  default: {}
  five-crops: {clip: {name: clip-five-crops, crops: 5}}
  large-model: {clip: {name: clip-large, model: timm/vit_large_patch14_clip_224.openai}}
