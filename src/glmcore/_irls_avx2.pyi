from ._irls import *  # noqa: F403
