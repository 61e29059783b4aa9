"""`LeakDetector`, its detectors, and the checks that decide whether an image could be examined."""
