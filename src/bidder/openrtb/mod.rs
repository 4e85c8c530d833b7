//! bidder/openrtb
