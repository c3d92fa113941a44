"""The three regressions: leaving, switching plan, and joining or coming back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from pricing.estimation import exposure
from pricing.estimation.regression import Regression
from pricing.estimation.terms import Rows, Term, bending, wandering, yearly
from pricing.history.counts import History
from pricing.market.setting import PERIODS_A_YEAR

AGES = np.array([*range(1, 14), 15, 18, 21, 24, 30, 36, 42, 48, 60, 72, 96, 120, 156, 208, 260, 390, 520])
FEW_AGES = np.array([1, 3, 6, 12, 24, 48, 96, 192])
LONGEST_YEARS = 10
LONGEST_AT_LEAST = 40  # periods
BEYOND_DATA = 3  # times the longest age seen
OPEN_MINDED = 4.0  # the prior width of an elasticity: wide enough that the data alone sets it
CROSS_PRECISION = 0.3  # a cross response is fitted only where it could be told this closely from the plan's own
TIMING = {"two_ahead": 2, "one_ahead": 1, "one_behind": -1}
SCEPTICAL = 0.002  # the trust of terms that many histories lack, so that those lose little by them
MOST_PLAN_PERIODS = 160


@dataclass
class Moves:
    history: History
    market_size: float
    arm_shares: np.ndarray
    draws: int
    seed: int
    is_dated: bool = True  # false where one cohort stands for all, so that time and tenure cannot be told apart

    @property
    def count(self) -> int:
        return len(self.history.plans)

    @property
    def year(self) -> int:
        return PERIODS_A_YEAR[self.history.period]

    @property
    def longest(self) -> int:
        return max(LONGEST_YEARS * self.year, LONGEST_AT_LEAST)

    @cached_property
    def term_group(self) -> np.ndarray:
        """Plans with one length of term share the shape of their curves."""
        return np.unique(self.history.terms, return_inverse=True)[1]

    @cached_property
    def subscribers(self) -> Rows:
        return exposure.subscribers(self.history)

    @cached_property
    def _switches(self) -> tuple[Rows, np.ndarray]:
        return exposure.by_destination(self.history, self.subscribers, is_switch=True)

    @cached_property
    def _joins(self) -> tuple[Rows, np.ndarray]:
        rows = exposure.outsiders(self.history, self.market_size, self.arm_shares)
        return exposure.by_destination(self.history, rows, is_switch=False)

    @property
    def can_switch(self) -> np.ndarray:
        """[from, to]."""
        return self._switches[1][: self.count]

    @property
    def can_join(self) -> np.ndarray:
        """[the plan left or, last, none; to]."""
        return self._joins[1]

    def ages(self, rows: Rows, grid: np.ndarray = AGES, beyond: int = BEYOND_DATA) -> np.ndarray:
        """The knots of a curve."""
        return grid[grid <= min(beyond * rows["age"].max(initial=1), self.longest)]

    @cached_property
    def leaving(self) -> Regression:
        rows = self.subscribers | {"hits": self.subscribers["to"][:, -1]}
        rows = self._described(rows | {"group": self.term_group[rows["plan"]]}, rows["plan"])
        rows |= self._rivals(rows, rows["plan"], rows["own"]) | self._timing(rows, rows["plan"])
        rows |= {f"{name}_unlisted": rows[name] * rows["off_list"] for name in ("own", "rise")}
        rows["left_out"] = self._joined_at(rows)
        ages, few = self.ages(rows), self.ages(rows, FEW_AGES, 1)
        by_tenure = "age", few, bending(few)
        terms = [
            Term("level", 1.5, by="plan"),
            *self._curve(ages, "group", "plan"),
            Term("level", 0.5, by="plan", times="off_list"),
            Term("level", 0.2, 0.3, by="plan", times="opening"),
            # Those there from the start may be of any tenure, so their early churn says nothing of newcomers'.
            Term("past", 0.2, 0.1, "group", "opening", "log_age", *self._early(rows)),
            Term("elasticity", OPEN_MINDED, times="own"),
            Term("elasticity", 0.3, 1, "plan", "own"),
            Term("elasticity", 0.15, 0.3, "group", "own", *by_tenure),
            Term("shock", 2 * OPEN_MINDED, times="rise"),
            Term("shock", 1.0, 1, "plan", "rise"),
            Term("shock", 0.5, 0.3, "group", "rise", *by_tenure),
            *(Term("shock", 1.0, 0.01, times=spill) for spill in ("rise_to_come", "rise_past")),
            # Prices off the list may or may not follow it, so they are no evidence of a response.
            *(Term("past", OPEN_MINDED, times=f"{name}_unlisted") for name in ("own", "rise")),
            *self._cross("plan", 0.1),
            Term("past", 0.5, SCEPTICAL, times="two_ahead"),  # nearer than that, it cannot be told from the shock
            *self._time(),
        ]
        return self._regress(rows, terms, 0)

    @cached_property
    def switching(self) -> Regression:
        rows = self._switches[0]
        rows = self._described(rows | {"group": self.term_group[rows["plan"]]}, rows["plan"])
        rival = exposure.list_levels(self.history)[rows["period"], rows["arm"], rows["to"]] * rows["gain"]
        rows |= {"rival": rival, "gap": rows["own"] - rival}
        terms = [
            Term("level", 2.0, by="pair"),
            *self._curve(self.ages(rows, AGES, 1), "group", "plan"),
            Term("level", 0.2, 0.3, times="opening"),
            Term("elasticity", OPEN_MINDED, times="gap"),
            Term("elasticity", 1.0, times="own"),
            Term("elasticity", 0.5, 1, "plan", "own"),
            Term("elasticity", 0.5, 1, "pair", "rival"),
            Term("past", 2.0, 0.3, "pair", "rise"),
            *self._time(),
        ]
        return self._regress(rows, terms, 1)

    @cached_property
    def joining(self) -> Regression:
        rows = self._joins[0]
        is_back = rows["plan"] < self.count
        own = exposure.list_levels(self.history)[rows["period"], rows["arm"], rows["to"]]
        rows = self._described(rows | {"group": is_back * 1, "own": own, "back": is_back * 1.0}, rows["to"])
        rows |= self._rivals(rows, rows["to"], rows["own"]) | {"own_back": rows["own"] * is_back}
        rows |= self._timing(rows, rows["to"])
        terms = [
            Term("level", 2.0, by="pair"),
            *self._curve(self.ages(rows), "", "plan", "back"),
            Term("elasticity", OPEN_MINDED, times="own"),
            Term("elasticity", 0.3, 1, "to", "own"),
            Term("elasticity", 0.4, 1, times="own_back"),
            Term("elasticity", 0.2, 1, "to", "own_back"),
            *self._cross("to", 0.3),
            *(Term("past", 0.5, SCEPTICAL, times=name) for name in TIMING),
            *self._time(),
        ]
        return self._regress(rows, terms, 2)

    def when(self, period: np.ndarray, plan: np.ndarray) -> Rows:
        """The columns that place rows in time. Years count up to the last period seen."""
        periods = exposure.window(self.history)
        step, blocks = period - periods.start, self._plan_blocks
        slots = np.array([(date.month - 1) * min(self.year, 12) // 12 for date in self.history.dates])
        return {
            "years": (period - periods[-1]) / self.year,
            "step": step,
            "subject": plan,
            "plan_step": plan * blocks + step * blocks // len(periods),
            "season": slots[period],
        }

    @property
    def _plan_blocks(self) -> int:
        return min(len(exposure.window(self.history)), MOST_PLAN_PERIODS // self.count)

    def _described(self, rows: Rows, subject: np.ndarray) -> Rows:
        """With the columns that terms read. Prices are scaled so that their effects are elasticities of the rate."""
        rows = rows | {"trials": np.maximum(rows["trials"], rows["hits"])}

        def crude(key: np.ndarray, usual: np.ndarray | float, weight: float) -> np.ndarray:
            hits, trials = (np.bincount(key, rows[name])[key] for name in ("hits", "trials"))
            return (hits + weight * usual) / (trials + weight)

        usual = crude(rows["group"], 0.3, 1)
        kind = np.unique([rows.get("pair", rows["plan"]), rows["age"].round()], axis=1, return_inverse=True)[1]
        gain = 1 / (1 - np.minimum(crude(kind, usual, 50), 0.9))
        scaled = {name: rows[name] * gain for name in ("own", "rise", "rise_to_come", "rise_past") if name in rows}
        shape = {
            "offset": logit(usual),
            "gain": gain,
            "log_age": np.log(rows["age"]),
            "first": (rows["age"] == 1) * 1.0,
        }
        return rows | scaled | shape | self.when(rows["period"], subject)

    def _rivals(self, rows: Rows, subject: np.ndarray, own: np.ndarray) -> Rows:
        """Other plans' prices, where they have moved enough apart from a plan's own to be told from it."""
        levels = exposure.list_levels(self.history)[rows["period"], rows["arm"]] * rows["gain"][:, None]
        for plan in range(self.count):
            mine = subject == plan
            weight = np.sqrt(rows["hits"][mine])[:, None]
            known = weight * np.column_stack([rows["gain"][mine], own[mine], rows["years"][mine]])
            apart = weight * levels[mine] - known @ np.linalg.lstsq(known, weight * levels[mine])[0]
            is_told = ((apart**2).sum(axis=0) > CROSS_PRECISION**-2) & (np.arange(self.count) != plan)
            levels[mine] *= is_told
        return {f"rival_{other}": levels[:, other] for other in range(self.count)} | {"rivals": levels.sum(axis=1)}

    def _timing(self, rows: Rows, subject: np.ndarray) -> Rows:
        """The list price a little later or earlier, less now: people may respond to the news, or take a while."""
        levels = exposure.list_levels(self.history)
        then = {name: (rows["period"] + shift).clip(0, len(levels) - 1) for name, shift in TIMING.items()}
        now = levels[rows["period"], rows["arm"], subject]
        return {name: (levels[period, rows["arm"], subject] - now) * rows["gain"] for name, period in then.items()}

    def _joined_at(self, rows: Rows) -> np.ndarray:
        """The list price when subscribers joined, less theirs now. A low one may draw people who leave sooner.

        Fitting it would cost every history much of its precision, and cohorts differ for other reasons too.
        """
        joined = rows["period"] - rows["age"].round().astype(int) * self.history.terms[rows["plan"]]
        then = exposure.list_levels(self.history)[joined.clip(0), rows["arm"], rows["plan"]]
        return (then * rows["gain"] - rows["own"]) * (1 - rows["off_list"])

    def _cross(self, by: str, scale: float) -> list[Term]:
        each = [Term("elasticity", scale, 0.5, by, f"rival_{other}") for other in range(self.count)]
        return [Term("elasticity", scale, 0.5, times="rivals"), *each]

    def _curve(self, ages: np.ndarray, shared: str, own: str, times: str = "") -> list[Term]:
        knots, root = np.log(ages), bending(ages)
        return [
            Term("curve", 0.5, 2, shared, times, "log_age", knots, root),
            *[Term("curve", 0.15, 0.5, own, times, "log_age", knots, root)] * (self.count > 1),
            Term("level", 0.05, 0.3, shared, times, "log_age", knots, np.diag(ages <= exposure.EXACT_AGES) * 1.0),
            Term("level", 0.3, 1, own, "first"),
        ]

    def _early(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        last = max(rows["age"][rows["opening"] > 0].max(initial=1) / 2, 1)
        knots = np.log([*FEW_AGES[last > FEW_AGES], last])
        return knots, wandering(knots)

    def _time(self) -> list[Term]:
        periods = len(exposure.window(self.history))
        if not self.is_dated or periods < 2:
            return []
        years = np.linspace((1 - periods) / self.year, 0, min(periods, 1 + max(periods * 4 // self.year, 1), 25))
        drift = "", "years", years, wandering(years)
        terms = [
            Term("trend", 0.05, SCEPTICAL, "group", "years"),
            Term("trend", 0.05, SCEPTICAL, "group", *drift),
            Term("noise", 0.05, SCEPTICAL, "step"),
        ]
        if self.count > 1:
            terms += [Term("trend", 0.03, SCEPTICAL, "subject", *drift), Term("noise", 0.03, SCEPTICAL, "plan_step")]
        if self.year > 1 and periods >= 1.5 * self.year:
            slots = min(self.year, 12)
            terms += [Term("season", 0.05, SCEPTICAL, "", "gain", "season", np.arange(slots), x) for x in yearly(slots)]
        return terms

    def _regress(self, rows: Rows, terms: list[Term], stream: int) -> Regression:
        count = self.count
        levels = {"plan": count + 1, "to": count, "subject": count, "pair": (count + 1) * count}
        levels |= {"group": max(self.term_group.max() + 1, 2), "step": len(exposure.window(self.history))}
        levels["plan_step"] = count * self._plan_blocks
        return Regression(rows, terms, levels, self.draws, np.random.default_rng([self.seed, stream]))
