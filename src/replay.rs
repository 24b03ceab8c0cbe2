//! Tracking and counting again, over saved detections.
