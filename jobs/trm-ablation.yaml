# TRM/ESM with each part switched in turn, and the linear model: trained, scored and compared on the features in OUT.
#   framesift run --out OUT --job jobs/trm-ablation.yaml --annotations FILE --set train_split=TRAIN_LIST
scorer: trm
train: true
variants:
  default: {}
  linear: {scorer: linear}
  refinement: {trm.refinement: true}
  refinement-and-events: {trm: {refinement: true, events: true}}
  one-member: {trm.members: 1}
  no-square-root: {trm.square_root: false}
  no-mixing: {trm.mixing: 0}
  no-neighbours: {trm.neighbours: 0}
  no-centre-loss: {trm.snippet_centre_weight: 0}
  paper: {trm.preset: ucf-crime}
