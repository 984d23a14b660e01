# UCF-Crime's features for PEL4VAD and RTFM (I3D) and for VadCLIP (CLIP), from the zip as downloaded.
#   framesift extract --job jobs/ucf-crime.yaml
# `run` also scores them with TRACE, and evaluates that. A SOURCE on the command line replaces `sources`.
sources: UCF_Crimes.zip
out: out/ucf-crime
annotations: Temporal_Anomaly_Annotation.txt
encoders: [i3d, clip]
i3d: {crops: 10}
clip: {crops: 10, frame: first}
