from . import nn as nn
from . import sklearn as sklearn
from .analysis.screening import beats as beats
from .analysis.screening import embed as embed
from .analysis.screening import screen as screen
from .analysis.stream import Stream as Stream
from .analysis.summary import Summary as Summary
from .analysis.summary import summary as summary
from .cohorts.prepare import prepare as prepare
from .errors import HimaeError as HimaeError
from .errors import InputError as InputError
from .errors import OutputError as OutputError
from .errors import UsageError as UsageError
from .evaluation import evaluate as evaluate
from .models.model import Model as Model
from .models.model import load as load
from .observer import Observer as Observer
from .readers import read as read
from .signal.recording import Recording as Recording
from .simulation import simulate as simulate
from .training.pretrain import pretrain as pretrain
from .training.pretraining.settings import Pretraining as Pretraining
from .training.settings import Training as Training
from .training.studies.study import study as study
from .training.studies.sweep import sweep as sweep
from .training.train import train as train

__version__: str
