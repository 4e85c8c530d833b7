//! The OpenRTB bidder.

pub mod auction;
pub mod campaigns;
pub mod openrtb;
