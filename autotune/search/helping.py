"""What a driver does while another leads the search: it sits offers, and the sampler's proposals."""

import functools
import itertools
import time

from autotune.core import interrupts
from autotune.search import challenges
from autotune.search.contest import WAITING_SECONDS, Contest
from autotune.store.ledger import Key

_SECONDS_AFTER_A_DECLINED_PROPOSAL = 1.0
_MOST_DECLINED = 50
_GRACE_SECONDS = 2.0  # a leader may conclude at the very end of its time


def help_the_leader(contest: Contest) -> bool:
    """Returns True once the lead has fallen to this driver, and False if the search is over."""
    lab, standing = contest.timetable.lab, contest.standing
    ledger, declined = lab.ledger, 0
    turns = itertools.cycle((False, True))
    announce = functools.cache(lambda: lab.progress.stage("Helping the driver that leads"))
    while True:
        with (
            interrupts.deferred()
        ):  # or a new leader would store a standing that it has yet to read
            leads = ledger.try_to_lead()
            if ledger.finished:
                return False
            stored = ledger.get(Key.STANDING)
            lab.catch_up()  # after that, so that every trial it names is here
            if stored:
                standing.restore(stored, lab.trials)
                lab.emitter.users_batch_fits = standing.users_batch_fits
        if leads:
            return True
        announce()
        if lab.costs.budget.left < -_GRACE_SECONDS:
            return False
        if not (standing.history and standing.exam and contest.take_an_offer()):
            if declined < _MOST_DECLINED and _may_propose(contest):
                # A proposal for more than the rate is of no use before the rate has been found.
                every_knob = next(turns) and "rate" in standing.stages_done
                if not challenges.sit_a_proposal(contest, every_knob):
                    declined += 1
                    time.sleep(_SECONDS_AFTER_A_DECLINED_PROPOSAL)
            else:
                time.sleep(WAITING_SECONDS)


def _may_propose(contest: Contest) -> bool:
    standing = contest.standing
    return bool(
        standing.takes_proposals
        and standing.choice.trial
        and contest.has_time(contest.leader, contest.ends())
    )
