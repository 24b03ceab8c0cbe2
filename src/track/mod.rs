//! Gives detections ids that last from frame to frame.
