# CUHK Avenue's test set as downloaded, with no training. Its training videos have the same names, so keep them out.
#   framesift run --job jobs/avenue.yaml
sources: Avenue Dataset/testing_videos
out: out/avenue
annotations: ground_truth_demo/testing_label_mask
