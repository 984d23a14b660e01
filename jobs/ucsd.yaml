# UCSD Ped2's test set as downloaded, with no training. For Ped1, change the 2 to a 1 in each path.
#   framesift run --job jobs/ucsd.yaml
sources: UCSD_Anomaly_Dataset.v1p2/UCSDped2/Test
out: out/ucsd-ped2
annotations: UCSD_Anomaly_Dataset.v1p2/UCSDped2/Test/UCSDped2.m
exclude: "*_gt"
frames_fps: 10
