"""Feature extraction as research code usually does it: OpenCV, PIL and stock models, one video at a time."""

import itertools
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import functional

from benchmarks import stock_i3d
from benchmarks.measuring import CORES, REPEATS, SNIPPET_FRAMES, seconds_of


def snippets(video):
    capture = cv2.VideoCapture(str(video))
    frames = (
        cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        for _, frame in itertools.takewhile(lambda read: read[0], iter(capture.read, None))
    )
    while snippet := list(itertools.islice(frames, SNIPPET_FRAMES)):
        yield snippet


def tensors(frames, short_side):
    return torch.stack(
        [functional.to_tensor(functional.resize(Image.fromarray(frame), short_side)) for frame in frames]
    )


class Clip:
    def __init__(self, spec, device):
        import open_clip

        model, _, self.transform = open_clip.create_model_and_transforms(
            spec.model, spec.pretrained, image_resize_mode="squash"
        )
        self.device, self.dtype = device, torch.float16 if device == "cuda" else torch.float32
        self.model = model.visual.to(device, self.dtype).eval()

    def __call__(self, video):
        pictures = (self.transform(Image.fromarray(snippet[len(snippet) // 2])) for snippet in snippets(video))
        while batch := list(itertools.islice(pictures, 64)):
            yield self.model(torch.stack(batch).to(self.device, self.dtype)).cpu()


class I3D:
    def __init__(self, spec, device):
        self.model, self.crops, self.device = stock_i3d.load(spec.weights).to(device), spec.crops, device

    def __call__(self, video):
        for snippet in snippets(video):
            clip = 2 * tensors(snippet, 256).transpose(0, 1) - 1
            for view in functional.ten_crop(clip, 224) if self.crops == 10 else [functional.center_crop(clip, 224)]:
                yield self.model(view[None].to(self.device)).cpu()


class Timesformer:
    def __init__(self, spec, device):
        from transformers import TimesformerModel

        self.model, self.device = TimesformerModel.from_pretrained(spec.weights).to(device).eval(), device

    def __call__(self, video):
        earlier = None
        for snippet in snippets(video):
            window, earlier = (earlier or snippet[:1] * SNIPPET_FRAMES) + snippet, snippet
            clip = (functional.center_crop(tensors(window[3::4], 224), 224) - 0.45) / 0.225
            yield self.model(pixel_values=clip[None].to(self.device)).last_hidden_state[:, 0].cpu()


@torch.inference_mode()
def _seconds_per_video(job, video, threads, barrier):
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loops = [
        {"clip": Clip, "i3d": I3D, "timesformer": Timesformer}[name](job.spec(name), device) for name in job.encoders
    ]

    def extract():
        for loop in loops:
            np.save(video.with_suffix(".npy"), torch.cat(list(loop(video))).float().numpy())

    barrier.wait()
    return statistics.median(seconds_of(extract) for _ in range(REPEATS))


def videos_per_second(job, video, processes):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        barrier = manager.Barrier(processes)
        runs = [pool.submit(_seconds_per_video, job, video, CORES // processes, barrier) for _ in range(processes)]
        return sum(1 / run.result() for run in runs)
