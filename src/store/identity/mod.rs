//! Which files a store has counted, and with which keys.
