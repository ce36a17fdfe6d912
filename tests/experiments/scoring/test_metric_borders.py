"""Rare cases that the comparison with the slow reference found, kept here whatever it draws."""

import numpy as np

from beam_align.experiments import evaluate


class Constant:
    """Always takes one action. The lower a narrow beam's number, the likelier it finds that beam."""

    def __init__(self, action, narrow_beams):
        self.action = action
        self.narrow_beams = narrow_beams

    def initial_state(self, batch):
        return np.zeros(batch)

    def act(self, obs, state):
        return np.tile(self.action, (len(obs), 1)), state

    def scores(self, state):
        return np.tile(-np.arange(self.narrow_beams), (len(state), 1))


def test_a_loss_of_exactly_1_db_is_within_1_db():
    best_dbm = np.arange(-120, -60)
    powers_dbm = best_dbm[:, None] - [0, 1, 5, 9]
    np.savetxt("log.csv", powers_dbm, "%d", ",", header="beam_0_dbm,beam_1_dbm,beam_2_dbm,beam_3_dbm", comments="")
    result = evaluate(Constant([0, 0, 0, 0, 1], 4), traces="log.csv", split="train")
    assert result.metrics["within_1db"] == 1


def test_a_wider_beam_that_counts_for_top1_counts_for_top2_too():
    """Beam 46 is in the middle of the level of 32. Where it beats every narrow beam, its G_N is 1."""
    result = evaluate(Constant([46, 1], 64), "BeamAccess-v0", probe_codebook="hierarchical", slots=20, episodes=200)
    hits = result.gain >= 1
    assert hits.any()
    assert (result.rank[hits] == 0).all()


def test_the_widest_beam_can_be_scored_where_the_wider_beams_outnumber_the_narrow_ones():
    """The levels of 2, 3, 5 and 9 beams hold one more than the 18 narrow ones."""
    beams = {"narrow_beams": 18, "wide_beams": 9, "probe_codebook": "hierarchical"}
    result = evaluate(Constant([0, 1], 18), "BeamAccess-v0", slots=3, episodes=2, **beams)
    assert result.metrics["top2"] is not None
