//! Looking inside.
