"""What the page says beside each figure in an event's `detectors`."""

DETECTORS = {
    "lof": "Local outlier factor: how far the point is from recent points, against how far they are from "
    "each other. About 1 is ordinary.",
    "iforest": "Isolation forest: how easily the point is told from the others. About 0.5 is ordinary, and "
    "1 is the most.",
    "residual": "The distance from the expected value, against the usual distance. Negative is below.",
    "jump": "The step from the points just before, against the usual step.",
    "brief": "The average distance from the expected value over a few points, against the usual one.",
    "sustained": "The average distance from the expected value over many points, against the usual one.",
    "range": "How far the value is from the values seen lately.",
    "loud": "The size of the departure beside the noise. Above 1 counts.",
    "rare": "How rarely this series has departed so far. Above 1 counts.",
    "lasting": "How long the departure has lasted, against the longest before. Above 1 counts.",
    "noisy": "How much more than usual the series varies. Above 1 counts.",
    "frozen": "How long the value has not changed, against what is usual. Above 1 counts.",
    "missed": "How sure it is that a daily burst has not come. Above 1 counts.",
    "vanished": "How unlikely exactly 0 is at this level. Above 1 counts.",
    "plugin": "The highest score of a plug-in detector. Above 1 counts.",
}
