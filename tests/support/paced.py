"""An encoder that takes its time without using a core."""

import time

from framesift_example.thumbnail import Shrink, Thumbnail


class Paced(Thumbnail):
    def load(self, weights):
        return Slow(self.side, self.crops)


class Slow(Shrink):
    cpu_batch = 2

    def forward(self, batch):
        time.sleep(0.06 * len(batch))
        return super().forward(batch)
