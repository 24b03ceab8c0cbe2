//! A run that nobody watches: clock steps, a store in trouble, and receivers that are away.
