"""A time for every frame of a video, which always goes forward, whatever the file's own clock does."""

REORDERING = 16  # a codec may move a frame by this many places, and some containers keep the times of that order
GAP_SECONDS, GAP_FRAMES = 1.0, 4  # a pause between two frames is a gap if it is longer than both


class VideoClock:
    """Places frames on one time line that starts at 0, when the file's clock shows `origin`."""

    def __init__(self, origin: float) -> None:
        self.gaps: list[tuple[float, float]] = []  # the start and end of each stretch without frames
        self.restarts = 0
        self._offset = -origin  # what is added to the file's clock
        self._previous = -1.0  # the last frame's time
        self._expected = 0.0  # the time at which the last frame ends

    def place(self, clock_time: float | None, duration: float) -> float:
        """Return the next frame's time in seconds, given its time by the file's clock, if any, and its duration."""
        seconds = self._expected if clock_time is None else clock_time + self._offset
        if seconds < self._previous - REORDERING * duration:  # the clock has started again, as in joined recordings
            self.restarts += 1
            self._offset += self._expected - seconds
            seconds = self._expected
        elif round(seconds - self._previous, 3) <= 0 or seconds < 0:
            seconds = self._expected
        elif seconds - self._expected > max(GAP_SECONDS, GAP_FRAMES * duration):
            self.gaps.append((self._expected, seconds))
        self._previous, self._expected = seconds, seconds + max(duration, 0.001)
        return round(seconds, 3)
