"""What each of a model's moves means to the business."""

from enum import IntEnum

import numpy as np

from pricing.market.model import Market
from pricing.market.response import FEW_MOVES, Array


class Flow(IntEnum):
    JOINED = 0
    REJOINED = 1
    LEFT = 2
    SWITCHED = 3
    STAYED = 4  # on the same plan, or outside


RATES = Flow.STAYED  # the flows before it have rates that may move


def within_reach(dest: np.ndarray, start: np.ndarray) -> np.ndarray:
    """[states]: true of those marked in `start`, and of all that moves [moves, states] can lead on to."""
    found = newest = start
    while newest.any():
        reached = np.zeros_like(found)
        reached[dest[:, newest]] = True
        newest, found = reached & ~found, found | reached
    return found


def flows_of(market: Market) -> np.ndarray:
    """[moves, states]: what each move counts as. Someone on a free trial joins when they first pay."""
    return _flows(market, market.chain().subscriber > 0)


def rates_of(market: Market) -> np.ndarray:
    """[moves, states]: the rate that each move is part of. More joining means more trials, at the same conversion."""
    pays, on_trial = market.chain().subscriber > 0, _on_trial(market)
    return np.where(on_trial, Flow.STAYED, _flows(market, pays | on_trial)).astype(np.int32)


def _on_trial(market: Market) -> np.ndarray:
    """[states]: the unpaid ones that outsiders enter only by choice, and that most soon leave."""
    dest, pays = market.chain().dest, market.chain().subscriber > 0
    states, remainder = np.arange(len(pays)), np.where(pays, np.arange(len(pays)), dest[0])
    has_just_left = np.isin(states, dest[:, pays])
    mostly_stays = np.array([state.staying > 0.5 for state in market.graph.states])
    is_pool = states == np.argmax(market.households * ~pays)
    rests = (remainder == states) & (mostly_stays | is_pool)
    is_outside = within_reach(remainder[None], ~pays & (has_just_left | rests)) & ~pays
    # Following moves no further than the first paying state.
    return within_reach(np.where(pays, states, dest), is_outside) & ~is_outside & ~pays


def _flows(market: Market, is_in: np.ndarray) -> np.ndarray:
    """Where a model cannot tell newcomers from former subscribers, everyone counts as joining."""
    dest, pays = market.chain().dest, market.chain().subscriber > 0
    reached, joins = within_reach(dest, pays), ~is_in & is_in[dest]
    returns = joins & reached & (joins & ~reached).any()
    plan = np.unique([state.plan for state in market.graph.states], return_inverse=True)[1]
    cases = [returns, joins, pays & ~pays[dest], pays & (plan != plan[dest])]
    return np.select(cases, [Flow.REJOINED, Flow.JOINED, Flow.LEFT, Flow.SWITCHED], Flow.STAYED).astype(np.int32)


def groups_of(market: Market) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Each plan and segment that has subscribers, and each state's place among them; 0 for those outside."""
    keys = [(state.plan, state.segment) if state.bill else None for state in market.graph.states]
    places = {key: place for place, key in enumerate(dict.fromkeys(filter(None, keys)))}
    return list(places), np.array([places[key] if key else 0 for key in keys], np.int32)


def scaled(p: Array, flow: Array, factors: Array) -> Array:
    """Probabilities [moves, states, cases] with each flow multiplied by its factor, of [RATES, cases].

    Those who stay make up the difference. Where they cannot, the flows share all there is.
    """
    xp = p.__array_namespace__()
    stays, factors = (flow == int(Flow.STAYED))[..., None], xp.concatenate([factors, xp.zeros_like(factors[:1])])
    moving, staying = _total(p * factors[flow]), _total(p * stays)
    rest = xp.maximum(1 - moving, 0) * (staying > 0)
    return p * xp.where(stays, (rest / xp.maximum(staying, 1e-300))[None], factors[flow] / (moving + rest)[None])


def _total(by_move: Array) -> Array:
    return by_move.sum(axis=0) if len(by_move) > FEW_MOVES else sum(by_move)


def by_case(values: Array, draws: int) -> Array:
    """[..., states of all draws, 1] as [..., states, draws]."""
    return values.reshape(*values.shape[:-2], draws, -1).swapaxes(-1, -2)
