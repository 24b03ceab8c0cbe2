//! Counts tracks at lines and in zones.
