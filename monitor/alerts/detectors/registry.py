"""Each value of the key `detector`, and its `Detector`, which is imported when a rule uses it."""

DETECTORS = {
    "cusum": "monitor.alerts.detectors.cusum:CusumDetector",
    "adwin": "monitor.alerts.detectors.river:AdwinDetector",
    "page_hinkley": "monitor.alerts.detectors.river:PageHinkleyDetector",
    "kswin": "monitor.alerts.detectors.river:KswinDetector",
}
