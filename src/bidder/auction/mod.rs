//! bidder/auction
