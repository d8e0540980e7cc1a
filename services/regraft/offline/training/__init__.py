"""A first model from a labelled table."""

from regraft.offline.training.fitting import train, train_dataset
from regraft.offline.training.options import BaseChoice, TrainOptions
from regraft.offline.training.report import Trained

__all__ = ["BaseChoice", "TrainOptions", "Trained", "train", "train_dataset"]
