"""What the page says beside each figure in an event's `detectors`."""

_SIGNALS = {
    "leap": "How far the value is from the points just before, as it looks on the chart.",
    "jump": "How far the value is from the points just before, against the jumps at this time of day.",
    "height": "How far it is from the forecast, as it looks on the chart.",
    "residual": "How far it is outside its range, against the noise at this time of day.",
    "extent": "How far it is from the series' mean.",
    "held": "The least by which its last six points lay outside the range.",
    "brief": "The least by which its last three points lay outside the range.",
    "lasting": "How far it has been outside the range on average, over many points.",
    "stuck": "How long it has stayed plainly on one side of the forecast.",
    "noisy": "How much it varies from point to point.",
    "frozen": "How long the value has not changed.",
    "absent": "How much was expected while the value has been 0.",
}
DETECTORS = {
    "lof": "Local outlier factor: how far this point lies from the series' earlier peaks, against how far "
    "those lie from each other. About 1 is ordinary.",
    "iforest": "Isolation forest: how easily this point is told from the earlier peaks. Below 0.5 is "
    "ordinary, and 1 is the most.",
    "missed": "The share of a daily job that is missing.",
    "plugin": "The highest score of a plug-in detector. Above 1 counts.",
} | {name: f"{meaning} 1 is the series' usual peak." for name, meaning in _SIGNALS.items()}
