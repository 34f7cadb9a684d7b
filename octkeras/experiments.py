"""What the scripts in `recipes/` are made of. Names are imported on first use, as in `octkeras`."""

from typing import TYPE_CHECKING

from octkeras import lazy_names

if TYPE_CHECKING:
    from octkeras.cli.scripts import run_script as run_script
    from octkeras.cli.scripts import script_parser as script_parser
    from octkeras.evaluation.comparison import mcnemar as mcnemar
    from octkeras.evaluation.comparison import paired_t_test as paired_t_test
    from octkeras.evaluation.paper_tables import paper_tables as paper_tables
    from octkeras.evaluation.tables import write_table as write_table
    from octkeras.evaluation.trial import trial as trial
    from octkeras.runs.finished import finished as finished
    from octkeras.training.study import Study as Study
    from octkeras.training.tuning import tune as tune

__getattr__ = lazy_names(
    {
        "Study": "training.study",
        "finished": "runs.finished",
        "mcnemar": "evaluation.comparison",
        "paired_t_test": "evaluation.comparison",
        "paper_tables": "evaluation.paper_tables",
        "run_script": "cli.scripts",
        "script_parser": "cli.scripts",
        "trial": "evaluation.trial",
        "tune": "training.tuning",
        "write_table": "evaluation.tables",
    }
)
