"""The built-in formulas, one module a family. Registering a metric makes it public."""

# The stars tell type checkers the metrics' names. Within a job, this is the catalogue's order.
# ruff: noqa: F403, I001
from lossmith.catalog.regression import *
from lossmith.catalog.relative import *
from lossmith.catalog.regression_scores import *
from lossmith.catalog.classification import *
from lossmith.catalog.decisions import *
from lossmith.catalog.rates import *
from lossmith.catalog.agreement import *
from lossmith.catalog.ranking import *
from lossmith.catalog.retrieval import *
from lossmith.catalog.label_ranking import *
from lossmith.catalog.overlap import *
from lossmith.catalog.skill import *
from lossmith.catalog.calibration import *
from lossmith.catalog.likelihoods import *
from lossmith.catalog.crps import *
from lossmith.catalog.quantiles import *
from lossmith.catalog.forecasts import *
from lossmith.catalog.survival import *
from lossmith.catalog.distributions import *
from lossmith.catalog.ready_made import *
from lossmith.catalog.registry import get as get, get_objective as get_objective, metrics as metrics
