"""A billing history made up from a known model, household by household."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import pandas as pd

from pricing.market import response
from pricing.market.model import Market


class Simulated(NamedTuple):
    rows: pd.DataFrame  # customer_id, plan, start_date, end_date, price
    as_of: dt.date  # the last day of the last period
    households: np.ndarray  # [periods, states] on each period's first day
    state: np.ndarray  # [households] in the last period; a customer's id is their index here


def simulate(
    market: Market, prices: np.ndarray, seed: int = 0, start: dt.date = dt.date(2021, 1, 1), burn_in: int = 0
) -> Simulated:
    """The model's households under `prices` [periods, prices]: in each period they pay, and then move.

    Rows start and end on periods' first days, and a new plan or bill starts a new row. The first `burn_in`
    periods come before `start`: those who joined in them keep their dates, and rows that ended by `start` are lost.
    """
    rng, chain, states = np.random.default_rng(seed), market.chain(), market.graph.states
    path = np.asarray(prices, dtype=float).reshape(len(prices), -1)
    path = np.concatenate([np.repeat(path[:1], market.memory + burn_in, axis=0), path])
    calendar = market.calendar(len(path) - market.memory)
    features = response.course_features(chain, response.Course(path[..., None], calendar, 0))
    names = [str(state.plan or state.bill.price) if state.bill else "" for state in states]
    plans, plan_of = np.unique(names, return_inverse=True)

    state = rng.permutation(np.repeat(np.arange(len(states)), np.round(market.households).astype(int)))
    plan, paid, since = np.zeros(len(state), int), np.zeros(len(state)), np.zeros(len(state), int)
    closed, counts = [], []

    def close(who: np.ndarray, period: int) -> None:
        who = who[paid[who] > 0]
        closed.append((who, plan[who], since[who], np.full(len(who), period), paid[who]))

    for period, z in enumerate(features):
        bills = (z[chain.bill, 0] * chain.subscriber * calendar[period, -1]).round(6)
        changed = np.flatnonzero((plan_of[state] != plan) | (bills[state] != paid))
        close(changed, period)
        plan[changed], paid[changed], since[changed] = plan_of[state[changed]], bills[state[changed]], period
        counts.append(np.bincount(state, minlength=len(states)))
        if period + 1 < len(features):
            state = _moved(state, chain.dest, response.probabilities(chain, z)[..., 0], rng)
    close(np.arange(len(state)), len(features))

    columns = [np.concatenate(column) for column in zip(*closed, strict=True)]
    order = np.lexsort((columns[0], columns[2]))
    who, plan, since, until, paid = (column[order[columns[3][order] > burn_in]] for column in columns)
    setting = market.model.model_copy(update={"start": start})
    days = np.array([setting.date(period - burn_in) for period in range(len(features) + 1)], "datetime64[D]")
    rows = {
        "customer_id": pd.Index(np.arange(len(state))).astype(str).str.zfill(6).take(who),
        "plan": pd.Index(plans).take(plan),
        "start_date": days[since],
        "end_date": np.append(days[:-1], np.datetime64("NaT", "D"))[until],
        "price": paid,
    }
    return Simulated(pd.DataFrame(rows), (days[-1] - np.timedelta64(1, "D")).item(), np.array(counts[burn_in:]), state)


def _moved(state: np.ndarray, dest: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most households take their state's first move, so each further one is tried only on those that remain."""
    luck, after, rest = rng.random(len(state)), dest[0][state], np.arange(len(state))
    for slot, passed in enumerate(np.cumsum(chances, axis=0)[:-1], 1):
        rest = rest[luck[rest] >= passed[state[rest]]]
        after[rest] = dest[slot][state[rest]]
    return after
