"""What the page says beside each figure in an event's `detectors`."""

DETECTORS = {
    "lof": "Local outlier factor: how far this departure is from the series' earlier ones, against how far "
    "they are from each other. About 1 is familiar.",
    "iforest": "Isolation forest: how easily these hours are told from the earlier ones. About 0.5 is "
    "ordinary, and 1 is the most.",
    "residual": "How far the value is outside its usual range. Above 1 counts.",
    "jump": "How far it is from the points just before. Above 1 counts.",
    "brief": "How far it has been outside its usual range over a few points. Above 1 counts.",
    "lasting": "How far it has been outside its usual range over many points. Above 1 counts.",
    "held": "The least by which its last six points lay outside the usual range. Above 1 counts.",
    "stuck": "How long it has stayed on one side of the expected value. Above 1 counts.",
    "loud": "The size of the departure beside the recent noise. A sudden one needs this above 1 too.",
    "noisy": "How much more than usual the series varies. Above 1 counts.",
    "frozen": "How long the value has not changed, against what is usual. Above 1 counts.",
    "missed": "How much of a daily job is missing. Above 1 counts.",
    "vanished": "How unlikely exactly 0 is at this level. Above 1 counts.",
    "plugin": "The highest score of a plug-in detector. Above 1 counts.",
}
