"""The environments and the evaluator once more: slow, obvious, and written from the manual.

| Module | Holds |
|---|---|
| `settings` | the defaults |
| `draws` | the keyed random numbers |
| `beams` | the codebooks and the first probes |
| `sources` | the episodes of simulators and recordings, and the splits |
| `link` | the two tasks: measurements, reports, observations and rewards |
| `scoring` | the evaluator and every metric |
| `rounding` | the cases in which float32 and float64 may rightly disagree |

To add a setting, give it a default in `settings.py`, use it where it acts, and draw it in `cases.py`. To add a metric,
add a line to `scoring.py`. Only `sources.py` imports the project, for the channels of the simulators.
"""
