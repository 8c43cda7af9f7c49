"""`evaluate`: models side by side on one file."""

import dataclasses
import math

from stream_tpp.cli import narration
from stream_tpp.cli.options import EvaluateOptions
from stream_tpp.cli.reading import surveyed
from stream_tpp.cli.terminal import console, print_json, progress, table
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.options import EngineOptions
from stream_tpp.errors import InputError
from stream_tpp.events.decoder import Decoder
from stream_tpp.events.durations import written
from stream_tpp.events.options import EventOptions
from stream_tpp.models.protocol import Model
from stream_tpp.models.registry import make_model, settings_of
from stream_tpp.offline.evaluation import BASELINE, Scores, Trial, verdict

_USUAL = ("auto", "hawkes", "rnn")
_VARIANTS = {"markov": "order", "rnn": "head", "inhomogeneous": "period"}


def evaluate_file(
    origin: str, options: EvaluateOptions, events: EventOptions, limits: EngineOptions
) -> None:
    models, decoder = _models(options), Decoder(events)
    with surveyed(origin, decoder, limits) as (survey, batches):
        skipped = int(options.warm_up * survey.events)
        trials = {name: Trial(Engine(model, limits), skipped) for name, model in models.items()}
        narration.say_compiling(*(trial.engine for trial in trials.values()))
        done = 0
        with progress(survey.events) as report:
            for batch in batches:
                for trial in trials.values():
                    if trial.engine.core.clock is None and batch.clock:
                        trial.engine.begin(batch.clock, decoder.window[0])
                    trial.feed(batch)
                report(done := done + batch.events.height)
    scores = {name: found for name, trial in trials.items() if (found := trial.scores())}
    if not scores:
        raise InputError("There is nothing to evaluate: no key has more than one event.")
    if math.isnan(scores[BASELINE].log_likelihood):
        raise InputError("There is nothing to evaluate: no key has events at two times.")
    if options.json:
        figures = {name: dataclasses.asdict(each) for name, each in scores.items()}
        print_json({"models": figures, "verdict": verdict(scores)})
    else:
        _show(scores)


def _models(options: EvaluateOptions) -> dict[str, Model]:
    """A setting goes to the models that have it."""
    models, unused = {}, set(options.chosen)
    for label in dict.fromkeys([*(options.models or _USUAL), BASELINE]):
        name, _, variant = label.partition(":")
        known = settings_of(name)
        settings = {key: value for key, value in options.chosen.items() if key in known}
        unused -= settings.keys()
        if variant and name not in _VARIANTS:
            raise InputError(f'The model "{name}" has no variants. Try: --model {name}')
        if variant:
            settings[_VARIANTS[name]] = (
                int(variant) if variant.isdecimal() and name == "markov" else variant
            )
        models[label] = make_model(name, **settings)
    for setting in unused:
        raise InputError(f'None of the models has the setting "{setting}".')
    return models


def _show(scores: dict[str, Scores]) -> None:
    shown = table(
        *("model", "log-likelihood", "mark", "top 5", "wait MAE", "wait RMSE", "in 90%", "KS")
    )
    for name, each in sorted(scores.items(), key=lambda each: -each[1].log_likelihood):
        shown.add_row(
            name,
            f"{each.log_likelihood:.3f}",
            *(f"{share:.1%}" for share in (each.mark_accuracy, each.top5_accuracy)),
            *(
                "-" if math.isnan(wait) else written(wait)
                for wait in (each.wait_mae, each.wait_rmse)
            ),
            f"{each.coverage_90:.1%}",
            f"{each.ks:.3f}",
        )
    console().print(shown)
    count = narration.counted(scores[BASELINE].events, "event")
    console().print(f"{count}, each predicted before it was learned.")
    console().print(verdict(scores))
