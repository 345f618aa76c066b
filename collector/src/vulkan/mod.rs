//! Turns the layer's records into frames, calls and GPU spans.
