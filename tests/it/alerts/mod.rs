//! Alerts, their evidence and webhooks; blur; publishing.
