//! The engine.

pub mod time;

pub mod sys;
