"""Drawing a link: the site from above, and the gain of each narrow beam."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from beam_env import codebook
from beam_env.array import cells_of, direction, shape_of
from beam_env.kernels.layout import MRT_GAIN, ROUND, SCORED, SLOT
from beam_env.link import Link
from beam_env.sources.base import Scene

WIDTH, HEIGHT, MAP = 720, 400, 400
MARGIN = 40  # of the map, for its axes
SCALE = 2  # a frame is drawn this many times larger and then scaled down, which smooths its edges
WHITE, BLACK, LIGHT_GREY = (255, 255, 255), (28, 36, 48), (205, 211, 219)
GREY = (110, 119, 131)
PROBED, SERVING, VISIBLE = (0, 114, 178), (213, 94, 0), (0, 158, 115)


class ShownBeams(NamedTuple):
    """The beams of one frame."""

    served: int  # the narrow beam, or -1
    probed: np.ndarray  # flags of the probe codebook
    served_weights: np.ndarray  # [antennas, 0 or 1]
    probed_weights: np.ndarray  # [antennas, beams]
    score: str  # of the served beam, for the legend


class Viewer:
    """Steps a link, and remembers each row's last scored slot, which is what a frame shows."""

    def __init__(self, link: Link) -> None:
        self.link = link
        rows, beams = link.task.received.shape
        self._slot, self._served = np.zeros(rows, np.int64), np.full(rows, -1)
        self._probed = np.zeros((rows, beams), bool)

    def step(self, actions: Any, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Call `Link.step`, and remember what was probed and served."""
        link = self.link
        slot, probed = link.cursor[:, SLOT].copy(), ~np.isnan(link.task.received)
        obs, outcome = link.step(actions, shape)
        probed |= link.task.probed(np.reshape(actions, (len(slot), -1)))
        scored, served = outcome[SCORED] > 0, link.task.served()
        self._slot[scored], self._served[scored], self._probed[scored] = slot[scored], served[scored], probed[scored]
        return obs, outcome

    def draw(self, row: int) -> np.ndarray:
        """One frame, uint8 [HEIGHT, WIDTH, 3]. Until a slot is scored, it shows slot 1 with no served beam."""
        link, s = self.link, self.link.settings
        is_scored = link.cursor[row, SLOT] > 0 or link.over()[row]
        slot, shown = int(self._slot[row]) if is_scored else 0, self._beams(row, is_scored)
        canvas, gains = _Canvas(), link.episodes.gains[row, slot + s.delay_slots]
        legend = [(SERVING, f"served beam{shown.score}"), (PROBED, f"probed beams: {shown.probed_weights.shape[1]}")]
        if scene := link.source.scene(link.episodes.key[row], slot + s.delay_slots):
            self._draw_site(canvas, scene, shown)
            legend.append((BLACK, "user; hollow with no line of sight"))
            if len(scene.scatterers):
                legend.append((VISIBLE, "scatterers in view"))
        left = MAP + MARGIN if scene else MARGIN
        canvas.text([left, 20], f"slot {slot + 1} of {link.episodes.slots[row]}", 20)
        for line, (colour, text) in enumerate(legend):
            canvas.dot([left + 5, 70 + 22 * line], 4.5, colour)
            canvas.text([left + 18, 62 + 22 * line], text)
        draw_gains = self._draw_grid if shape_of(s.narrow_beams)[0] > 1 else self._draw_bars
        # With beam pairs, a beam is drawn with the gain of its best pair.
        draw_gains(canvas, gains.reshape(-1, s.pairs_per_beam).max(-1), shown.served, shown.probed, left)
        return np.array(canvas.image.reduce(SCALE))

    def _beams(self, row: int, is_scored: bool) -> ShownBeams:
        link, s = self.link, self.link.settings
        served = int(self._served[row]) if is_scored else -1
        probed = self._probed[row] if is_scored else ~np.isnan(link.task.received[row])
        score = f": G_N {link.episodes.gains[row, self._slot[row] + s.delay_slots, served]:.2f}" if served >= 0 else ""
        served, user_beam = divmod(served, s.pairs_per_beam)
        if score and s.pairs_per_beam > 1:
            score = f", user's beam {user_beam}{score}"
        probed = probed.reshape(-1, s.pairs_per_beam).any(-1)
        served_weights = codebook.weights(s, "narrow")[:, [served] if served >= 0 else []]
        return ShownBeams(served, probed, served_weights, codebook.weights(s)[:, probed], score)

    def _draw_site(self, canvas: _Canvas, scene: Scene, shown: ShownBeams) -> None:
        s, points = self.link.settings, np.vstack([scene.outline, scene.path, [[-1, -1], [1, 1]]])
        centre, extent = (points.max(0) + points.min(0)) / 2, 1.08 * np.ptp(points, axis=0).max()
        side = MAP - MARGIN - 10

        def pixel(metres: Any) -> np.ndarray:
            return side * (0.5 + (np.asarray(metres) - centre) * [1, -1] / extent) + [MARGIN, 10]

        def lobes(weights: np.ndarray, fill: Any, outline: Any) -> None:
            """Draw each beam's pattern over the azimuth, at the zenith angle at which the beam points."""
            angles = np.linspace(-np.pi, np.pi, 1441) / (2 if s.source.covers_sector else 1)
            rays = np.column_stack([np.cos(angles + scene.facing), np.sin(angles + scene.facing)])
            for beam in weights.T:
                towards = direction(np.arccos(codebook.peak_directions(s, beam[:, None])[0, 0]), angles)
                lobe = np.abs(s.array.steering(towards) @ beam) / np.sqrt(s.num_antennas)
                canvas.shape(pixel(scene.array_at + rays * lobe[:, None] * 0.95 * s.site_radius_m), fill, outline)

        canvas.shape(pixel(scene.outline), None, LIGHT_GREY)
        lobes(shown.probed_weights, (*PROBED, 36), (*PROBED, 110))
        lobes(shown.served_weights, (*SERVING, 130), SERVING)
        for point, visible in zip(pixel(scene.scatterers), scene.visible, strict=True):
            canvas.dot(point, 1.4, VISIBLE if visible else LIGHT_GREY)
        for point in pixel(scene.path[-21:-1]):
            canvas.dot(point, 1.1, BLACK)
        canvas.dot(pixel(scene.path[-1]), 4.5, BLACK if scene.line_of_sight else WHITE, BLACK)
        canvas.box(pixel([0, 0]) - [2, 9], (4, 18), BLACK)
        for box in ((MAP, 0, WIDTH, HEIGHT), (0, 0, MARGIN, HEIGHT), (0, side + 10, MAP, MARGIN), (0, 0, MAP, 10)):
            canvas.box(box[:2], box[2:], WHITE)
        canvas.box((MARGIN, 10), (side, side), None, GREY)
        decade = 10 ** np.floor(np.log10(extent / 3))
        step = decade * max(factor for factor in (1, 2, 5) if factor * decade <= extent / 3)
        for tick in step * np.arange(-8, 9):
            x, y = pixel([tick, tick])
            if MARGIN <= x <= MARGIN + side:
                canvas.box((x, side + 10), (0.5, 4), GREY)
                canvas.text([x, side + 16], f"{tick:g}", 11, "ma")
            if 10 <= y <= side + 10:
                canvas.box((MARGIN - 4, y), (4, 0.5), GREY)
                canvas.text([MARGIN - 6, y], f"{tick:g}", 11, "rm")
        canvas.text([MARGIN + side / 2, HEIGHT - 22], "position in metres", 12, "ma")

    def _draw_bars(self, canvas: _Canvas, gains: np.ndarray, served: int, probed: np.ndarray, left: int) -> None:
        book, floor, height = codebook.base_book(self.link.settings), HEIGHT - 76, 130
        width = (WIDTH - 20 - left) / len(gains)
        across = codebook.base_book(self.link.settings, "narrow").places[:, 1]
        for beam, gain in enumerate(gains):
            top = 1 + height * gain
            colour = SERVING if beam == served else LIGHT_GREY
            canvas.box((left + width * across[beam], floor - top), (0.8 * width, top), colour)
        for level, grid in enumerate(book.grids[::-1]):
            beams, span = book.level(grid), len(gains) / grid[1]
            for place in book.places[beams[probed[beams]], 1]:
                corner = left + width * (place + 0.5 - span / 2), floor + 4 + 4 * level
                canvas.box(corner, (width * span - 0.8, 3), PROBED)
        canvas.box((left - 3, floor - height), (0.5, height), GREY)
        for gain in (0, 0.5, 1):
            canvas.text([left - 7, floor - height * gain], f"{gain:g}", 11, "rm")
        canvas.text([left, floor - height - 22], "G_N of each narrow beam", 12)
        for place in {0, len(gains) // 4, len(gains) // 2, 3 * len(gains) // 4, len(gains) - 1}:
            canvas.text([left + width * (place + 0.4), HEIGHT - 44], str(across.argsort()[place]), 11, "ma")
        canvas.text([(left + WIDTH - 20) / 2, HEIGHT - 22], "narrow beam", 12, "ma")

    def _draw_grid(self, canvas: _Canvas, gains: np.ndarray, served: int, probed: np.ndarray, left: int) -> None:
        s = self.link.settings
        rows, columns = shape_of(s.narrow_beams)
        cell = np.array([(WIDTH - 20 - left) / columns, 150 / rows])
        corner = np.array([left, HEIGHT - 200])
        places = cells_of(s.narrow_beams)[:, ::-1]
        for place, gain in zip(places, gains, strict=True):
            shade = tuple(int(white + gain * (black - white)) for white, black in zip(WHITE, BLACK, strict=True))
            canvas.box(corner + cell * place, cell, shade, LIGHT_GREY)
        for place in codebook.base_book(s).places[probed, ::-1]:
            canvas.dot(corner + cell * (place + 0.5), min(cell.min() / 4, 5), PROBED, WHITE)
        if served >= 0:
            for inset in (0, 0.5, 1, 1.5, 2):  # a thick frame
                canvas.box(corner + cell * places[served] + inset, cell - 2 * inset, None, SERVING)
        canvas.text([left, corner[1] - 22], "G_N of each narrow beam: white 0, black 1", 12)
        for row in {0, rows - 1}:
            canvas.text([left - 6, corner[1] + cell[1] * (row + 0.5)], str(row), 11, "rm")
        for column in {0, columns // 2, columns - 1}:
            canvas.text([left + cell[0] * (column + 0.5), HEIGHT - 44], str(column), 11, "ma")
        canvas.text([(left + WIDTH - 20) / 2, HEIGHT - 22], "columns across, rows down", 12, "ma")


class DesignViewer(Viewer):
    """Shows the patterns of the agent's own vectors."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._first = codebook.weights(link.settings)[:, codebook.first_probes(link.settings)]
        self._pending = [self._first] * len(self._slot)  # the vectors that each row's current slot has measured
        self._shown = [self._unscored()] * len(self._slot)

    def _unscored(self) -> ShownBeams:
        return ShownBeams(-1, np.zeros(self.link.settings.probe_beams, bool), self._first[:, :0], self._first, "")

    def step(self, actions: Any, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray]:
        link, s = self.link, self.link.settings
        before = link.cursor.copy()
        obs, outcome = link.step(actions, shape)
        parts = np.reshape(actions, (len(before), -1, 2, s.num_antennas))
        for row, vectors in enumerate(codebook.applied(parts[:, :, 0] + 1j * parts[:, :, 1], s)):
            if before[row, SLOT] == before[row, ROUND] == 0:
                self._pending[row] = self._first
            if outcome[SCORED, row]:
                score = f": MRT gain {outcome[MRT_GAIN, row]:.2f}"
                self._shown[row] = self._unscored()._replace(
                    served_weights=vectors[-1:].T, probed_weights=self._pending[row], score=score
                )
                self._slot[row], self._pending[row] = before[row, SLOT], self._first[:, :0]
            places = np.flatnonzero(~np.isnan(link.task.received[row]))
            measured = self._first[:, places] if s.fixed_probes else vectors[places].T
            self._pending[row] = np.hstack([self._pending[row], measured])
        return obs, outcome

    def _beams(self, row: int, is_scored: bool) -> ShownBeams:
        return self._shown[row] if is_scored else self._unscored()


class _Canvas:
    """Pillow's drawing, in the coordinates of the finished frame."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (SCALE * WIDTH, SCALE * HEIGHT), WHITE)
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def shape(self, points: np.ndarray, fill: Any, outline: Any = None) -> None:
        self._draw.polygon((SCALE * points).ravel().tolist(), fill, outline)

    def dot(self, centre: Any, radius: float, fill: Any, outline: Any = None) -> None:
        self._draw.circle([SCALE * value for value in centre], SCALE * radius, fill, outline, SCALE)

    def box(self, corner: Any, size: Any, fill: Any, outline: Any = None) -> None:
        self.shape(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size + corner, fill, outline)

    def text(self, place: list[Any], text: str, size: int = 14, anchor: str = "la") -> None:
        font = ImageFont.load_default(SCALE * size)
        self._draw.text((SCALE * place[0], SCALE * place[1]), text, BLACK, font, anchor)
