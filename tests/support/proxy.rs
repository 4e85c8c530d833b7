//! Test support: proxy.
