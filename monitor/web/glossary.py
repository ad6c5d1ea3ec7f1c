"""What the page says beside each figure in an event's `detectors`."""

_SIGNALS = {
    "residual": "How far the value is from the forecast, against the noise at this time of day.",
    "jump": "How far it is from the points just before.",
    "height": "How far the value is from the forecast, as it looks on the chart.",
    "brief": "The least by which its last three points departed.",
    "held": "The least by which its last six points departed.",
    "lasting": "How far it has departed on average over many points.",
    "stuck": "How long it has stayed on one side of the forecast.",
    "noisy": "How much it varies from point to point.",
    "frozen": "How long the value has not changed or, at 0, how much was expected meanwhile.",
    "missed": "How much of a daily job is missing.",
}
DETECTORS = {
    "lof": "Local outlier factor: how far this point lies beyond the series' earlier peaks, against how far "
    "those lie beyond each other. About 1 is familiar.",
    "iforest": "Isolation forest: how easily this point is told from the earlier peaks. Below 0.5 is "
    "ordinary, and 1 is the most.",
    "plugin": "The highest score of a plug-in detector. Above 1 counts.",
} | {name: f"{meaning} 1 is the series' usual peak." for name, meaning in _SIGNALS.items()}
