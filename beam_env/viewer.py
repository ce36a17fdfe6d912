"""Drawing a link: the site from above, and the gain of each narrow beam."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from beam_env import codebook
from beam_env.kernels.link import SCORED, SERVED, SLOT
from beam_env.kernels.motion import BLOCKED, HEADING
from beam_env.kernels.paths import REGION_RADIUS_M
from beam_env.link import Link
from beam_env.settings import ACCESS
from beam_env.simulator import Simulator

WIDTH, HEIGHT, MAP = 720, 400, 400
SMOOTHING = 2  # drawn this many times larger, and then scaled down
PAPER, INK, FAINT = (255, 255, 255), (28, 36, 48), (205, 211, 219)
PROBED, SERVING, VISIBLE = (0, 114, 178), (213, 94, 0), (0, 158, 115)


class Viewer:
    """Steps a link, and remembers each row's last scored slot, which is what a frame shows."""

    def __init__(self, link: Link) -> None:
        self.link = link
        rows, beams = link.received.shape
        self._slot, self._served = np.zeros(rows, np.int64), np.full(rows, -1)
        self._probed = np.zeros((rows, beams), bool)

    def step(self, actions: Any, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`Link.step`."""
        link, s = self.link, self.link.settings
        slot, probed = link.cursor[:, SLOT].copy(), ~np.isnan(link.received)
        obs, outcome = link.step(actions, shape)
        action, scored = np.reshape(actions, (len(slot), -1)).astype(np.int64), outcome[SCORED] > 0
        served = action[:, -1]
        if s.env_id == ACCESS:
            probed[link.all_rows, action[:, 0]] = True
            served = link.cursor[:, SERVED] - (s.probe_beams - s.narrow_beams)
        self._slot[scored], self._served[scored], self._probed[scored] = slot[scored], served[scored], probed[scored]
        return obs, outcome

    def draw(self, row: int) -> np.ndarray:
        """One frame, uint8 [HEIGHT, WIDTH, 3]. Until a slot is scored, it shows slot 1 with no served beam."""
        link = self.link
        if link.cursor[row, SLOT] == 0 and not link.over()[row]:
            slot, served, probed = 0, -1, ~np.isnan(link.received[row])
        else:
            slot, served, probed = int(self._slot[row]), int(self._served[row]), self._probed[row]
        canvas = _Canvas()
        if isinstance(link.source, Simulator):
            self._draw_site(canvas, link.source, row, slot, served, probed)
        self._draw_gains(canvas, row, slot, served, probed, MAP + 20 if isinstance(link.source, Simulator) else 20)
        return np.array(canvas.image.reduce(SMOOTHING))

    def _draw_site(
        self, canvas: "_Canvas", source: Simulator, row: int, slot: int, served: int, probed: np.ndarray
    ) -> None:
        s, scene = source.settings, source.scene(self.link.episodes.key[row])
        extent = 1.06 * max(s.radius_m, np.abs(scene.track[:, :2]).max(), 1)
        user = scene.track[slot, :2]

        def place(points: Any) -> np.ndarray:
            return MAP / 2 * (1 + np.asarray(points) * [1, -1] / extent)

        canvas.dot(place([0, 0]), MAP / 2 * s.radius_m / extent, None, FAINT)
        origin, facing = (user, 2 * np.pi * scene.track[slot, HEADING]) if s.env_id == ACCESS else (np.zeros(2), 0)
        angles = np.linspace(0, 2 * np.pi, 1441)
        rays = np.column_stack([np.cos(angles + facing), np.sin(angles + facing)]) * extent / np.sqrt(s.antennas)
        for lobe in np.abs(codebook.patterns(s, np.sin(angles))[:, probed]).T:
            canvas.shape(place(origin + rays * lobe[:, None] * 0.95), (*PROBED, 36), (*PROBED, 110))
        if served >= 0:
            lobe = np.abs(codebook.patterns(s, np.sin(angles), "narrow")[:, served])
            canvas.shape(place(origin + rays * lobe[:, None] * 0.95), (*SERVING, 130), SERVING)
        for region, scatterers in zip(scene.regions, scene.scatterers, strict=True):
            for point in place(scatterers[:, :2]):
                canvas.dot(point, 1.4, VISIBLE if np.hypot(*(user - region)) < REGION_RADIUS_M else FAINT)
        for point in place(scene.track[max(slot - 20, 0) : slot, :2]):
            canvas.dot(point, 1.1, INK)
        canvas.dot(place(user), 4.5, PAPER if scene.track[slot, BLOCKED] else INK, INK)
        canvas.shape(place([0, 0]) + np.array([[-2, -9], [2, -9], [2, 9], [-2, 9]]), INK)
        canvas.shape(np.array([[MAP, 0], [WIDTH, 0], [WIDTH, HEIGHT], [MAP, HEIGHT]]), PAPER)
        for line, (colour, text) in enumerate([(INK, "user; hollow if blocked"), (VISIBLE, "clusters in view")]):
            canvas.dot([MAP + 25, 132 + 22 * line], 4.5, colour)
            canvas.text([MAP + 38, 124 + 22 * line], text)

    def _draw_gains(self, canvas: "_Canvas", row: int, slot: int, served: int, probed: np.ndarray, left: int) -> None:
        s, episodes = self.link.settings, self.link.episodes
        gains, span, floor = episodes.gains[row, slot], WIDTH - 20 - left, HEIGHT - 62

        def bar(first: float, last: float, top: float, bottom: float, colour: Any) -> None:
            xs = left + span * np.array([first, last, last, first]) - [0, 0.8, 0.8, 0]
            canvas.shape(np.column_stack([xs, [top, top, bottom, bottom]]), colour)

        for beam, gain in enumerate(gains):
            colour = SERVING if beam == served else FAINT
            bar(beam / len(gains), (beam + 1) / len(gains), floor - 2 - 130 * gain, floor, colour)
        first = 0
        for level, (beams, _) in enumerate(codebook.levels(s)[::-1]):
            first -= beams
            for beam in np.flatnonzero(probed[first:][:beams]).tolist():
                bar(beam / beams, (beam + 1) / beams, floor + 4 + 5 * level, floor + 7 + 5 * level, PROBED)
        canvas.text([left, 20], f"slot {slot + 1} of {episodes.slots[row]}", 20)
        canvas.text([left, HEIGHT - 26], "gain of each narrow beam, and the probes")
        for line, (colour, text) in enumerate([
            (SERVING, f"served beam: G_N {gains[served]:.2f}" if served >= 0 else "served beam"),
            (PROBED, f"probed beams: {probed.sum()}"),
        ]):  # fmt: skip
            canvas.dot([left + 5, 88 + 22 * line], 4.5, colour)
            canvas.text([left + 18, 80 + 22 * line], text)


class _Canvas:
    """Pillow's drawing, in the coordinates of the finished frame."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (SMOOTHING * WIDTH, SMOOTHING * HEIGHT), PAPER)
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def shape(self, points: np.ndarray, fill: Any, outline: Any = None) -> None:
        self._draw.polygon((SMOOTHING * points).ravel().tolist(), fill, outline)

    def dot(self, centre: Any, radius: float, fill: Any, outline: Any = None) -> None:
        self._draw.circle([SMOOTHING * value for value in centre], SMOOTHING * radius, fill, outline, SMOOTHING)

    def text(self, corner: list[int], text: str, size: int = 14) -> None:
        x, y = corner
        self._draw.text((SMOOTHING * x, SMOOTHING * y), text, INK, ImageFont.load_default(SMOOTHING * size))
