# TRM/ESM with each part switched off in turn: trained, scored and compared on the features in OUT.
#   framesift run --out OUT --job jobs/trm-ablation.yaml --annotations FILE --set train_split=TRAIN_LIST
# Add --set trm.preset=ucf-crime or xd-violence for the paper's settings.
scorer: trm
train: true
variants:
  whole: {}
  no-position-encoding: {trm.position_encoding: false}
  no-class-token: {trm.class_token: false}
  no-refinement: {trm.refinement: false}
  no-events: {trm.events: false}
  no-centre-loss: {trm: {snippet_centre_weight: 0, event_centre_weight: 0}}
  top-pooling-only: {trm: {refinement: false, events: false, pooling: top}}
  similarity-pooling: {trm.pooling: similarity}
