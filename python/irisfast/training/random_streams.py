"""The tags that keep the random streams of one seed apart."""

from enum import IntEnum


class RandomStream(IntEnum):
    """One key of a stream's seed sequence. The values fix a stored run's data order, so they never change."""

    TRAINING_STEP = 1
    SAMPLING_NOISE = 2
    EPOCH_ORDER = 3
    IDENTITY_SPLIT = 4
    MATCHER_BATCH = 5
    STRATIFIED_SPLIT = 6
    DOMAIN_BATCH = 6
    SIMULATED_CAMERA = 6
    IDENTITY_EVALUATION = 6
    TRANSLATOR_EVALUATION = 7
    ATTACK_SUBSET = 9
