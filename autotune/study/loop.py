"""The search loop: ask the policy for a trial, run it on the backend, and store the outcome.

Every driver (`autotune search` process) of an Optuna study runs this loop, with no coordinator.
"""

from collections.abc import Callable
from dataclasses import replace

from autotune.backend.base import Backend, Ended
from autotune.core import interrupts
from autotune.core.progress import Progress
from autotune.core.trial import Measurement, Outcome, Suggestion, Trial
from autotune.search import policy
from autotune.search.state import Decision, SearchState, Snapshot
from autotune.search.view import Setup
from autotune.space.parameters import Parameters, ending
from autotune.store import formats
from autotune.store.trial_store import TrialStore

_ABANDONED = Measurement(Outcome.CRASHED, "its driver was stopped before it ended")
_IDLE_SLOT_SECONDS = 5.0  # how often a driver with room for another trial asks the policy again


class Loop:
    """Runs a search until the policy ends it.

    `origin` is the backend's time at which the budget began, and `state` is the first state of a
    new study. `config_of` gives the config text to store with a trial. `on_decision` is called
    under the study's lock with each new snapshot, and with whether the search is over.
    """

    def __init__(
        self,
        setup: Setup,
        backend: Backend,
        store: TrialStore,
        progress: Progress,
        budget_seconds: float,
        origin: float = 0.0,
        state: SearchState | None = None,
        config_of: Callable[[Suggestion], str] = lambda suggestion: "",
        on_decision: Callable[[Snapshot, bool], None] = lambda snapshot, over: None,
    ) -> None:
        self._setup, self._backend, self._store, self._progress = setup, backend, store, progress
        self._budget_seconds, self._origin = budget_seconds, origin
        self._config_of, self._on_decision = config_of, on_decision
        self._state = state or SearchState()
        self._trials: list[Trial] = []  # the ended trials of all drivers
        self._running: dict[int, tuple[Suggestion, Trial]] = {}  # this driver's, by trial id
        self._activity: str | None = None
        self._parameters = Parameters(setup.space)
        self._json = formats.converter(setup.space.completed)

    def run(self) -> None:
        backend, store, ask_at = self._backend, self._store, 0.0
        while True:
            has_room = len(self._running) < backend.slots
            if not self._running or (has_room and self.elapsed_seconds() >= ask_at):
                with store.locked(), interrupts.deferred():
                    if store.finished:
                        return
                    decision = self._decide()
                    if decision.start:
                        backend.start(self._begin(decision.start), decision.start)
                    # This comes after the start, as it may delete the checkpoint that was resumed.
                    if decision.state.start:
                        backend.keep_checkpoints(decision.keep)
                if decision.activity is None:
                    return
                if decision.start:
                    continue
                ask_at = self.elapsed_seconds() + _IDLE_SLOT_SECONDS
            for event in backend.poll():
                self._end(event)
                ask_at = 0.0

    def elapsed_seconds(self) -> float:
        return round(self._backend.now() - self._origin, 2)

    def snapshot(self) -> Snapshot:
        """Report new trials, and return the policy's input. The caller holds the study's lock."""
        running = self._json.structure(self._store.running(), tuple[Suggestion, ...])
        self._store.sync()
        for trial in self._store.trials[len(self._trials) :]:
            completed = self._setup.space.completed(trial.candidate)
            self._trials.append(replace(trial, candidate=completed))
            if not trial.from_run:
                self._progress.trial(trial)
        if stored := self._store.state:
            self._state = self._json.structure(stored, SearchState)
        return Snapshot(
            self._state,
            tuple(self._trials),
            running,
            self._budget_seconds,
            self.elapsed_seconds(),
            warm=self._backend.warm(),
            slots=self._backend.slots,
            checkpoints=self._backend.checkpoints(),
            own=tuple(suggestion for suggestion, _ in self._running.values()),
            driver=self._store.driver,
            other_drivers=self._store.other_drivers(),
        )

    def _decide(self) -> Decision:
        """Ask the policy, and store its state, as that depends on timing and cannot be recomputed."""
        known_trials, snapshot = len(self._trials), self.snapshot()
        decision = policy.decide(self._setup, snapshot)
        state, over = decision.state, decision.activity is None
        has_new_trials = len(self._trials) > known_trials
        if decision.start or over or state != snapshot.state or has_new_trials:
            self._store.put_state(self._json.unstructure(state))
            self._on_decision(replace(snapshot, state=state), over)
        if decision.activity and decision.activity != self._activity:
            self._progress.stage(decision.activity)
        self._activity = decision.activity
        return decision

    def _begin(self, suggestion: Suggestion) -> int:
        trial = Trial(
            0,
            suggestion.stage,
            suggestion.candidate,
            suggestion.seed,
            self.elapsed_seconds(),
            _ABANDONED,
            planned_steps=suggestion.length.steps or None,
            driver=self._store.driver,
            alone=suggestion.exclusive,
            first_step=suggestion.first_step,
            length=suggestion.length,
            validation_sample=self._setup.validation_sample if suggestion.rung else None,
        )
        trial_id = self._store.begin(
            self._json.unstructure(suggestion),
            self._config_of(suggestion),
            trial if suggestion.rung else None,
            self._parameters.of(suggestion.candidate),
            self._parameters.distributions,
        )
        self._running[trial_id] = suggestion, trial
        return trial_id

    def _end(self, event: Ended) -> None:
        measured, now = event.measured, self.elapsed_seconds()
        suggestion, begun = self._running.pop(event.trial_id)
        if measured.scores:  # A stored trial lists all of its training's scores so far.
            new = measured.scores[-1]
            earlier = (score for score in suggestion.earlier_scores if score.images < new.images)
            measured = replace(measured, scores=(*earlier, new))
        trial = replace(begun, measured=measured, ended_seconds=now, cores=event.cores)
        with self._store.locked(), interrupts.deferred():
            self._store.end(event.trial_id, trial, *ending(measured, self._setup.limits))
