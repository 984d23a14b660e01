# XD-Violence's features in its own five-crop layout (I3D) and for VadCLIP (CLIP), from the six zips as downloaded.
#   framesift extract --job jobs/xd-violence.yaml
# 1005-2004.zip has four corrupt members, so the first run exits 3.
sources: [1-1004.zip, 1005-2004.zip, 2005-2804.zip, 2805-3319.zip, 3320-3954.zip, videos.zip]
out: out/xd-violence
annotations: annotations.txt
split: videos.zip  # the test videos: the annotations list only the violent ones
encoders: [i3d, clip]
i3d: {crops: 5}
clip: {crops: 10, frame: first}
