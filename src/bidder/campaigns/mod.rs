//! bidder/campaigns
